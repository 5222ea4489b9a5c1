"""The shuffle, and what is built on it, against plain references."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

from dataledger import Execution
from dataledger.dedup.components import EDGES, Edges, components
from dataledger.engine import shuffle
from dataledger.engine.executor import Executor
from dataledger.staging.parts import Homes, Part
from dataledger.storage.folder import Folder


def produce(task):
    first, bound = task
    yield pa.table({"row": np.arange(len(bound)) + first, "weight": bound, "partition": bound})
    yield first


@settings(max_examples=20)
@given(st.integers(1, 70), st.integers(1, 3), st.integers(0, 99))
def test_every_row_reaches_its_partition_in_order(tmp_path_factory, partitions, workers, seed):
    bound = np.random.default_rng(seed).integers(partitions, size=300)
    tasks = [partial(produce, (first, bound[first : first + 30])) for first in range(0, 300, 30)]
    scratch = Folder(str(tmp_path_factory.mktemp("shuffle")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "FAN_OUT", 4)
        found = Executor(Execution(), workers).shuffle("s", tasks, scratch, partitions)
    assert found.notes == list(range(0, 300, 30))
    rows = {each.number: each.table().to_pydict() for each in found}
    assert rows == {n: {"row": np.flatnonzero(bound == n).tolist()} for n in set(bound.tolist())}
    assert all(each.weight == each.number * each.rows for each in found)


def test_the_files_opened_grow_as_the_partitions_do(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "FAN_OUT", 16)

    def opened(partitions):
        executor = Executor(Execution())
        tasks = [partial(produce, (0, np.arange(partitions)))] * (partitions // 16)
        found = executor.shuffle("s", tasks, Folder(str(tmp_path)), partitions)
        executor.map("s", [each.table for each in found.partitions])
        return executor.costs[0].files_opened

    assert opened(1200) <= 4 * opened(300)


def graph(shape, nodes):
    draw, line = np.random.default_rng(1), np.arange(nodes)
    order = draw.permutation(nodes)
    return {
        "path": (line[1:], line[:-1]),
        "shuffled path": (order[1:], order[:-1]),
        "star": (line[:-1], np.full(nodes - 1, nodes - 1)),
        "sparse": tuple(draw.integers(nodes, size=(2, nodes // 2))),
    }[shape]


@pytest.mark.parametrize("shape", ["path", "shuffled path", "star", "sparse"])
def test_components_that_no_task_could_hold(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(Execution, "task_memory", 20_000)
    nodes, scratch = 2000, Folder(str(tmp_path))
    a, b = graph(shape, nodes)
    a, b = np.maximum(a, b)[a != b], np.minimum(a, b)[a != b]
    with scratch.writer("edges", EDGES) as writer:
        writer.write_table(pa.table([a, b], schema=EDGES), max_chunksize=50)
    homes = Homes([Part("", 500, 0, first) for first in range(0, nodes, 500)])
    sent = components(Executor(Execution()), scratch, [Edges("edges", len(a))], homes)
    found = {(row["uid"], row["root"]) for each in sent for row in each.table().to_pylist()}
    labels = csgraph.connected_components(coo_array((a + 1, (a, b)), (nodes, nodes)), False)[1]
    least = np.unique(labels, return_index=True)[1]
    assert found == {(node, least[labels[node]]) for node in {*a, *b}}
