"""Write: staged rows and their verdicts into shards."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.pipeline.books import Books
from dataledger.pipeline.counting import TALLY, Tally
from dataledger.pipeline.executor import Executor, grouped
from dataledger.pipeline.parts import Job, Part, placed
from dataledger.store.revisions import REMOVED, Shard
from dataledger.store.shards import ShardWriter, Shelf

Written = tuple[list[Shard], pa.Table]
"""New shards, and their tally."""
_SMALLEST_SHARD, _LARGEST_SHARD = 32 << 20, 1 << 30
_AIM_SHARDS = 1024
_PROOF = ["kept_doc_id", "kept_source_id", "similarity"]


def write_rows(shelf: Shelf, tables: Iterable[pa.Table], *, forget: bool = False) -> Written:
    """Write rows that have `tokens` to the shard of their split or, given a `reason`, REMOVED.

    With `forget`, a removed row is counted, but its text and its other fields are not kept.
    """
    with ExitStack() as cleanup:
        writers: dict[str, tuple[ShardWriter, Tally]] = {}
        for table in tables:
            homes = pc.if_else(table["reason"].is_valid(), REMOVED, table["split"])
            for home in pc.unique(homes).to_pylist():
                if home not in writers:
                    writers[home] = ShardWriter(shelf, home, cleanup), Tally(home)
                rows = table.filter(pc.equal(homes, home))
                private = ["text", "meta", "url"] if forget and home == REMOVED else []
                writers[home][0].write(rows.drop_columns(private))
                writers[home][1].add(rows)
        finished = [(writer.finish(), tally) for _, (writer, tally) in sorted(writers.items())]
        return merged(([shard], tally.of(shard)) for shard, tally in finished)


def merged(written: Iterable[Written]) -> Written:
    pieces = list(written)
    tally = pa.concat_tables([TALLY.empty_table(), *(tally for _, tally in pieces)])
    return [shard for shards, _ in pieces for shard in shards], tally


def _judged(rows: pa.Table, duplicates: pa.Table) -> pa.Table:
    uids, lost = rows["uid"].to_numpy(), duplicates["uid"].to_numpy()
    places = np.full(len(rows), -1)
    start, stop = lost.searchsorted([uids[0], uids[-1] + 1])
    places[lost[start:stop] - uids[0]] = np.arange(start, stop)
    verdicts = duplicates.take(pa.array(places, mask=places < 0))
    reasons = pc.coalesce(rows["reason"], verdicts["reason"])
    rows = rows.drop_columns("reason").append_column("reason", reasons)
    for name in _PROOF:
        rows = rows.append_column(name, verdicts[name])
    return rows


def judged_rows(job: Job, parts: Sequence[Part]) -> Iterator[pa.Table]:
    """The rows of a group of parts that `hand_out` has served, each duplicate with its proof."""
    duplicates = job.scratch.table(f"{parts[0].name}.duplicates").combine_chunks()
    for part in parts:
        for rows in placed(part, job.scratch.batches(part.rows_file)):
            yield _judged(rows, duplicates)


def _write(task: tuple[Job, list[Part]]) -> Written:
    job, parts = task
    files = [part.facts["trimmed"] for part in parts if part.facts.get("trimmed")]
    trimmed = (pa.table(batch) for name in files for batch in job.scratch.batches(name))
    return write_rows(job.shelf, itertools.chain(judged_rows(job, parts), trimmed))


def hand_out(job: Job, groups: list[list[Part]], books: Books) -> None:
    """Give each group of parts a file of its own duplicates."""
    held = books.query("duplicates_in_order").limit(0).to_arrow_table()
    batches = books.batches("duplicates_in_order")
    for group in groups:
        end = group[-1].first + group[-1].rows
        while (not len(held) or held["uid"][-1].as_py() < end) and (more := next(batches, None)):
            held = pa.concat_tables([held, pa.table(more)])
        uids = held["uid"].to_numpy()
        assert (np.diff(uids) > 0).all(), "verdicts must come in order, one a record"
        mine = int(uids.searchsorted(end))
        job.scratch.write_table(f"{group[0].name}.duplicates", held.slice(0, mine))
        held = held.slice(mine)
    assert not len(held), "every verdict must reach a task"


def write(executor: Executor, job: Job, parts: Sequence[Part], books: Books) -> Written:
    """Shards grow with the corpus, from 32 MiB of text to 1 GiB."""
    size = sum(part.text_bytes for part in parts) / _AIM_SHARDS
    groups = grouped(parts, lambda p: p.text_bytes, min(max(size, _SMALLEST_SHARD), _LARGEST_SHARD))
    hand_out(job, groups, books)
    return merged(executor.map("write shards", _write, [(job, group) for group in groups]))
