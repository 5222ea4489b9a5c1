"""Evaluation sets: read from a file or made of documents, and named by content."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from dataledger import readers
from dataledger.audit import roles
from dataledger.audit.erased_items import set_without
from dataledger.audit.items import ID_NAMES, QUESTION_NAMES, Item, items_of
from dataledger.errors import InputError, option
from dataledger.model.events import AuditEvent, EvalSetEvent
from dataledger.model.manifest import Ref
from dataledger.readers import fields as record_fields
from dataledger.readers import remote
from dataledger.storage.folder import Folder
from dataledger.store.root import Store
from dataledger.store.shards import conformed
from dataledger.store.split_texts import texts_sha256
from dataledger.store.tables import put_table
from dataledger.text import paragraphs
from dataledger.text.batch import mend
from dataledger.text.passages import TELLING_WORDS

_STOCK_WORDS = 40
"""A shorter passage that most of a set's items share is an instruction."""
FIELDS = pa.schema(
    {
        "item": pa.int64(),
        "item_id": pa.large_string(),
        "field": pa.large_string(),
        "text": pa.large_string(),
        "is_passage": pa.bool_(),
        "answers": pa.list_(pa.string()),
        "choices": pa.list_(pa.string()),
        "is_question": pa.bool_(),
    }
)
"""Items may share a passage without making it boilerplate. Only a question has `answers`."""


class _Field(NamedTuple):
    item: int
    item_id: str | None
    field: str
    text: str
    is_passage: bool = False
    answers: Sequence[str] = ()
    choices: Sequence[str] = ()
    is_question: bool = False


class Slice(NamedTuple):
    """A scratch file of a large set's documents from item `first` on: one range of doc_ids."""

    folder: Folder
    number: int
    first: int
    items: int

    @property
    def file(self) -> str:
        return f"slice-{self.number}"

    def documents(self) -> pa.Table:
        return self.folder.table(self.file)


class Sliced(NamedTuple):
    """Of so many `ranges`, those that have a document."""

    slices: list[Slice]
    ranges: int
    text_bytes: int
    sha256: str


@dataclass(frozen=True)
class EvalSet:
    """`table` has a row for each text field of each item. `ref` is set if it is a dataset's.

    `questions_sha256` hashes a file's questions by record. It stands for the set in the id of a
    revision made by --drop-to, so that the id depends on the rows and not on how a file is read.
    """

    name: str
    items: int
    table: pa.Table
    origin: str
    ref: Ref | None = None
    unchecked_fields: list[str] = field(default_factory=list)
    questions_sha256: str | None = None
    records: Sequence[readers.Record] = ()
    """One for each item, if it was read from files."""
    format: str = "jsonl"
    encoding: str = "utf-8"
    sliced: Sliced | None = None
    """Of documents that are too many for one index. Then `table` is empty."""

    @property
    def fields(self) -> list[str]:
        return ["text"] if self.sliced else list(self.table["field"].unique().to_pylist())

    @cached_property
    def sha256(self) -> str:
        """Of the items' texts alone: saving the set in another format does not change it."""
        if self.sliced:
            return self.sliced.sha256
        owners, texts = self.table["item"].to_pylist(), self.table["text"].to_pylist()
        return texts_sha256(self.items, owners, texts)


def _mended(texts: list[str]) -> list[str]:
    mend(texts)
    return texts


def _questions_sha256(records: Sequence[readers.Record], chosen: Sequence[str]) -> str:
    paths = chosen or roles.question_paths(records, ("content", "text", "value", "stem"))
    texts = [[t for path in paths for t in roles.texts_at(record, path)] for record in records]
    owners = [number for number, own in enumerate(texts) for _ in own]
    return texts_sha256(len(records), owners, _mended([text for own in texts for text in own]))


def _within_item(item: Item, path: str) -> list[str]:
    """A path from the top of the file, such as `data[].qas[].question`, serves for an item too."""
    found = roles.texts_at(item.record, path)
    if not found and "." in path:
        return _within_item(item, path.partition(".")[2])
    return _mended(found)


def _fields(items: Sequence[Item], known: roles.Roles) -> Iterator[_Field]:
    for number, item in enumerate(items):
        answers = _mended(roles.answers_of(item.record, known))
        choices = [text for path in known.choices for text in _within_item(item, path)]
        [own_id] = _mended([item.id or ""])
        for path in (*known.questions, *known.passages, *known.others):
            nested = path.replace("[]", "").partition(".")[0] in item.inherited
            for text in _within_item(item, path):
                if path in known.questions:
                    yield _Field(number, own_id or None, path, text, nested, answers, choices, True)
                else:
                    yield _Field(number, own_id or None, path, text, nested)


def _table(items: Sequence[Item], known: roles.Roles) -> pa.Table:
    found = list(_fields(items, known))
    holders, rows = Counter(each.text for each in found), []
    for each, length in zip(found, roles.word_counts([each.text for each in found]), strict=True):
        if each.field in known.others and length < TELLING_WORDS:
            continue
        is_stock = length < _STOCK_WORDS and holders[each.text] > len(items) / 2
        is_passage = each.is_passage or (each.field in known.passages and not is_stock)
        rows.append(each._replace(is_passage=True) if is_passage else each)
    return (
        pa.table(list(map(list, zip(*rows, strict=True))), schema=FIELDS)
        if rows
        else FIELDS.empty_table()
    )


def _unchecked_fields(items: Sequence[Item], table: pa.Table) -> list[str]:
    """The fields with text that is not looked for. Ids and one-word labels are left out."""
    checked = set(table["text"].to_pylist())
    paths = {
        path: None
        for item in items
        for path, text in record_fields.strings_in(item.record)
        if text not in checked and path not in ID_NAMES and (" " in text or not text.isascii())
    }
    looked_for = set(table["field"].unique().to_pylist())
    return _mended([path for path in paths if path not in looked_for])


def from_records(
    records: Sequence[readers.Record], origin: str, chosen: Sequence[str], format: str
) -> EvalSet:
    """Of several `chosen` fields, a set needs only one: the others may be meant for other sets.

    The items of a plain text are its paragraphs.
    """
    if format == "text":
        text = "\n\n".join(record["text"] for record in records)
        items = [Item({"text": text[start:end]}) for start, end in paragraphs.spans(text)]
    else:
        items = items_of(records)
    if not items:
        raise InputError(f"{origin} holds no item, so it cannot be audited.")
    known = roles.roles_of(items, chosen)
    if not len(table := _table(items, known)):
        wanted = " or ".join(map(repr, known.questions)) or "any field"
        raise InputError(
            f"{origin}: no text in {wanted}. Choose with {option('--field')}; the fields found"
            f" are: {record_fields.listed(items[0].record)}."
        )
    return EvalSet(
        name="/".join(Path(origin).parts[-2:]),
        items=len(items),
        table=table,
        origin=origin,
        unchecked_fields=_unchecked_fields(items, table),
        questions_sha256=_questions_sha256(records, chosen),
        records=[item.record for item in items],
        format=format,
    )


def from_files(
    sources: Sequence[readers.Source],
    chosen: Sequence[str],
    encoding: str,
    origin: str | None = None,
) -> EvalSet:
    options = readers.Options(encoding, (*chosen, *QUESTION_NAMES, *record_fields.TEXT_NAMES))
    records = [record for source in sources for record in readers.records(source, options)]
    found = from_records(records, origin or remote.shown(sources[0].uri), chosen, sources[0].format)
    return replace(found, encoding=encoding)


def from_documents(documents: pa.Table, name: str, ref: Ref) -> EvalSet:
    """Documents as items, in the order given."""
    columns = {
        "item": np.arange(len(documents)),
        "item_id": documents["source_id"],
        "field": pa.repeat("text", len(documents)),
        "text": documents["text"],
    }
    return EvalSet(name, len(documents), conformed(pa.table(columns), FIELDS), str(ref), ref)


def in_order(tables: Iterable[pa.Table]) -> pa.Table:
    """Documents in the order in which a split's are items. Their texts may pass 2 GB together."""
    wide = (
        t.set_column(t.schema.get_field_index("text"), "text", t["text"].cast(pa.large_string()))
        for t in tables
    )
    return pa.concat_tables(wide).sort_by([("doc_id", "ascending"), ("source_id", "ascending")])


def frozen(store: Store, each: EvalSet, erased: Collection[int]) -> EvalSetEvent:
    """Store a set, and give the event that records it. A dataset is stored already.

    The text of the `erased` items is left out.
    """
    table = each.table
    if erased:
        table = set_without(pl.DataFrame(table), erased).to_arrow().cast(table.schema)
    files = [] if each.ref else [put_table(store, table, "evalsets")]
    return EvalSetEvent(
        eval_set=each.name,
        sha256=each.sha256,
        items=each.items,
        fields=each.fields,
        origin=each.origin,
        unchecked_fields=each.unchecked_fields,
        questions_sha256=each.questions_sha256,
        encoding=each.encoding,
        files=files,
    )


def is_recorded(store: Store, event: EvalSetEvent) -> bool:
    same = {"eval_set": event.eval_set, "sha256": event.sha256, "files": event.files}
    return bool(store.journal.events(EvalSetEvent, **same))


def has_changed(store: Store, each: EvalSet) -> bool:
    """Whether the last set of this name that was audited held other texts."""
    earlier = store.journal.events(AuditEvent, eval_set=each.name)
    return bool(earlier) and earlier[-1].eval_sha256 not in (each.sha256, each.questions_sha256)
