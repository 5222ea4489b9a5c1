"""Connected components, in tasks that each see a bounded part of the graph.

Two steps alternate until every component is a star around its least member. One contracts the
edges that a task holds, by union-find. The other is the large-star of Kiveris et al. (2014),
"Connected Components in MapReduce and Beyond", which streams a node's edges however many they are.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, Shuffled, partition_of
from dataledger.staging.parts import Homes
from dataledger.storage.folder import Folder
from dataledger.text import survivors
from dataledger.text.kernel import Indexes

EDGES = pa.schema({"node": pa.int64(), "other": pa.int64()})
_STAGE = "group candidates"
_BYTES_AN_EDGE = 96
"""What an edge takes while it is contracted. Stored, it takes a sixth of that."""


class Edges(NamedTuple):
    """A scratch file of EDGES, each with the larger member as its node."""

    file: str
    rows: int


class _Plan(NamedTuple):
    partitions: int
    room: int


def _bound(nodes: Indexes, others: Indexes, plan: _Plan) -> pa.Table:
    edges = pa.table([nodes, others], schema=EDGES)
    return edges.append_column(PARTITION, [partition_of(nodes, plan.partitions)])


def _stored(folder: Folder, name: str, plan: _Plan) -> Iterator[pa.Table]:
    for batch in folder.batches(name):
        yield _bound(batch["node"].to_numpy(), batch["other"].to_numpy(), plan)


def _roots(edges: pa.Table) -> tuple[Indexes, Indexes]:
    """The members, and for each the least that these edges lead to."""
    pairs = np.column_stack([column.to_numpy() for column in edges.columns])
    members, places = np.unique(pairs, return_inverse=True)
    forest = np.zeros(len(members), np.int64)
    survivors.join(forest, places.reshape(-1, 2))
    survivors.flatten(forest)
    return members, members[forest - 1]


def _contracted(partition: Partition, plan: _Plan) -> Iterator[pa.Table]:
    """Each edge goes to both of its ends."""
    for edges in partition.tables(plan.room):
        members, roots = _roots(edges)
        members, roots = members[members != roots], roots[members != roots]
        yield _bound(members, roots, plan)
        yield _bound(roots, members, plan)


def _large_star(partition: Partition, plan: _Plan) -> Iterator[pa.Table | bool]:
    """Join a node's larger neighbours to its least. Notes whether these were stars already."""
    least, are_stars = EDGES.empty_table(), True
    for edges in partition.tables(plan.room):
        down = pa.concat_tables([least, edges.filter(pc.less(edges["other"], edges["node"]))])
        ends = down.group_by("node", use_threads=False).aggregate(
            [("other", "min"), ("other", "max")]
        )
        least = pa.table([ends["node"], ends["other_min"]], schema=EDGES)
        are_stars &= ends["other_min"].equals(ends["other_max"])
    for edges in partition.tables(plan.room):
        up = edges.filter(pc.greater(edges["other"], edges["node"]))
        below = least["other"].take(pc.index_in(up["node"], least["node"]))
        are_stars &= below.null_count == len(below)
        yield _bound(up["other"].to_numpy(), pc.coalesce(below, up["node"]).to_numpy(), plan)
    yield are_stars


def _members(partition: Partition, plan: _Plan, homes: Homes) -> Iterator[pa.Table]:
    for edges in partition.tables(plan.room):
        members, roots = _roots(edges)
        yield homes.bound(pa.table({"uid": members, "root": roots}))


def components(
    executor: Executor, scratch: Folder, stored: Sequence[Edges], homes: Homes
) -> Shuffled[None]:
    """For each part, the `uid` of its members with their `root`. A root may be there twice."""
    memory = executor.execution.task_memory
    size = sum(each.rows for each in stored) * _BYTES_AN_EDGE
    plan = _Plan(math.ceil(size / memory), memory // 4)
    reading = [partial(_stored, scratch, each.file, plan) for each in stored if each.rows]
    edges = executor.shuffle(_STAGE, reading, scratch, plan.partitions)
    is_done = plan.partitions <= 1 and all(each.bytes < plan.room for each in edges)
    while not is_done:
        for step in (_contracted, _large_star):
            before = edges
            tasks = [partial(step, each, plan) for each in edges]
            edges = executor.shuffle(_STAGE, tasks, scratch, plan.partitions)
            before.clear()
        is_done = all(edges.notes)
    sending = [partial(_members, each, plan, homes) for each in edges]
    return executor.shuffle(_STAGE, sending, scratch, len(homes))
