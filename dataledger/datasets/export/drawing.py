"""Which documents of a mixture are written, how often, and where.

Each pass over a part has its own order. A document's key is how far through its part's tokens it
stands, so that every stretch of the export has the parts in their shares.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.datasets.export.splits import Drawn, ExportJob
from dataledger.datasets.selection import weigh
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError
from dataledger.model.manifest import MixturePlan, Shard
from dataledger.model.results import ExportedPart
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Hashes, Indexes

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _order(hashes: Hashes, seed: int | None, epoch: int) -> Indexes:
    if seed is None:
        return np.arange(len(hashes))
    mixed = (hashes ^ np.uint64(xxh3_64_intdigest(b"%d" % epoch, seed))) * _MIXER
    return np.argsort((mixed ^ mixed >> np.uint64(32)) * _MIXER, kind="stable")


def _filling(order: Indexes, tokens: Indexes, room: int) -> Indexes:
    """The documents of a pass that fit, passing over any that is too long for what is left."""
    taken = [order[:0]]
    while len(order := order[tokens[order] <= room]):
        totals = np.cumsum(tokens[order])
        count = int(totals.searchsorted(room, "right"))
        taken.append(order[:count])
        order, room = order[count:], room - int(totals[count - 1])
    return np.concatenate(taken)


def _of_part(
    hashes: Hashes, tokens: Indexes, wanted: int, passes: int, seed: int | None
) -> Indexes:
    """The part's documents in the order in which they are written."""
    whole = int(tokens.sum())
    rooms = (min(whole, wanted - epoch * whole) for epoch in range(passes))
    return np.concatenate(
        [
            _filling(_order(hashes, seed, n), tokens, room)
            for n, room in enumerate(rooms)
            if room > 0
        ]
    )


def draw(
    executor: Executor, job: ExportJob, plan: MixturePlan, shards: Sequence[Shard]
) -> tuple[list[Shard], list[Drawn], dict[str, ExportedPart]]:
    """What a part falls short by goes to the next, so that the total misses by under a document."""
    order, drawn, exported, owed = [], [], {}, 0
    for part in sorted(plan.parts, key=lambda part: (part.tokens, part.revision, part.where or "")):
        own = [shard for shard in shards if shard.part == part.name]
        weighed = executor.map("count tokens", weigh, [(job.counter, shard, 0) for shard in own])
        hashes, tokens = map(np.concatenate, zip(*weighed, strict=True))
        chosen = _of_part(hashes, tokens, part.tokens + owed, math.ceil(part.epochs), job.seed)
        ends = np.cumsum(tokens[chosen])
        total = int(tokens[chosen].sum())
        keys, by_row = (
            (ends - tokens[chosen] / 2) / max(total, 1),
            np.argsort(chosen, kind="stable"),
        )
        starts = offsets_of([shard.rows for shard in own])
        for shard, start, places in zip(
            own, starts, np.split(by_row, chosen[by_row].searchsorted(starts[1:-1])), strict=False
        ):
            if len(places):
                table = pa.table({"row": chosen[places] - start, "key": keys[places]})
                job.counter.scratch.write_table(name := f"drawn-{shard.key}", table)
                order.append(shard)
                drawn.append(Drawn(name, shard.text_bytes * len(places) / shard.rows))
        exported[part.name] = ExportedPart(
            revision=part.revision, weight=part.weight, documents=len(chosen), tokens=total
        )
        owed += part.tokens - total
    if not drawn:
        raise LedgerError(f"No document fits in the mixture's {plan.tokens:,} tokens.")
    return order, drawn, {part.name: exported[part.name] for part in plan.parts}
