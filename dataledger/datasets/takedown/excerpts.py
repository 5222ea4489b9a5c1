"""Erase a takedown's text from the stored tables: leaks, frozen sets and repeated passages."""

import json
import re
from collections import defaultdict
from collections.abc import Container

import polars as pl
import pyarrow as pa

from dataledger.datasets.blocklist import Blocklist
from dataledger.datasets.selection import mentions
from dataledger.datasets.takedown.finding import Targets, with_condition
from dataledger.model.events import AuditEvent, EvalSetEvent, SpansEvent
from dataledger.query import Session
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, REMOVALS
from dataledger.store.tables import get_table, put_table
from dataledger.text.batch import Texts

_OTHER_COLUMNS = {
    *DOCUMENTS.names,
    *REMOVALS.names,
    "revision",
    "uri",
    "collected_at",
    "permission",
} - {"text"}


class _Eraser:
    def __init__(self, store: Store, sql: Session, where: str, targets: Targets) -> None:
        self._store, self._sql, self._targets = store, sql, targets
        self._blocklist = Blocklist(targets.entries)
        unquoted = re.sub(r"'[^']*'", "", where)
        self._on_text = None if any(mentions(unquoted, name) for name in _OTHER_COLUMNS) else where
        self.leaked_items: defaultdict[str, set[int]] = defaultdict(set)

    def _tainted(self, column: pl.Series) -> pl.Series:
        """Whether each text is a taken one or nearly, or meets a condition on the text alone."""
        texts = column.cast(pl.String).fill_null("")
        found = pl.Series(self._blocklist.holds(Texts.of(texts.to_list())), dtype=pl.Boolean)
        if self._on_text:
            query = with_condition(self._sql, "quoting", self._on_text)
            quoting = self._sql.rows(query, {"texts": texts.unique().to_list()})
            found |= texts.is_in([row["text"] for row in quoting])
        return found & (texts != "")

    def _stored(self, table: pl.DataFrame, like: pa.Table, kind: str) -> str:
        return put_table(self._store, table.to_arrow().cast(like.schema), kind)

    def leaks(self, event: AuditEvent, taken_items: set[str]) -> str | None:
        """An item that a taken document leaks is, in part or whole, that document's text."""
        table = pl.DataFrame(stored := get_table(self._store, event.files[0]))
        if not len(table):
            return None
        held = table["doc_id"].cast(pl.String).is_in(self._targets.doc_ids).fill_null(False)
        is_taken = table["item_id"].cast(pl.String).is_in(taken_items).fill_null(False)
        items = table["item"].filter(held | is_taken | self._tainted(table["item_text"]))
        self.leaked_items[event.eval_sha256].update(items)
        erased = table["item"].is_in(items.implode()) | self._tainted(table["evidence"])
        if not (erased & table["item_text"].is_not_null()).any():
            return None
        return self._stored(
            table.with_columns(pl.when(~erased).then(pl.col("evidence", "item_text"))),
            stored,
            "tables",
        )

    def frozen_set(self, event: EvalSetEvent) -> str | None:
        table = pl.DataFrame(stored := get_table(self._store, event.files[0]))
        lists = [name for name in ("answers", "choices") if name in table.columns]
        erased = table["item"].is_in(self.leaked_items[event.sha256]) | self._tainted(table["text"])
        for name in lists:
            erased |= self._tainted(table[name].list.join("\n"))
        if not (erased & (table["text"] != "")).any():
            return None
        blank = pl.when(~erased).then("text").otherwise(pl.lit("")).alias("text")
        return self._stored(
            table.with_columns(blank, *(pl.when(~erased).then(name) for name in lists)),
            stored,
            "evalsets",
        )

    def passages(self, event: SpansEvent, affected: Container[str]) -> str | None:
        """A passage does not name its document, so all those of an affected revision go."""
        texts = [each["text"] for each in json.loads(self._store.get(event.files[1]))]
        is_tainted = texts and (event.revision in affected or self._tainted(pl.Series(texts)).any())
        return self._store.put("tables", b"[]", "json") if is_tainted else None


def erased_files(
    store: Store, sql: Session, where: str, targets: Targets, affected: set[str]
) -> dict[str, str]:
    """Each stored file that holds some of the text, and a copy without it."""
    eraser, journal, found = _Eraser(store, sql, where, targets), store.journal, {}
    named = sql.rows("SELECT DISTINCT source_id FROM records SEMI JOIN taken USING (doc_id)")
    of_datasets = {event.sha256 for event in journal.events(EvalSetEvent) if not event.files}
    for audit in journal.events(AuditEvent):
        items = {row["source_id"] for row in named} if audit.eval_sha256 in of_datasets else set()
        found[audit.files[0]] = eraser.leaks(audit, items)
    for frozen in (event for event in journal.events(EvalSetEvent) if event.files):
        found[frozen.files[0]] = eraser.frozen_set(frozen)
    retired = {
        e.revision for e in journal.events(SpansEvent) if not revisions.holds(store, e.revision)
    }
    for spans in journal.events(SpansEvent):
        found[spans.files[1]] = found.get(spans.files[1]) or eraser.passages(
            spans, affected | retired
        )
    return {old: new for old, new in found.items() if new}
