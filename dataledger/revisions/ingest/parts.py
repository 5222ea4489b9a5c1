"""Records into a part's files, with a note by which a later attempt knows that it is done."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import pyarrow.compute as pc
from msgspec import Struct

from dataledger import quantities
from dataledger.errors import UsageError, option, with_flags
from dataledger.readers import Block, Fault, Record, fields
from dataledger.readers.rereading import place_of
from dataledger.readers.tokens.documents import IDS
from dataledger.revisions.ingest.inputs import Input
from dataledger.settings.recipe import Recipe
from dataledger.staging.measure import Read, measure, rewrites_files, staging
from dataledger.staging.parts import Job, Part
from dataledger.text import site_rules

_BATCH_CHARACTERS = 8 << 20
"""Enough that the tokenizer's and the other steps' tables stay in the cache for a while."""
_BATCH_RECORDS = 8192
_SORTS = re.compile(r"\d*(\.\d+)?|\d{4}-\d\d-\d\d.*")
_SKIP_ADVICE = (
    f" To count such records as unreadable and go on, pass {option('--on-error', 'skip')}."
)


class Scanned(Struct, frozen=True):
    """What staging one part found. It is kept beside the part, for a later attempt.

    `records` counts by input, and `fault` has the input and the cause of the first bad record.
    """

    name: str
    text_bytes: int
    records: dict[str, int]
    text_fields: dict[str, int]
    found: dict[str, int]
    fault: tuple[str, str] | None
    checksums: list[str]
    resumed: bool = False


def _document(each: Input, record: Record) -> tuple[fields.Document, int | None]:
    """With the number of its ids, if it is of a token file."""
    if each.file.layout:
        document = fields.Document(record["text"], (IDS,), None, None, None, None, {})
        return document, len(record[IDS])
    return fields.document(record, each.text_fields, each.id_field, each.url_field), None


def _sortable(date: str) -> str:
    """A date as text that sorts by time, as a timestamp's digits and the ISO form already do."""
    return date if _SORTS.fullmatch(date) else quantities.moment(date, "its date")


def _take_rules(document: fields.Document) -> str:
    """A site's file is no document. Whatever else is among such files has no rules."""
    file, text = site_rules.file_at(document.url), document.text
    document.text = ""
    if not file:
        return ""
    meta = {name.casefold(): str(value or "").strip() for name, value in document.meta.items()}
    return site_rules.as_kept(file, text, _sortable(meta.get("date", "")), meta.get("status", ""))


def reads_of(
    recipe: Recipe, each: Input, blocks: Iterable[Block], whole: bool, first_block: int = 0
) -> Iterator[Read]:
    prefix, may_be_page = each.label, each.file.reader in ("warc", "html", "archive")
    placed = (
        (place_of(number, index), record)
        for number, block in enumerate(blocks, first_block)
        for index, record in enumerate(block())
    )
    for row, (place, record) in enumerate(placed):
        if not isinstance(record, Fault):
            try:
                document, tokens = _document(each, record)
                document.source = document.source or each.source
                document.license = document.license or each.license
                document.url = document.url or each.url
                read = Read(
                    document, prefix, row, own_split=each.own_split, place=place, tokens=tokens
                )
                read.is_page = may_be_page and "title" in document.meta
                if each.holds_rules or site_rules.file_at(document.url):
                    read.rules, read.place = _take_rules(document), None
                elif recipe.split_by:
                    read.split_key = fields.split_key(record, document, recipe.split_by)
                yield read
                continue
            except (fields.MissingField, UsageError, UnicodeDecodeError) as error:
                cause = "its text is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
                record = Fault(f"{f'record {row + 1}' if whole else 'a record'}: {cause}")
        if recipe.on_error == "fail":
            each.check_unchanged()
            raise record.error(each.file, _SKIP_ADVICE)
        blank = fields.Document("", (), None, each.source, each.license, each.url, {})
        yield Read(blank, prefix, row, fault=with_flags(str(record)))
    each.check_unchanged()


def batches_of(reads: Iterable[Read]) -> Iterator[list[Read]]:
    batch: list[Read] = []
    size = 0
    for read in reads:
        batch.append(read)
        size += len(read.document.text)
        if size >= _BATCH_CHARACTERS or len(batch) >= _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _checksums(job: Job, part: Part) -> list[str]:
    names = (part.rows_file, part.keys_file, part.bands_file, *rewrites_files(job, part))
    return [job.scratch.checksum(name) for name in names]


def finished(job: Job, name: str) -> Scanned | None:
    """The part, if an earlier attempt finished it and its files are still whole."""
    with suppress(OSError, ValueError):
        scanned = msgspec.json.decode(job.scratch.read(f"{name}.json"), type=Scanned)
        if _checksums(job, Part(name, 0, 0)) == scanned.checksums:
            return msgspec.structs.replace(scanned, resumed=True)
    return None


def stage_part(job: Job, name: str, reads: Iterable[Read]) -> Scanned:
    if scanned := finished(job, name):
        return scanned
    part = Part(name, 0, 0)
    found: Counter[str] = Counter()
    records: Counter[str] = Counter()
    text_fields: Counter[tuple[str, ...]] = Counter()
    size, fault = 0, None
    with staging(job, part) as stage:
        for batch in batches_of(reads):
            rows = stage(measure(job, batch, found))
            size += pc.sum(rows["bytes"]).as_py() or rows["text"].nbytes
            records.update([read.input for read in batch])
            text_fields.update([read.document.text_fields for read in batch])
            fault = fault or next(
                ((r.input, rows["detail"][i].as_py()) for i, r in enumerate(batch) if r.fault), None
            )
    scanned = Scanned(
        name=name,
        text_bytes=size,
        records=dict(records),
        text_fields={", ".join(names): n for names, n in text_fields.items() if names},
        found=dict(found),
        fault=fault,
        checksums=_checksums(job, part),
    )
    job.scratch.write(f"{name}.json", msgspec.json.encode(scanned))
    return scanned


def parts_of(job: Job, scanned: Sequence[Scanned], inputs: Sequence[Input]) -> Iterator[Part]:
    """Each knowing its place in its file."""
    before: Counter[str] = Counter()
    files = {each.label: each.user_file for each in inputs if job.recipe.in_place}
    for each in scanned:
        rows = sum(each.records.values())
        part = Part(each.name, rows, each.text_bytes, row_offset=before[each.name[:32]])
        own = tuple(files[label] for label in each.records if files)
        yield replace(part, cuts_files=rewrites_files(job, part), files=own)
        before[each.name[:32]] += rows
