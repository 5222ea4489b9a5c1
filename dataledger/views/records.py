"""A revision's kept and removed records, as every view reads them: through the gate.

A record's `place` is one number: the first digits of its shard's hash, plus its row in that file.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa

from dataledger.model.constants import HELD_OUT, NO_RECORDS, TAKEN_DOWN
from dataledger.model.events import NameEvent, TakedownEvent
from dataledger.model.manifest import Manifest, Ref, Shard
from dataledger.model.values import Row
from dataledger.query import Session
from dataledger.staging.counting import WITH_RULES
from dataledger.store import revisions, sql_files
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.views.held_out import GUARDED, UNKNOWN_SPLIT, Gate

KEPT, REMOVED = "kept", "removed"
TEXTLESS = [*NO_RECORDS, TAKEN_DOWN]
"""Where a row with one of these reasons has no text, its parent's does not stand for it."""
_DIGITS = 15
_IDS = pa.schema(dict.fromkeys(("doc_id", "source_id", "input"), pa.string()))


def first_place(shard: Shard) -> int:
    return int(shard.sha256[:_DIGITS], 16)


def statement(name: str, **pieces: str) -> str:
    """One of viewer.sql, with those that it is made of. The `pieces` are SQL, never users' text."""
    statements = sql_files.statements("viewer")
    pieces |= {
        "kept": statements["kept"],
        "removed": statements["removed"],
        "place": f"('0x' || filename[-72:-{73 - _DIGITS}])::BIGINT + file_row_number",
        "with_steps": f"[{', '.join(map(sql_files.literal, WITH_RULES))}]",
    }
    text = statements[name]
    for key, piece in pieces.items():
        text = text.replace(f"{{{key}}}", piece)
    return text


def named(store: Store, revision: str) -> Ref:
    """A revision under a name that means it now, or else under its first."""
    latest = {event.name: event.revision for event in store.journal.events(NameEvent)}
    names = [name for name, own in latest.items() if own == revision]
    return Ref(revision, names[0]) if names else revisions.resolve(store, revision)


def standing_for(store: Store, revision: str | None) -> str | None:
    """The revision if its documents are here, or else the successor that a takedown gave it."""
    for event in store.journal.events(TakedownEvent):
        if revision and not revisions.holds(store, revision):
            revision = event.successors.get(revision, revision)
    return revision if revision and revisions.holds(store, revision) else None


def is_derivation(manifest: Manifest) -> bool:
    """Whether it began a new list of removed records. A takedown's successor goes on with one."""
    return manifest.operation == "derive" and "takedown" not in (manifest.derivation or ())


@dataclass
class Record:
    """`split` is also set for a removed record whose text is, or duplicates, a held-out one's."""

    place: int
    doc_id: str | None
    source_id: str
    text: str | None
    source: str | None
    language: str | None
    license: str | None
    url: str | None
    meta: str | None
    input: str
    words: int | None
    split: str | None
    reason: str | None
    detail: str | None
    kept_doc_id: str | None
    kept_source_id: str | None
    similarity: float | None
    is_withheld: bool | None

    @property
    def is_held_out(self) -> bool:
        return self.split in GUARDED


class Records:
    """It holds no text, and serves until a revision is retired, restored or taken down."""

    def __init__(self, store: Store, ref: Ref) -> None:
        self.store, self.ref = store, ref.of(None)
        shards = revisions.shards(store, self.ref, removed=True)
        self._shards = sorted(
            (msgspec.structs.replace(s, mask=None) for s in shards), key=first_place
        )
        self._firsts = np.array(list(map(first_place, self._shards)))
        self._lineage = revisions.lineage(store, ref.revision)
        self._owners: dict[int, Ref] | None = None

    @cached_property
    def _derived_from(self) -> str | None:
        return next((each.parent for each in reversed(self._lineage) if is_derivation(each)), None)

    @cached_property
    def origin(self) -> "Records | None":
        """The revision that has the texts of the documents which a derivation dropped."""
        revision = standing_for(self.store, self._derived_from)
        return Records(self.store, named(self.store, revision)) if revision else None

    def ask(self, sql: Session, name: str) -> list[Row]:
        return sql.rows(statement(name), {"revision": self.ref.revision})

    def _held_out_shards(self, sql: Session) -> Iterator[tuple[Ref, Shard]]:
        """Those of the revision, of its ancestors and of what it overlaps, each with its newest."""
        homes = [row["detail"] for row in self.ask(sql, "overlap_homes")]
        related = [*(each.revision for each in reversed(self._lineage)), *homes]
        seen = set[str]()
        for revision in filter(None, (standing_for(self.store, each) for each in related)):
            for shard in revisions.manifest(self.store, revision).shards:
                if shard.split in HELD_OUT and shard.key not in seen:
                    seen.add(shard.key)
                    yield named(self.store, revision).of(shard.split), shard

    def _held_out_removed(self, sql: Session) -> dict[int, Ref]:
        owners: list[Ref] = []
        tables = [_IDS.empty_table().append_column("owner", [np.zeros(0, np.int64)])]
        for owner, shard in self._held_out_shards(sql):
            for _, rows in ShardFiles.of(self.store).read(shard, _IDS.names):
                tables.append(
                    rows.cast(_IDS).append_column("owner", [np.full(len(rows), len(owners))])
                )
            owners.append(owner)
        sql.db.register("held_out", pa.concat_tables(tables))
        found = {row["place"]: owners[row["owner"]] for row in self.ask(sql, "held_out_removed")}
        if (lost := self._derived_from) and not self.origin:
            stages = revisions.manifest(self.store, lost).stages
            if any(stages[split]["documents"] for split in HELD_OUT):
                unknown = named(self.store, lost).of(UNKNOWN_SPLIT)
                found = dict.fromkeys(self.places(sql, REMOVED, "text NOTNULL"), unknown) | found
        return found

    def held_out_owners(self, sql: Session) -> dict[int, Ref]:
        """For each removed record that is guarded, the split whose text it has."""
        if self._owners is None:
            self._owners = self._held_out_removed(sql)
        return self._owners

    def places(self, sql: Session, side: str, condition: str, /, **values: object) -> list[int]:
        query = f"SELECT place FROM ({statement(side)}) WHERE {condition} ORDER BY place"
        found = sql.db.execute(query, values | {"revision": self.ref.revision})
        return [place for (place,) in found.fetchall()]

    def find(self, sql: Session, side: str, **equal: str | None) -> list[int]:
        """The places of the KEPT or REMOVED rows that have those of these values that are given."""
        given = {name: value for name, value in equal.items() if value}
        conditions = " AND ".join(f"{name} = ${name}" for name in given)
        return self.places(sql, side, conditions, **given) if given else []

    def _stored(self, places: Sequence[int]) -> Iterator[Record]:
        def owner(place: int) -> int:
            return int(self._firsts.searchsorted(place, "right")) - 1

        blank = dict.fromkeys(each.name for each in fields(Record))
        for number, own in itertools.groupby(sorted(set(places)), owner):
            base = int(self._firsts[number])
            rows = np.array(list(own)) - base
            for first, table in ShardFiles.of(self.store).read(self._shards[number], rows=rows):
                within = rows[(rows >= first) & (rows < first + len(table))]
                known = table.select([name for name in table.schema.names if name in blank])
                for row, values in zip(within, known.take(within - first).to_pylist(), strict=True):
                    yield Record(**blank | values | {"place": base + int(row)})

    def _fill_from_origin(self, sql: Session, records: list[Record]) -> None:
        lacking = [r for r in records if r.text is None and r.reason not in TEXTLESS]
        if lacking and self.origin:
            ids = [record.doc_id for record in lacking]
            places = self.origin.places(sql, KEPT, "doc_id IN (SELECT unnest($ids))", ids=ids)
            texts = {each.doc_id: each.text for each in self.origin._stored(places)}
            for record in lacking:
                record.text = texts.get(record.doc_id)

    def read(
        self, sql: Session, places: Sequence[int], gate: Gate, opened: Collection[str] = GUARDED
    ) -> list[Record]:
        """The records, in order. Held-out text is withheld unless its split is `opened`."""
        records = list(self._stored(places))
        self._fill_from_origin(sql, records)
        for record in records:
            owner = self.held_out_owners(sql).get(record.place) if record.reason else None
            owner = owner or self.ref.of(None if record.reason else record.split)
            record.split = owner.split
            if record.is_held_out and record.split in opened:
                gate.admit_split(owner)
            elif record.is_held_out:
                record.is_withheld = True
                record.text = record.meta = record.url = record.detail = None
        by_place = {record.place: record for record in records}
        return [by_place[place] for place in places]
