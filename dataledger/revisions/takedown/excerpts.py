"""Erase a takedown's text from the stored tables: leaks, frozen sets and repeated passages."""

import json
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from dataledger.audit.erased_items import leaks_without, set_without
from dataledger.model.events import AuditEvent, EvalSetEvent, SpansEvent
from dataledger.query import Session
from dataledger.revisions.derive.selection import mentions
from dataledger.revisions.takedown.finding import REFUSED, Targets, with_condition
from dataledger.staging import blocklist
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, REMOVALS
from dataledger.store.tables import get_table, table_bytes
from dataledger.text.batch import Texts

_IDS = ("doc_id", "source_id")
_OTHER_COLUMNS = {
    *DOCUMENTS.names,
    *REMOVALS.names,
    *("revision", "uri", "collected_at", "permission", REFUSED),
} - {"text", *_IDS}


@dataclass
class Erasure:
    """For each stored file that holds some of the text, the bytes of a copy without it.

    `items` has the texts of the evaluation items that were erased.
    """

    copies: dict[str, bytes] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)

    def stored(self, store: Store) -> dict[str, str]:
        """Store the copies. Returns each one's name, by that of the file that it replaces."""
        return {
            name: store.put(name.partition("/")[0], data, name.rpartition(".")[2])
            for name, data in self.copies.items()
        }

    def entries(self) -> pa.Table:
        return blocklist.entries(pa.array(sorted(self.items), pa.large_string()))


class _Eraser:
    def __init__(self, store: Store, sql: Session, where: str, targets: Targets) -> None:
        self._store, self._sql, self._where, self._targets = store, sql, where, targets
        self._blocklist = blocklist.Blocklist(targets.entries)
        unquoted = re.sub(r"'[^']*'", "", where)
        self._fits_leaks = not any(mentions(unquoted, name) for name in _OTHER_COLUMNS)
        self._fits_text = self._fits_leaks and not any(mentions(unquoted, name) for name in _IDS)
        self._leaked_items: defaultdict[str, set[int]] = defaultdict(set)
        self.erasure = Erasure()

    def _meeting(self, texts: pl.Series, ids: pl.DataFrame | None = None) -> pl.Series:
        """Whether each excerpt meets the condition."""
        values = {f"{name}s": [] if ids is None else ids[name].to_list() for name in _IDS}
        query = with_condition(self._sql, "quoting", self._where)
        rows = self._sql.rows(query, values | {"texts": texts.to_list()})
        return pl.int_range(len(texts), eager=True).is_in([row["place"] for row in rows])

    def _tainted(self, column: pl.Series) -> pl.Series:
        """Whether each text is a taken one or nearly, or meets a condition on the text alone."""
        texts = column.cast(pl.String).fill_null("")
        found = pl.Series(self._blocklist.holds(Texts.of(texts.to_list())), dtype=pl.Boolean)
        if self._fits_text:
            found |= self._meeting(texts)
        return found & (texts != "")

    def _replace(self, name: str, before: pa.Table, after: pl.DataFrame) -> None:
        if not (copy := after.to_arrow().cast(before.schema)).equals(before):
            self.erasure.copies[name] = table_bytes(copy)

    def leaks(self, event: AuditEvent, of_dataset: bool) -> None:
        """An item that a taken document leaks is, in part or whole, that document's text."""
        table = pl.DataFrame(stored := get_table(self._store, event.files[0]))
        if not len(table):
            return
        ids = table.select(pl.col(*_IDS).cast(pl.String))
        held = ids["doc_id"].is_in(self._targets.doc_ids).fill_null(False)
        if self._fits_leaks:  # It also reaches a document whose shard `gc` has freed.
            held |= self._meeting(table["evidence"].cast(pl.String), ids)
        if of_dataset:
            named = table["item_id"].cast(pl.String).is_in(self._targets.source_ids)
            held |= named.fill_null(False)
        items = set(table["item"].filter(held | self._tainted(table["item_text"])))
        self._leaked_items[event.eval_sha256] |= items
        quoted = set(table["item"].filter(self._tainted(table["evidence"])))
        self._replace(event.files[0], stored, leaks_without(table, items | quoted))

    def frozen_set(self, event: EvalSetEvent) -> None:
        table = pl.DataFrame(stored := get_table(self._store, event.files[0]))
        tainted = self._tainted(table["text"])
        for name in {"answers", "choices"}.intersection(table.columns):
            tainted |= self._tainted(table[name].list.join("\n"))
        items = self._leaked_items[event.sha256] | set(table["item"].filter(tainted))
        self.erasure.items.update(filter(None, table.filter(pl.col("item").is_in(items))["text"]))
        self._replace(event.files[0], stored, set_without(table, items))

    def passages(self, event: SpansEvent, affected: bool) -> None:
        """A passage does not name all its documents, so all those of an affected revision go."""
        texts = [each["text"] for each in json.loads(self._store.get(event.files[1]))]
        if texts and (affected or self._tainted(pl.Series(texts)).any()):
            self.erasure.copies[event.files[1]] = b"[]"


def erasure_of(
    store: Store, sql: Session, where: str, targets: Targets, affected: Container[str]
) -> Erasure:
    """What must change in the stored tables. Nothing is written."""
    eraser, journal = _Eraser(store, sql, where, targets), store.journal
    of_datasets = {event.sha256 for event in journal.events(EvalSetEvent) if not event.files}
    for audit in journal.events(AuditEvent):
        eraser.leaks(audit, audit.eval_sha256 in of_datasets)
    for frozen in (event for event in journal.events(EvalSetEvent) if event.files):
        eraser.frozen_set(frozen)
    for spans in journal.events(SpansEvent):
        eraser.passages(spans, spans.revision in affected)
    return eraser.erasure
