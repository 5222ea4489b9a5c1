"""Write: staged rows and their verdicts into shards."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets.counting import TALLY, Tally
from dataledger.datasets.dedup.keys import KeyTables
from dataledger.datasets.dedup.verdicts import hand_out, judged_rows
from dataledger.datasets.parts import Job, Part
from dataledger.engine.executor import Executor, grouped
from dataledger.model.constants import REMOVED
from dataledger.model.manifest import Shard
from dataledger.store.shards import ShardFiles, ShardWriter

_SMALLEST_SHARD, _LARGEST_SHARD = 32 << 20, 1 << 30
_AIM_SHARDS = 1024


class Written(NamedTuple):
    """New shards, and their tally."""

    shards: list[Shard]
    tally: pa.Table


def write_rows(
    shard_files: ShardFiles, tables: Iterable[pa.Table], *, forget: bool = False
) -> Written:
    """Write rows that have `tokens` to the shard of their split or, given a `reason`, REMOVED.

    With `forget`, a removed row is counted, but its text and its other fields are not kept.
    """
    with ExitStack() as cleanup:
        writers: dict[str, tuple[ShardWriter, Tally]] = {}
        for table in tables:
            homes = pc.if_else(table["reason"].is_valid(), REMOVED, table["split"])
            for home in pc.unique(homes).to_pylist():
                if home not in writers:
                    writers[home] = ShardWriter(shard_files, home, cleanup), Tally(home)
                rows = table.filter(pc.equal(homes, home))
                private = ["text", "meta", "url"] if forget and home == REMOVED else []
                writers[home][0].write(rows.drop_columns(private))
                writers[home][1].add(rows)
        finished = [(writer.finish(), tally) for _, (writer, tally) in sorted(writers.items())]
        return merged(Written([shard], tally.of(shard)) for shard, tally in finished)


def merged(written: Iterable[Written]) -> Written:
    pieces = list(written)
    tally = pa.concat_tables([TALLY.empty_table(), *(tally for _, tally in pieces)])
    return Written([shard for piece in pieces for shard in piece.shards], tally)


def _write(task: tuple[Job, list[Part]]) -> Written:
    job, parts = task
    files = [name for part in parts for name in part.cuts_files]
    trimmed = (pa.table(batch) for name in files for batch in job.scratch.batches(name))
    return write_rows(job.shard_files, itertools.chain(judged_rows(job, parts), trimmed))


def write(executor: Executor, job: Job, parts: Sequence[Part], keys: KeyTables) -> Written:
    """Shards grow with the corpus, from 32 MiB of text to 1 GiB."""
    size = sum(part.text_bytes for part in parts) / _AIM_SHARDS
    groups = grouped(parts, lambda p: p.text_bytes, min(max(size, _SMALLEST_SHARD), _LARGEST_SHARD))
    hand_out(job, groups, keys)
    return merged(executor.map("write shards", _write, [(job, group) for group in groups]))
