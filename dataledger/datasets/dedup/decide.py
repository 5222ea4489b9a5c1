"""Decide: which records are duplicates, and of which kept document."""

from collections.abc import Sequence

import numpy as np

from dataledger.datasets.dedup import near
from dataledger.datasets.dedup.exact import exact_copies
from dataledger.datasets.dedup.keys import KeyTables
from dataledger.datasets.parts import Job, Part, records_of
from dataledger.engine.executor import Executor
from dataledger.model.manifest import Deduplication


def _write_eligible(job: Job, parts: Sequence[Part], keys: KeyTables) -> None:
    bits = np.full((parts[-1].first + parts[-1].rows) // 8 + 1, 0xFF, np.uint8)
    for batch in keys.batches("ineligible"):
        uids = batch["uid"].to_numpy()
        np.bitwise_and.at(bits, uids >> 3, ~(0x80 >> (uids & 7)).astype(np.uint8))
    job.scratch.write(near.ELIGIBLE, bits.data)


def decide(executor: Executor, job: Job, parts: Sequence[Part], keys: KeyTables) -> Deduplication:
    """Fill the key tables' `records` and `duplicates`. The clusters and the rate come later."""
    mode, full_buckets = job.recipe.dedup, None
    with executor.stage("load keys"):
        keys.load("records", records_of(job, parts))
    if mode != "off":
        keys.load("copies", map(job.scratch.table, exact_copies(executor, job, parts)))
    if mode == "near":
        _write_eligible(job, parts, keys)
        names, full_buckets = near.near_duplicates(executor, job, parts)
        keys.load("matches", map(job.scratch.table, names))
    keys.run("duplicates")
    return Deduplication(mode, full_buckets, [], None)
