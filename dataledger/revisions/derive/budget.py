"""Fill a budget of tokens from the start of an order, without sorting.

The order is by rank, and then by a hash of the text. Where it passes the budget is found 16 bits at
a time, from the tasks' histograms of tokens.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.engine.executor import Executor, divided
from dataledger.errors import LedgerError
from dataledger.model.manifest import Shard
from dataledger.revisions.derive.subset import ShardRows, StoredRows
from dataledger.staging.counting import ShardCounter
from dataledger.staging.score_tables import SharedScores
from dataledger.storage.folder import Folder
from dataledger.store.shards import id_hashes
from dataledger.text.kernel import Floats, Hashes, Indexes

log = logging.getLogger(__name__)
_STAGE = "fill the budget"
_DIGITS = 1 << 16


@dataclass(frozen=True)
class Order:
    """From the highest of the one score in `scores`, or its lowest; else as the `seed` has it."""

    seed: int
    scores: SharedScores | None = None
    lowest_first: bool = False


def weigh(counter: ShardCounter, shard: Shard, seed: int) -> tuple[Hashes, Indexes]:
    """Each document's place in the one order that a seed's subsets share, and its tokens."""
    keys, tokens = [], []
    for _, rows in counter.read(shard, ["doc_id"]):
        if seed:
            ids = rows["doc_id"].cast(pa.binary()).to_pylist()
            keys.append(np.array([xxh3_64_intdigest(each, seed) for each in ids], np.uint64))
        else:
            keys.append(id_hashes(rows["doc_id"]))
        tokens.append(rows["tokens"].to_numpy())
    return np.concatenate(keys), np.concatenate(tokens)


def _in_order(values: Floats) -> Hashes:
    """Whole numbers that sort as the values do, with NaN last."""
    bits, sign = (values + 0.0).view(np.uint64), np.uint64(1 << 63)
    ranks: Hashes = np.where(bits & sign, ~bits, bits | sign)
    ranks[np.isnan(values)] = np.iinfo(np.uint64).max
    return ranks


def _store(
    counter: ShardCounter, shard: Shard, order: Order, folder: Folder, gone: Indexes | None
) -> tuple[int, int]:
    """Write the digits and tokens of the rows that are left. Counts tokens, and the unscored."""
    keys, tokens = weigh(counter, shard, order.seed)
    columns, unscored = [keys], 0
    if order.scores:
        [values] = order.scores.columns(shard).values()
        columns.insert(0, _in_order(values if order.lowest_first else -values))
        unscored = int(np.isnan(values).sum())
    digits = np.column_stack(columns).astype(">u8").view(">u2").astype(np.uint16)
    rows = np.setdiff1d(np.arange(shard.rows), [] if gone is None else gone)
    named = {str(place): digits[rows, place] for place in range(digits.shape[1])}
    folder.write_table(shard.key, pa.table(named | {"tokens": tokens[rows], "row": rows}))
    return int(tokens[rows].sum()), unscored


def _histogram(folder: Folder, shards: Sequence[Shard], leading: list[int]) -> Indexes:
    """The tokens by next digit, of the rows that begin with some digits."""
    sums, names = np.zeros(_DIGITS, np.int64), [*map(str, range(len(leading) + 1)), "tokens"]
    for shard in shards:
        for batch in folder.batches(shard.key, names):
            own = np.ones(len(batch), bool)
            for place, digit in enumerate(leading):
                own &= batch[str(place)].to_numpy() == digit
            np.add.at(sums, batch[names[-2]].to_numpy()[own], batch["tokens"].to_numpy()[own])
    return sums


def _past(folder: Folder, shard: Shard, cut: list[int]) -> StoredRows:
    table = folder.table(shard.key)
    is_past = np.ones(len(table), bool)
    for place, digit in reversed(list(enumerate(cut))):
        digits = table[str(place)].to_numpy()
        is_past = (digits > digit) | ((digits == digit) & is_past)
    folder.write_table(name := f"{shard.key}.past", table.select(["row"]).filter(is_past))
    return StoredRows(folder, name, int(is_past.sum()))


def past_budget(
    executor: Executor,
    counter: ShardCounter,
    folder: Folder,
    shards: Sequence[Shard],
    order: Order,
    most: int,
    gone: ShardRows,
) -> dict[str, StoredRows]:
    """The rows from the first that would pass the budget. Copies of a text go together."""
    storing = [
        partial(_store, counter, shard, order, folder, gone.get(shard.sha256)) for shard in shards
    ]
    total, unscored = map(sum, zip(*executor.map("count tokens", storing), strict=True))
    if unscored and order.scores:
        log.warning("%d train documents have no %s, and come last.", unscored, *order.scores.names)
    if total < most:
        raise LedgerError(f"There are only {total:,} train tokens to take {most:,} from.")
    if total == most:
        return {}
    cut, room, shares = list[int](), most, divided(shards, executor.workers)
    while len(cut) < (8 if order.scores else 4):
        sums = np.sum(
            executor.map(_STAGE, [partial(_histogram, folder, s, cut) for s in shares]), axis=0
        )
        cut.append(int(np.cumsum(sums).searchsorted(room, "right")))
        room -= int(sums[: cut[-1]].sum())
    if room == most:
        raise LedgerError(f"The first document alone has more than {most:,} tokens. Ask for more.")
    found = executor.map(_STAGE, [partial(_past, folder, shard, cut) for shard in shards])
    return {shard.sha256: rows for shard, rows in zip(shards, found, strict=True)}
