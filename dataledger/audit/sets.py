"""Evaluation sets: read from a file, a split or the ledger's frozen copy, and named by content."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from dataledger import readers
from dataledger.errors import InputError, LedgerError
from dataledger.readers import fields as record_fields
from dataledger.readers import remote
from dataledger.readers.delimited import key
from dataledger.readers.discovery import discover
from dataledger.store import revisions
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref
from dataledger.store.shards import Shelf
from dataledger.store.tables import get_table, put_table
from dataledger.text.batch import string_array

log = logging.getLogger(__name__)
QUESTION_NAMES = (
    *("question", "problem", "prompt", "query", "instruction", "input", "inputs", "goal", "ctx"),
    *("premise", "hypothesis", "sentence", "sentence1", "sentence2", "question1", "question2"),
    *("question_stem", "claim", "turns"),
)
_ID_NAMES = ("id", "guid", "task_id", "ID")
_SAMPLE = 200
_INNER_NAMES = ("content", "text", "value", "stem")
FIELDS = pa.schema(
    [("item", pa.int64()), *((name, pa.large_string()) for name in ("item_id", "field", "text"))]
)


@dataclass(frozen=True)
class EvalSet:
    """`table` has a row for each text field of each item. `ref` is set if it is a dataset's."""

    name: str
    items: int
    table: pa.Table
    origin: str
    ref: Ref | None = None

    @property
    def fields(self) -> list[str]:
        return list(self.table["field"].unique().to_pylist())

    @cached_property
    def sha256(self) -> str:
        """Of the items' texts alone: saving the set in another format does not change it."""
        texts = [text.encode() for text in self.table["text"].to_pylist()]
        layout = [self.items, self.table["item"].to_pylist(), list(map(len, texts))]
        return sha256(canonical(layout) + b"".join(texts))


def _question_paths(records: Sequence[readers.Record]) -> list[str]:
    """Fields named like questions; else those named like text; else the one with the most text."""
    sizes: Counter[str] = Counter()
    shapes = {tuple(record): record for record in records}
    records = [*records[:: 1 + len(records) // _SAMPLE], *shapes.values()]
    for record in records:
        for path, text in record_fields.strings_in(record):
            sizes[path] += len(text)
    for wanted in (QUESTION_NAMES, (*record_fields.TEXT_NAMES, "messages", "conversations")):
        found = []
        for path in sizes:
            *outer, last = map(key, path.replace("[]", "").split("."))
            if last in wanted or (last in _INNER_NAMES and set(outer) & set(wanted)):
                found.append(path)
        if found:
            return found
    return ["0"] if sizes["0"] > 20 * len(records) else [path for path, _ in sizes.most_common(1)]


def _texts(record: readers.Record, path: str) -> list[str]:
    if path.isdecimal() and path not in record and int(path) < len(record):
        path = list(record)[int(path)]
    if type(text := record.get(path)) is str:
        return [text]
    return [text for _, text in record_fields.strings_in(record_fields.optional(record, path))]


def from_file(source: readers.Source, fields: Sequence[str], encoding: str) -> EvalSet:
    """Of several `fields`, a file needs only one: the others may be meant for other files."""
    options = readers.Options(encoding, (*fields, *QUESTION_NAMES, *record_fields.TEXT_NAMES))
    records = list(readers.records(source, options))
    if not records:
        raise InputError(f"{source.uri} holds no item, so it cannot be audited.")
    paths = fields or _question_paths(records)
    rows = []
    for item, record in enumerate(records):
        own_id = next((record_fields.label(record[k]) for k in _ID_NAMES if k in record), None)
        rows += [(item, own_id, path, text) for path in paths for text in _texts(record, path)]
    if not rows:
        raise InputError(
            f"{source.uri}: no text in {' or '.join(map(repr, paths)) or 'any field'}. Choose with "
            f"--field; the fields found are: {record_fields.listed(records[0])}."
        )
    items, *strings = map(list, zip(*rows, strict=True))
    table = pa.table([items, *map(string_array, strings)], schema=FIELDS)
    origin = remote.shown(source.uri)
    return EvalSet("/".join(Path(origin).parts[-2:]), len(records), table, origin)


def from_split(store: Store, ref: Ref) -> EvalSet | None:
    """A dataset's documents as items, in the order of their ids. None if it has none."""
    shelf, columns = Shelf.of(store), ["doc_id", "source_id", "text"]
    wide = pa.schema([(name, pa.large_string()) for name in columns])
    shards = revisions.shards(store, ref)
    if not (tables := [t.cast(wide) for shard in shards for _, t in shelf.read(shard, columns)]):
        return None
    found = pa.concat_tables(tables).sort_by([(name, "ascending") for name in columns[:2]])
    table = [
        np.arange(len(found)),
        found["source_id"],
        pa.repeat("text", len(found)),
        found["text"],
    ]
    name = ref.name + (f":{ref.split}" if ref.split else "")
    return EvalSet(name, len(found), pa.table(table, schema=FIELDS), str(ref), ref)


def _frozen(store: Store, spec: str) -> EvalSet | None:
    for event in reversed(store.journal.events("eval_set")):
        named = spec in (event["eval_set"], event["origin"])
        if event["files"] and (named or (len(spec) >= 8 and event["sha256"].startswith(spec))):
            table = get_table(store, event["files"][0])
            return EvalSet(event["eval_set"], event["items"], table, event["origin"])
    return None


def resolve(store: Store, spec: str, fields: Sequence[str], encoding: str) -> list[EvalSet]:
    """A file, folder or glob; else a set frozen earlier, by its name or hash; else a REF."""
    if Path(spec).expanduser().exists() or re.search(r"[*?]|://", spec):
        with ExitStack() as copies:
            found = discover([spec], copies)
            for path, reason in found.skipped.items():
                log.warning("Not read (%s): %s", reason, path)
            return [from_file(source, fields, encoding) for source in found.sources]
    if frozen := _frozen(store, spec):
        log.warning("Using the ledger's copy of %s (%s).", frozen.name, frozen.sha256[:12])
        return [frozen]
    try:
        ref = revisions.resolve(store, spec)
    except LedgerError:
        raise InputError(f"{spec!r} is no file, dataset or frozen evaluation set.") from None
    if not (split := from_split(store, ref)):
        raise InputError(f"{ref} holds no document, so it cannot be audited.")
    return [split]


def freezing(store: Store, each: EvalSet) -> list[Event]:
    """The event that records a set, unless the ledger has it. A dataset is frozen already."""
    earlier = store.journal.events("eval_set", eval_set=each.name)
    if any(event["sha256"] == each.sha256 for event in earlier):
        return []
    return [
        {
            "kind": "eval_set",
            "eval_set": each.name,
            "sha256": each.sha256,
            "items": each.items,
            "fields": each.fields,
            "origin": each.origin,
            "files": [] if each.ref else [put_table(store, each.table, "evalsets")],
        }
    ]


def has_changed(store: Store, each: EvalSet) -> bool:
    """Whether the last set of this name that was audited held other texts."""
    earlier = store.journal.events("audit", eval_set=each.name)
    return bool(earlier) and earlier[-1]["eval_sha256"] != each.sha256
