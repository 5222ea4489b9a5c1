"""Decide: which records are duplicates, and of which kept document."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dataledger.pipeline import near
from dataledger.pipeline.books import Books
from dataledger.pipeline.executor import Executor
from dataledger.pipeline.parts import KEY_COLUMNS, Job, Part, placed


def records_of(job: Job, parts: Sequence[Part]) -> Iterator[pa.Table]:
    for part in parts:
        for table in placed(part, job.scratch.batches(part.keys_file, KEY_COLUMNS)):
            inherited = np.full(len(table), part.pinned)
            yield table.drop_columns(["input", "row"]).append_column("inherited", [inherited])


def decide(executor: Executor, job: Job, parts: Sequence[Part], books: Books) -> dict[str, Any]:
    """Fill the books' `records` and `duplicates`. Returns what the manifest says of the work."""
    mode, full_buckets = job.recipe.dedup, None
    with executor.stage("find exact copies"):
        books.load("records", records_of(job, parts))
        if mode != "off":
            books.run("copies")
    if mode == "near":
        bits = np.full((parts[-1].first + parts[-1].rows) // 8 + 1, 0xFF, np.uint8)
        for batch in books.batches("ineligible"):
            uids = batch["uid"].to_numpy()
            np.bitwise_and.at(bits, uids >> 3, ~(0x80 >> (uids & 7)).astype(np.uint8))
        job.scratch.write(near.ELIGIBLE, bits)
        files, full_buckets = near.near_duplicates(executor, job, parts)
        books.load("matches", map(job.scratch.table, files))
    if mode != "off":
        books.run("duplicates")
    return {"mode": mode, "full_buckets": full_buckets, "clusters": books.rows("largest_clusters")}
