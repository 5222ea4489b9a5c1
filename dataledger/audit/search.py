"""One parallel pass over a split's shards, for all the evaluation sets at once."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dataledger.pipeline.executor import Executor, Shared
from dataledger.store.revisions import Shard
from dataledger.store.shards import Shelf
from dataledger.text.batch import Texts
from dataledger.text.overlap import Index, overlaps
from dataledger.text.words import word_spans, words

FINDS = pa.schema(
    [
        ("place", pa.int64()),
        ("coverage", pa.float64()),
        ("matched_words", pa.int64()),
        ("shard", pa.string()),
        ("row", pa.int64()),
        *((name, pa.string()) for name in ("doc_id", "source_id", "evidence")),
    ]
)
"""`place` is the field's number in the index."""
EXCERPT_BYTES = 2000
_TASK_BYTES = 24 << 20


def _search(task: tuple[Shelf, Shared[Index], Shard, slice]) -> pa.Table:
    shelf, shared, shard, groups = task
    index, tables = shared.get(), [FINDS.empty_table()]
    for first, table in shelf.read(shard, ["doc_id", "source_id", "text"], groups=groups):
        texts = Texts.of_arrow(table["text"].combine_chunks())
        found = overlaps(index, words(texts))
        evidence, last = [], -1
        for row, start, stop in found[:, [0, 4, 5]].tolist():
            if row != last:
                (text, spans), last = word_spans(texts[row]), row
            excerpt = text[
                spans[start, 0] : min(spans[stop - 1, 1], spans[start, 0] + EXCERPT_BYTES)
            ]
            evidence.append(excerpt.decode(errors="ignore"))
        rows, places, matched, counted = found.T[:4]
        ids = table.select(["doc_id", "source_id"]).take(rows).columns
        where = [pa.repeat(shard.sha256, len(rows)), rows + first]
        tables.append(
            pa.table([places, matched / counted, matched, *where, *ids, evidence], schema=FINDS)
        )
    return pa.concat_tables(tables)


def search(executor: Executor, shelf: Shelf, shards: Sequence[Shard], index: Index) -> pa.Table:
    """Every document and field with a coverage of at least `partial`."""
    shared, tasks = executor.share(index), []
    for shard in shards:
        pieces = math.ceil(shard.text_bytes / _TASK_BYTES)
        tasks += [(shelf, shared, shard, slice(i, None, pieces)) for i in range(pieces)]
    return pa.concat_tables(executor.map("search shards", _search, tasks)).combine_chunks()


def rows_by_shard(finds: pa.Table) -> dict[str, np.ndarray]:
    grouped = finds.group_by("shard").aggregate([("row", "distinct")]).to_pylist()
    return {each["shard"]: np.sort(each["row_distinct"]) for each in grouped}
