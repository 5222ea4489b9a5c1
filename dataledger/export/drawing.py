"""Which documents of a mixture are written, how often, and where.

Each pass over a part has its own order. A document's key is how far through its part's tokens it
stands, so that every stretch of the export has the parts in their shares. A pass is shuffled into
ranges of its order, whose weights tell the driver where each range starts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition, range_of
from dataledger.errors import LedgerError
from dataledger.export.splits import Drawn, ExportJob
from dataledger.model.manifest import Counts, Shard
from dataledger.revisions.derive.budget import weigh
from dataledger.staging.counting import ShardCounter
from dataledger.storage.files import canonical, sha256
from dataledger.store.sources import Quota
from dataledger.store.tables import table_bytes
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Indexes

_STAGE = "draw the mixture"
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BYTES_A_DOCUMENT = 120
_SLICE = ["part", "source", "license"]
_SUMS = ["documents", "tokens", "bytes", "written_documents", "written_tokens"]


@dataclass(frozen=True)
class _Passes:
    """So many passes over a part's `documents`, each in so many `ranges`."""

    job: ExportJob
    documents: int
    count: int
    ranges: int


class _Taken(NamedTuple):
    """A range, the room that its pass has left for it, and the part's tokens before it."""

    partition: Partition
    room: int
    before: int


def _ranked(passes: _Passes, shard: Shard, first: int) -> Iterator[pa.Table]:
    """A document's `place` counts through its part, from the shard's `first`."""
    hashes, tokens = weigh(passes.job.counter, shard, 0)
    places, seed = np.arange(first, first + shard.rows), passes.job.seed
    for epoch in range(passes.count):
        if seed is None:
            ranks, ranges = np.zeros_like(hashes), places * passes.ranges // passes.documents
        else:
            mixed = (hashes ^ np.uint64(xxh3_64_intdigest(b"%d" % epoch, seed))) * _MIXER
            ranks = (mixed ^ mixed >> np.uint64(32)) * _MIXER
            ranges = range_of(ranks, passes.ranges)
        partitions = epoch * passes.ranges + ranges
        columns = {"rank": ranks, "place": places, "tokens": tokens}
        yield pa.table(columns | {WEIGHT: tokens, PARTITION: partitions})


def _filling(order: Indexes, tokens: Indexes, room: int) -> Indexes:
    """The documents of a pass that fit, passing over any that is too long for what is left."""
    taken = [order[:0]]
    while len(order := order[tokens[order] <= room]):
        totals = np.cumsum(tokens[order])
        count = int(totals.searchsorted(room, "right"))
        taken.append(order[:count])
        order, room = order[count:], room - int(totals[count - 1])
    return np.concatenate(taken)


def _chosen(partition: Partition, room: int) -> tuple[Indexes, Indexes]:
    """The places and the tokens of those that are written, in order."""
    rows = partition.table()
    places, tokens = rows["place"].to_numpy(), rows["tokens"].to_numpy()
    chosen = _filling(np.lexsort([places, rows["rank"].to_numpy()]), tokens, room)
    return places[chosen], tokens[chosen]


def _shortest(partition: Partition) -> int:
    return int(pc.min(partition.table()["tokens"]).as_py())


def _filled(partition: Partition, room: int) -> int:
    return int(_chosen(partition, room)[1].sum())


def _taken(
    executor: Executor, ranges: list[Partition], passes: _Passes, wanted: int
) -> tuple[list[_Taken], int]:
    """And their tokens. Few ranges are taken in part, since each leaves the next little room."""
    whole = sum(each.weight for each in ranges) // passes.count
    shortest = executor.map(_STAGE, [partial(_shortest, each) for each in ranges])
    rooms = {epoch: min(whole, wanted - epoch * whole) for epoch in range(passes.count)}
    rooms = {epoch: room for epoch, room in rooms.items() if room > 0}
    taken, total = [], 0
    for each, least in zip(ranges, shortest, strict=True):
        epoch, size = each.number // passes.ranges, each.weight
        if least <= (room := rooms.get(epoch, -1)):
            taken.append(_Taken(each, room, total))
            if size > room:
                [size] = executor.map(_STAGE, [partial(_filled, each, room)])
            rooms[epoch], total = room - size, total + size
    return taken, total


def _keyed(taken: _Taken, total: int, starts: Indexes) -> Iterator[pa.Table]:
    """Sends each row to its shard, given the place at which each starts."""
    places, tokens = _chosen(taken.partition, taken.room)
    keys = (taken.before + np.cumsum(tokens) - tokens / 2) / max(total, 1)
    shards = starts.searchsorted(places, "right") - 1
    yield pa.table({"row": places - starts[shards], "key": keys, PARTITION: shards})


def _of_part(
    executor: Executor, job: ExportJob, shards: Sequence[Shard], wanted: int, epochs: int
) -> tuple[list[Partition], int]:
    """What is drawn of each shard, and its tokens."""
    starts, scratch = offsets_of([shard.rows for shard in shards]), job.counter.scratch
    ranges = math.ceil(starts[-1] * _BYTES_A_DOCUMENT / executor.execution.task_memory)
    passes = _Passes(job, int(starts[-1]), max(epochs, 1), ranges)
    ranking = [
        partial(_ranked, passes, shard, int(first))
        for shard, first in zip(shards, starts, strict=False)
    ]
    ranked = executor.shuffle(_STAGE, ranking, scratch, passes.count * ranges)
    taken, total = _taken(executor, ranked.partitions, passes, wanted if epochs else 0)
    keying = [partial(_keyed, each, total, starts) for each in taken]
    drawn = executor.shuffle(_STAGE, keying, scratch, len(shards))
    ranked.clear()
    return drawn.partitions, total


def ids_file(shard: Shard) -> str:
    """The scratch file that has the ids of what was drawn of a shard."""
    return f"drawn-{sha256(canonical([shard.key, shard.part]))}"


def _tally(counter: ShardCounter, shard: Shard, drawn: Partition) -> pa.Table:
    """The rows of a shard that were drawn, by source and licence: once each, and with repeats.

    Their ids go to a file in the scratch.
    """
    times = np.bincount(drawn.table()["row"].to_numpy(), minlength=shard.rows)
    pieces, ids = [], []
    for first, rows in counter.read(shard, ["doc_id", "text", *_SLICE[1:]]):
        own = times[first : first + len(rows)]
        tokens, size = rows["tokens"].to_numpy(), pc.binary_length(rows["text"]).to_numpy()
        sums = [np.minimum(own, 1), tokens, size.astype(np.int64), own, own * tokens]
        labels = [pa.repeat(shard.part, len(rows)), *rows.select(_SLICE[1:]).columns]
        pieces.append(pa.table([*labels, *sums], [*_SLICE, *_SUMS]).filter(own > 0))
        ids.append(rows.select(["doc_id"]).filter(own > 0))
    counter.scratch.write(ids_file(shard), table_bytes(pa.concat_tables(ids)))
    return _summed(pa.concat_tables(pieces), _SLICE)


def _summed(rows: pa.Table, keys: list[str]) -> pa.Table:
    sums = rows.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in _SUMS])
    return sums.rename_columns([name.removesuffix("_sum") for name in sums.schema.names])


@dataclass(frozen=True)
class Drawing:
    """The shards that give documents, what each gives, and a `tally` of that."""

    shards: list[Shard]
    rows: list[Drawn]
    tally: pa.Table

    def _by_part(self, documents: str, tokens: str) -> dict[str, Counts]:
        return {
            row["part"]: Counts(documents=row[documents], tokens=row[tokens], bytes=row["bytes"])
            for row in _summed(self.tally, ["part"]).to_pylist()
        }

    @property
    def distinct(self) -> dict[str, Counts]:
        return self._by_part("documents", "tokens")

    @property
    def written(self) -> dict[str, Counts]:
        """With repeats, but for the bytes."""
        return self._by_part("written_documents", "written_tokens")


def draw(
    executor: Executor, job: ExportJob, quotas: Sequence[Quota], shards: Sequence[Shard]
) -> Drawing:
    """What a part falls short by goes to the next, so that the total misses by under a document."""
    order, drawn, owed = [], [], 0
    for quota in quotas:
        own = [shard for shard in shards if shard.part == quota.part]
        found, total = _of_part(executor, job, own, quota.tokens + owed, math.ceil(quota.passes))
        for rows in found:
            order.append(shard := own[rows.number])
            drawn.append(Drawn(rows, shard.text_bytes * rows.rows / shard.rows))
        owed += quota.tokens - total
    if not drawn:
        raise LedgerError(f"No document fits in the mixture's {owed:,} tokens.")
    tasks = [
        partial(_tally, job.counter, s, each.rows) for s, each in zip(order, drawn, strict=True)
    ]
    return Drawing(order, drawn, _summed(pa.concat_tables(executor.map(_STAGE, tasks)), _SLICE))
