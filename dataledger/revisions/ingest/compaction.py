"""Merge the small shards that appends leave, so that a revision's files stay few.

Only the last shards of a split are merged, which keeps its order, and only those of like size, so
that a document is written again a few times in all.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial

from dataledger.engine.executor import Executor
from dataledger.model.constants import REMOVED
from dataledger.model.manifest import Shard
from dataledger.staging.counting import MOST_DOMAINS, ShardCounter, as_one_shard
from dataledger.staging.write import Written, merged
from dataledger.store import tallies
from dataledger.store.shards import DOCUMENTS, FAN_IN, SMALL_TIERS, ShardWriter, size_tier


def _tier(shard: Shard) -> int:
    return size_tier(shard.text_bytes)


def _mergeable(shards: Sequence[Shard]) -> Sequence[Shard]:
    """The last shards, if enough of them are of one tier and the others are smaller."""
    for tier in reversed(range(SMALL_TIERS)):
        start = len(shards)
        while start and _tier(shards[start - 1]) <= tier and not shards[start - 1].files:
            start -= 1
        if sum(_tier(shard) == tier for shard in shards[start:]) >= FAN_IN:
            return shards[start:]
    return []


def _merge(counter: ShardCounter, shards: Sequence[Shard]) -> Shard:
    with ExitStack() as cleanup:
        split = shards[0].split
        writer = ShardWriter(counter.shard_files, split, counter.pin.revision, cleanup)
        for shard in shards:
            is_kept = split != REMOVED
            read = (
                counter.read(shard, DOCUMENTS.names) if is_kept else counter.shard_files.read(shard)
            )
            for _, rows in read:
                writer.write(rows)
        return writer.finish()


def compacted(
    executor: Executor, counter: ShardCounter, inherited: Written, splits: Collection[str]
) -> Written:
    """The same rows. Only the `splits` that grow are touched: the others keep their identity."""
    by_split = ([s for s in inherited.shards if s.split == split] for split in sorted(splits))
    runs = [run for shards in by_split if (run := _mergeable(shards))]
    if not runs:
        return inherited

    counts_of = partial(tallies.of_shards, inherited.tally)
    made = executor.map("merge small shards", [partial(_merge, counter, run) for run in runs])
    left = [shard for shard in inherited.shards if not any(shard in run for run in runs)]
    pieces = (
        Written([shard], as_one_shard(counts_of(run), shard, MOST_DOMAINS))
        for shard, run in zip(made, runs, strict=True)
    )
    return merged([Written(left, counts_of(left)), *pieces])
