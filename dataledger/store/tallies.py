"""A revision's tally as stored: a few files, most of which it shares with its parent."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.constants import SPLITS
from dataledger.model.events import CountEvent
from dataledger.model.manifest import Shard
from dataledger.store.root import Store
from dataledger.store.shards import SMALL_TIERS, size_tier
from dataledger.store.tables import get_table, put_table


def read(store: Store, event: CountEvent) -> pa.Table:
    return pa.concat_tables(get_table(store, name) for name in event.tally_files)


def _shared(
    store: Store, before: CountEvent, tiers: dict[str, int], tally: pa.Table
) -> dict[str, list[str]]:
    """The files of large shards that are all still there, each with the shard of every row.

    The last ones are left out while they are not much larger than what is new. So a long line of
    appends has a logarithmic number of files, and writes each row that many times.
    """
    shared = {}
    for name in before.tally_files:
        shards = get_table(store, name)["shard"].to_pylist()
        if tiers.keys() >= set(shards) and SMALL_TIERS in map(tiers.get, shards):
            shared[name] = shards
    stored = {shard for shards in shared.values() for shard in shards}
    large = [shard for shard, tier in tiers.items() if tier == SMALL_TIERS and shard not in stored]
    rows = len(_of(tally, large))
    while shared and len(next(reversed(shared.values()))) < 2 * rows:
        rows += len(shared.popitem()[1])
    return shared


def _of(tally: pa.Table, shards: list[str]) -> pa.Table:
    return tally.filter(pc.is_in(tally["shard"], pa.array(shards, pa.string())))


def write(store: Store, tally: pa.Table, before: CountEvent | None) -> list[str]:
    """Its files. Small shards are soon merged, so each tier of them has a file to itself."""
    if not before:
        return [put_table(store, tally)]
    sizes = tally.group_by("shard").aggregate([("bytes", "sum")]).to_pylist()
    tiers = {each["shard"]: size_tier(each["bytes_sum"] or 0) for each in sizes}
    shared = _shared(store, before, tiers, tally)
    stored, files = {shard for shards in shared.values() for shard in shards}, list(shared)
    for tier in reversed(range(SMALL_TIERS + 1)):
        if own := [shard for shard, its in tiers.items() if its == tier and shard not in stored]:
            files.append(put_table(store, _of(tally, own)))
    return files


def of_shards(tally: pa.Table, shards: Sequence[Shard]) -> pa.Table:
    """The rows that count some of the shards."""
    keys = pa.array([shard.key for shard in shards], pa.string())
    return tally.filter(pc.is_in(tally["shard"], keys))


def by_part(tally: pa.Table, shards: Sequence[Shard], split: str = SPLITS[0]) -> pa.Table:
    """The rows of one split of a mixture, each with its `part`."""
    own = [shard for shard in shards if shard.part and shard.split == split]
    places = pc.index_in(tally["shard"], pa.array([shard.key for shard in own], pa.string()))
    parts = pa.array([shard.part for shard in own], pa.string()).take(places)
    return tally.append_column("part", parts).filter(parts.is_valid())
