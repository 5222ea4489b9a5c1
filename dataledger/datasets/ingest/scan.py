"""Scan: read each input once, and stage its records as parts.

A part is one block of a large file, or several small files whole. Its name comes from the inputs'
hashes, never from the number of workers, so any later attempt at the same job can reuse it.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from msgspec import Struct

from dataledger.datasets.ingest.inputs import Input
from dataledger.datasets.ingest.measure import Read, measure, rewrites_files, staging
from dataledger.datasets.parts import Job, Part
from dataledger.engine.executor import Executor, grouped
from dataledger.readers import Block, Fault, fields
from dataledger.readers.source import BLOCK_BYTES
from dataledger.recipe import Recipe
from dataledger.storage.files import canonical, sha256

_BATCH_CHARACTERS = 4 << 20
"""Enough that the tokenizer's and the other steps' tables stay in the cache for a while."""
_BATCH_RECORDS = 4096
_MOST_SHARERS = 8
"""Workers that share a stream each decompress all of it, so more than this gain nothing."""
_SKIP_ADVICE = " To count such records as unreadable and go on, pass --on-error skip."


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


@dataclass(frozen=True)
class _Task:
    """Small files whole, or the blocks that `share` picks of one large file."""

    job: Job
    inputs: list[Input]
    share: slice | None = None


def reads_of(recipe: Recipe, each: Input, blocks: Iterable[Block], whole: bool) -> Iterator[Read]:
    prefix = each.sha256[:16]
    for row, record in enumerate(record for block in blocks for record in block()):
        if not isinstance(record, Fault):
            try:
                document = fields.document(record, each.text_fields, each.id_field)
                document.source = document.source or each.source
                document.license = document.license or each.license
                document.url = document.url or each.url
                read = Read(document, prefix, row)
                if recipe.split_by:
                    read.split_key = fields.split_key(record, document, recipe.split_by)
                yield read
                continue
            except (fields.MissingField, UnicodeDecodeError) as error:
                cause = error if isinstance(error, fields.MissingField) else "its text is not UTF-8"
                record = Fault(f"{f'record {row + 1}' if whole else 'a record'}: {cause}")
        if recipe.on_error == "fail":
            each.check_unchanged()
            raise record.error(each.file, _SKIP_ADVICE)
        blank = fields.Document("", (), None, each.source, each.license, each.url, {})
        yield Read(blank, prefix, row, fault=str(record))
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
    names = (part.rows_file, part.keys_file, *rewrites_files(job, part))
    return [job.scratch.checksum(name) for name in names]


def _finished(job: Job, name: str) -> Scanned | None:
    """The part, if an earlier attempt finished it and its files are still whole."""
    with suppress(OSError, ValueError):
        scanned = msgspec.json.decode(job.scratch.read(f"{name}.json"), type=Scanned)
        if _checksums(job, Part(name, 0, 0)) == scanned.checksums:
            return msgspec.structs.replace(scanned, resumed=True)
    return None


def _stage(job: Job, name: str, reads: Iterable[Read]) -> Scanned:
    if scanned := _finished(job, name):
        return scanned
    part = Part(name, 0, 0)
    found: Counter[str] = Counter()
    records: Counter[str] = Counter()
    text_fields: Counter[tuple[str, ...]] = Counter()
    size, fault = 0, None
    with staging(job, part) as stage:
        for batch in batches_of(reads):
            rows = stage(measure(job, batch, found))
            size += rows["text"].nbytes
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


def _scan(task: _Task) -> list[Scanned]:
    job, recipe = task.job, task.job.recipe
    if task.share is None:
        name = sha256(canonical([each.sha256 for each in task.inputs]))[:32]
        files = (reads_of(recipe, i, i.read(), True) for i in task.inputs)
        return [_stage(job, name, itertools.chain.from_iterable(files))]
    [each], share = task.inputs, task.share
    stem = each.sha256[:32]
    with suppress(FileNotFoundError):  # A stream whose end is known need not be read to resume.
        numbers = range(int(job.scratch.read(f"{stem}.end")))[share]
        done = [part for n in numbers if (part := _finished(job, f"{stem}-{n:08d}"))]
        if len(done) == len(numbers):
            return done
    counter, parts = itertools.count(), []
    numbered = ((next(counter), block) for block in each.read())
    for number, block in itertools.islice(numbered, share.start, share.stop, share.step):
        parts.append(
            _stage(job, f"{stem}-{number:08d}", reads_of(recipe, each, [block], not number))
        )
    if share.stop is None:
        each.check_unchanged()
        job.scratch.write(f"{stem}.end", str(next(counter)).encode())
    return parts


def _tasks(job: Job, inputs: Sequence[Input], workers: int) -> Iterator[_Task]:
    total = sum(each.weight for each in inputs)
    for each in sorted((i for i in inputs if not i.is_small), key=lambda i: -i.weight):
        if each.blocks is None:
            wanted = math.ceil(workers * each.weight / total)
            sharers = min(wanted, _MOST_SHARERS, math.ceil(each.weight / BLOCK_BYTES))
            yield from (_Task(job, [each], slice(i, None, sharers)) for i in range(sharers))
        else:
            step = 1 + each.blocks // 1000
            yield from (_Task(job, [each], slice(i, i + step)) for i in range(0, each.blocks, step))
    small = grouped((i for i in inputs if i.is_small), lambda i: i.weight, BLOCK_BYTES // 2)
    yield from (_Task(job, group) for group in small)


def scan(executor: Executor, job: Job, inputs: Sequence[Input]) -> list[Scanned]:
    """What holds records, in a fixed order."""
    found = executor.map("scan", _scan, list(_tasks(job, inputs, executor.workers)))
    return sorted((each for some in found for each in some if each.records), key=lambda s: s.name)


def parts_of(job: Job, scanned: Sequence[Scanned]) -> Iterator[Part]:
    """Each knowing its place in its file."""
    before: Counter[str] = Counter()
    for each in scanned:
        rows = sum(each.records.values())
        part = Part(each.name, rows, each.text_bytes, row_offset=before[each.name[:32]])
        yield replace(part, cuts_files=rewrites_files(job, part))
        before[each.name[:32]] += rows
