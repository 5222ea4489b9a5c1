"""A list of a revision's records: its total, its facets and its pages, all from one query.

A held-out record is counted like any other, so that a total agrees with the link that led to it.
It comes last, and without its text, unless its split is named.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.constants import DUPLICATES, NO_RECORDS
from dataledger.model.manifest import Ref
from dataledger.store import revisions
from dataledger.store.sql_files import literal
from dataledger.views.held_out import GUARDED
from dataledger.views.records import KEPT, REMOVED, TEXTLESS, Record, statement
from dataledger.views.viewer.context import gate, records_of, sql, store, viewer
from dataledger.views.viewer.scored import Band, scored

FACETS = ("split", "reason", "step", "rule", "source", "language", "license", "part")
CHANGES = ("came", "went", "moved")


class Kind(NamedTuple):
    """Which records a list begins with. `condition` is SQL on a reason."""

    title: str
    sides: tuple[str, ...]
    condition: str


def _among(reasons: tuple[str, ...]) -> str:
    return f"reason IN ({', '.join(map(literal, reasons))})"


_IS_RECORD = f"NOT {_among(NO_RECORDS)}"
KINDS = {
    "kept": Kind("Kept", (KEPT,), "true"),
    "removed": Kind("Removed", (REMOVED,), _IS_RECORD),
    "changed": Kind("Cut or rewritten", (REMOVED,), _among(NO_RECORDS)),
    "filtered": Kind(
        "After filters", (KEPT, REMOVED), f"{_among((KEPT, *DUPLICATES))} AND {_IS_RECORD}"
    ),
    "raw": Kind("All that was read", (KEPT, REMOVED), _IS_RECORD),
}


@dataclass(frozen=True)
class Narrowing:
    """The filters that are no facets.

    `proof` is the doc_id whose duplicates are wanted. `change` is how a document differs from the
    revision `versus`: it came into the listed revision, went out of it, or moved to another split.
    """

    search: str = ""
    score: str = ""
    least: float | None = None
    most: float | None = None
    proof: str = ""
    versus: str = ""
    change: str = ""


def _table(query: str, values: Mapping[str, object]) -> pa.Table:
    return sql().db.sql(query, params=values).to_arrow_table()


def changes(old: str, new: str) -> pa.Table:
    """Each document that came, went or moved, by its place in the one or the other revision."""

    def found() -> pa.Table:
        shards = [revisions.shards(store(), Ref(each, each)) for each in (old, new)]
        masks = [{(s.sha256, s.mask) for s in own} for own in shards]
        shared = {sha256 for sha256, _ in masks[0]} - {sha256 for sha256, _ in masks[0] ^ masks[1]}
        values = {"old": old, "new": new, "shared": ["", *shared]}
        return _table(statement("changes"), values)

    return viewer().remembered(("changes", old, new), found)


class Listing:
    """`equal` has the value that is chosen of some facets. An empty one stands for none."""

    def __init__(
        self, ref: Ref, kind: Kind, equal: Mapping[str, str], narrowing: Narrowing
    ) -> None:
        self.ref, self._kind, self._equal, self._narrowing = ref, kind, equal, narrowing
        self._records = records_of(ref)

    @cached_property
    def _scored(self) -> tuple[pa.Table, list[Band]]:
        own = self._narrowing
        return scored(self.ref, own.score).between(own.least, own.most)

    def _matches(self, side: str) -> pa.Table:
        values: dict[str, object] = {
            "revision": self.ref.revision,
            "search": self._narrowing.search,
        }
        condition = statement("matches")
        if side == REMOVED and (origin := self._records.origin):
            condition += f" OR {statement('matches_in_origin')}"
            values |= {"origin": origin.ref.revision, "textless": TEXTLESS}
        query = f"SELECT place FROM ({statement(side)}) WHERE {condition}"
        key = ("matches", self.ref.revision, side, self._narrowing.search)
        return viewer().remembered(key, lambda: _table(query, values))

    def _changed(self) -> pa.Table:
        own, other = self.ref.revision, self._narrowing.versus
        found = changes(own, other) if self._narrowing.change == "went" else changes(other, own)
        return found.filter(pc.field("change") == self._narrowing.change)

    def _rows(self, side: str) -> str:
        """The query of one side's places and facets, whose tables this registers."""
        own, tables = self._narrowing, {}
        if own.search:
            tables[f"{side}_matches"] = self._matches(side)
        if own.versus:
            tables["changed"] = self._changed()
        conditions = [f"place IN (SELECT place FROM {name})" for name in tables]
        if own.proof:
            is_copy = f"kept_doc_id = {literal(own.proof)} AND {_among(DUPLICATES[:2])}"
            conditions.append(is_copy if side == REMOVED else "false")
        if side == REMOVED:
            owners = self._records.held_out_owners(sql())
            splits = pa.array([owner.split for owner in owners.values()], pa.string())
            tables["guarded"] = pa.table({"place": pa.array(owners, pa.int64()), "split": splits})
        query = statement(f"{side}_facets", narrowed=" AND ".join(conditions) or "true")
        if own.score:
            tables["scored"], query = self._scored[0], f"FROM ({query}) JOIN scored USING (place)"
        for name, table in tables.items():
            sql().db.register(name, table)
        return query

    def _counts_of(self, side: str) -> pl.DataFrame:
        query = (
            f"SELECT * EXCLUDE place, count(*) AS documents FROM ({self._rows(side)}) GROUP BY ALL"
        )
        return pl.DataFrame(_table(query, {"revision": self.ref.revision}))

    @cached_property
    def _counts(self) -> pl.DataFrame:
        """A row for each combination of the facets' values."""
        scores = revisions.score_events(store(), self.ref.revision).get(self._narrowing.score)
        key = ("counts", self.ref.revision, self._narrowing, *(scores.files if scores else ()))
        sides = [
            viewer().remembered((key, side), partial(self._counts_of, side))
            for side in self._kind.sides
        ]
        return pl.concat(sides).filter(pl.sql_expr(self._kind.condition))

    def _chosen(self, but: str | None = None) -> pl.DataFrame:
        wanted = (pl.col(name) == value for name, value in self._equal.items() if name != but)
        return self._counts.filter(True, *wanted)

    @property
    def total(self) -> int:
        return int(self._chosen()["documents"].sum())

    @property
    def withheld(self) -> dict[str, int]:
        """How many of its records are listed without their text, by split."""
        counts = self.facet("split") if "split" not in self._equal else []
        return {split: count for split, count in counts if split in GUARDED}

    def facet(self, name: str) -> list[tuple[str, int]]:
        """The total that the list has with each value of a facet, the largest first."""
        sums = self._chosen(but=name).group_by(name).agg(pl.col("documents").sum())
        return sums.sort("documents", name, descending=[True, False]).rows()

    def bands(self) -> list[tuple[Band, int]]:
        """The same for some ranges of the chosen score."""
        counts = sorted(self.facet("band")) if self._narrowing.score else []
        return [(self._scored[1][int(number)], count) for number, count in counts]

    def page(self, first: int, most: int, seed: int | None) -> list[Record]:
        """In the order of the files. With a seed they are shuffled, so a page is a fair sample."""
        rows = " UNION ALL ".join(f"({self._rows(side)})" for side in self._kind.sides)
        conditions = [self._kind.condition, *(f"{name} = ${name}" for name in self._equal)]
        order = f"list_contains({list(GUARDED)}, split), reason <> 'kept'"
        order = order if seed is None else f"hash(place, {seed:d})"
        query = (
            f"SELECT place FROM ({rows}) WHERE {' AND '.join(conditions)} ORDER BY {order}, place"
        )
        values = {**self._equal, "revision": self.ref.revision}
        found = sql().db.execute(f"{query} LIMIT {most:d} OFFSET {first:d}", values).fetchall()
        opened = [self._equal.get("split", "")]
        return self._records.read(sql(), [place for (place,) in found], gate(), opened)
