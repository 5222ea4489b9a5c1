"""A revision's tally as stored: a file of its own, and some that it shares with its parent."""

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.events import CountEvent
from dataledger.store.root import Store
from dataledger.store.tables import get_table, put_table


def read(store: Store, event: CountEvent) -> pa.Table:
    return pa.concat_tables(get_table(store, name) for name in event.tally_files)


def write(store: Store, tally: pa.Table, before: CountEvent | None) -> tuple[str, list[str]]:
    """The new file, and the shared ones: those of `before` whose shards are all still there.

    The new file takes in the last ones while they are not much larger. So a long line of appends
    has a logarithmic number of files, and writes each row that many times.
    """
    keys, shared = pc.unique(tally["shard"]), dict[str, pa.Array]()
    for name in before.tally_files if before else ():
        shards = get_table(store, name)["shard"].combine_chunks()
        if len(shards) and pc.all(pc.is_in(shards, keys)).as_py():
            shared[name] = shards
    rows = len(tally) - sum(map(len, shared.values()))
    while shared and len(next(reversed(shared.values()))) < 2 * rows:
        rows += len(shared.popitem()[1])
    stored = pa.chunked_array(shared.values(), pa.string())
    return put_table(store, tally.filter(pc.invert(pc.is_in(tally["shard"], stored)))), list(shared)
