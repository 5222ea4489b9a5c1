"""Scan: read each input once, and stage its records as parts.

A part is one block of a large file, or several small files whole. Its name comes from the inputs'
hashes, never from the number of workers, so any later attempt at the same job can reuse it.

A stream can only be read from its start, so one task reads it. That task leaves blocks in a spool
for idle workers while there is room, and otherwise stages them itself.
"""

import itertools
import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, NamedTuple

import cloudpickle

from dataledger.engine.executor import SHUFFLES, Executor, Pause, Tasks, grouped
from dataledger.engine.gauge import Gauge
from dataledger.model.constants import HELD_OUT
from dataledger.readers import Block, Fault, Record
from dataledger.readers.source import BLOCK_BYTES
from dataledger.revisions.ingest.inputs import Input
from dataledger.revisions.ingest.parts import Scanned, finished, reads_of, stage_part
from dataledger.staging.parts import Job
from dataledger.storage.files import canonical, sha256
from dataledger.storage.folder import Folder

_SPOOLED_A_WORKER = 2
_SUFFIX = ".block"
_MOST_BLOCKS_A_TASK = 8


class _Done(NamedTuple):
    """`size` is the bytes of input, as stored, that the task stands for."""

    parts: list[Scanned]
    size: int
    was_stream: bool = False


@dataclass(frozen=True)
class _Spool:
    folder: Folder
    room: int

    def names(self) -> list[str]:
        return sorted(n.removesuffix(_SUFFIX) for n in self.folder.listing() if n.endswith(_SUFFIX))


def _name(each: Input, number: int) -> str:
    return f"{each.key[:32]}-{number:08d}"


def _stage_block(job: Job, each: Input, number: int, block: Block) -> Scanned:
    reads = reads_of(job.recipe, each, [block], not number, number)
    return stage_part(job, _name(each, number), reads)


def _small_files(job: Job, inputs: list[Input]) -> _Done:
    name = sha256(canonical([each.key for each in inputs]))[:32]
    files = (reads_of(job.recipe, each, each.read(), True) for each in inputs)
    part = stage_part(job, name, itertools.chain.from_iterable(files))
    return _Done([part], sum(each.file.size for each in inputs))


def _some_blocks(job: Job, each: Input, numbers: range) -> _Done:
    assert each.blocks
    blocks = itertools.islice(each.read(), numbers.start, numbers.stop)
    parts = [_stage_block(job, each, *pair) for pair in zip(numbers, blocks, strict=False)]
    return _Done(parts, each.file.size * len(numbers) // each.blocks)


def _stream(job: Job, each: Input, spool: _Spool, gauge: Gauge) -> _Done:
    end = f"{each.key[:32]}.end"
    with suppress(FileNotFoundError):  # One whose end is known need not be read to resume.
        numbers = range(int(job.scratch.read(end)))
        parts = [part for n in numbers if (part := finished(job, _name(each, n)))]
        if len(parts) == len(numbers):
            return _Done(parts, each.file.size, True)
    opened, parts, number = list[BinaryIO](), [], -1
    watched = replace(each, file=replace(each.file, on_open=opened.append))
    holds_file = each.file.reader == "parquet" and not each.file.layout  # Each of its blocks does.
    room = 0 if holds_file else spool.room
    with gauge.task() as reach:
        for number, block in enumerate(watched.read()):
            is_last = all(file.closed for file in opened)
            reach(max((file.tell() for file in opened if not file.closed), default=0))
            if room and not is_last and len(spool.names()) < room:
                spool.folder.write(_name(each, number) + _SUFFIX, cloudpickle.dumps(block))
            else:
                parts.append(_stage_block(job, each, number, block))
    each.check_unchanged()
    job.scratch.write(end, str(number + 1).encode())
    return _Done(parts, each.file.size, True)


def _spooled(job: Job, each: Input, spool: _Spool, name: str) -> _Done:
    def block() -> Iterable[Record | Fault]:
        """It is not called for a part that is done, whose file may be gone."""
        loaded: Block = pickle.loads(spool.folder.read(name + _SUFFIX))
        return loaded()

    part = _stage_block(job, each, int(name.partition("-")[2]), block)
    with suppress(FileNotFoundError):
        spool.folder.delete(name + _SUFFIX)
    return _Done([part], 0)


def _planned(
    job: Job, inputs: Sequence[Input], spool: _Spool, gauge: Gauge
) -> Iterator[Callable[[], _Done]]:
    """Streams come first, since they take longest. A registered part is of one kind of split."""
    large = (each for each in inputs if not each.is_small)
    for each in sorted(large, key=lambda i: (i.blocks is not None, -i.weight)):
        if each.blocks is None:
            yield partial(_stream, job, each, spool, gauge)
        else:
            step = min(1 + each.blocks // 1000, _MOST_BLOCKS_A_TASK)
            for start in range(0, each.blocks, step):
                yield partial(_some_blocks, job, each, range(each.blocks)[start : start + step])
    kinds = defaultdict[bool, list[Input]](list)
    for each in (each for each in inputs if each.is_small):
        kinds[job.recipe.in_place and each.own_split in HELD_OUT].append(each)
    for small in kinds.values():
        for group in grouped(small, lambda each: each.weight, BLOCK_BYTES // 2):
            yield partial(_small_files, job, group)


def scan(executor: Executor, job: Job, inputs: Sequence[Input]) -> list[Scanned]:
    """What holds records, in a fixed order."""
    # A spooled block is raw input, so none is written where it could hold a refused document.
    room = _SPOOLED_A_WORKER * executor.workers if executor.workers > 1 and not job.blocklist else 0
    spool = _Spool(job.scratch / SHUFFLES / uuid.uuid4().hex, room)
    gauge = Gauge.within(executor, job.scratch / SHUFFLES)
    streams = {i.key[:32]: i for i in inputs if i.blocks is None and not i.is_small}
    unread, found = len(streams), dict[str, Scanned]()

    def tasks() -> Tasks[_Done]:
        yield from _planned(job, inputs, spool, gauge)
        given, is_over = set[str](), not (streams and room)
        while not is_over:
            is_over = not unread
            waiting = [name for name in spool.names() if name not in given]
            given.update(waiting)
            yield from (partial(_spooled, job, streams[n[:32]], spool, n) for n in waiting)
            if not waiting and not is_over:
                yield Pause.NOT_YET

    try:
        with gauge.stage(executor, "scan", sum(each.file.size for each in inputs)) as add:
            for _, done in executor.flow("scan", tasks()):
                found |= {part.name: part for part in done.parts if part.records}
                unread -= done.was_stream
                add(done.size)
    finally:
        spool.folder.clear()  # Its blocks are not redacted, so they must not outlast a failure.
    return [found[name] for name in sorted(found)]
