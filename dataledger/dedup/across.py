"""Duplicates among shards that are stored, signed again from their texts."""

from collections.abc import Iterable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.dedup.decide import decide
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import joined
from dataledger.model.manifest import Manifest, Shard
from dataledger.readers.source import BLOCK_BYTES
from dataledger.settings.recipe import Recipe
from dataledger.staging.parts import KEYS, Job, Part, numbered
from dataledger.staging.signing import sign_stored
from dataledger.staging.verdicts import verdicts_of
from dataledger.store.shards import conformed


def adopt(job: Job, part: Part, prefix: str) -> None:
    """Write a stored part's keys. The prefix of its source ids ranks it among exact copies."""
    assert part.shard
    read = job.shard_files.read(part.shard, ["doc_id", "source_id", "split", "words"])
    with job.scratch.writer(part.keys_file, KEYS) as writer:
        for rows in joined((table for _, table in read), BLOCK_BYTES):
            ids = pc.binary_join_element_wise(prefix, rows["source_id"], "")
            rows = rows.drop_columns("source_id").append_column("source_id", ids)
            writer.write_table(conformed(rows, KEYS).combine_chunks())


def common_recipe(manifests: Iterable[Manifest]) -> Recipe:
    """Near duplicates at the lowest threshold that any of them was made with."""
    return Recipe(threshold=min(each.recipe["threshold"] for each in manifests))


def _found(part: Part, others: int) -> pa.Table:
    """A part's verdicts by `row`; with any `others`, only those whose kept document is theirs."""
    found = verdicts_of(part)
    places = pc.utf8_slice_codeunits(found["kept_source_id"], 0, 8).cast(pa.int64())
    kept_ids = pc.utf8_slice_codeunits(found["kept_source_id"], 8)
    found = found.drop_columns("kept_source_id").append_column("kept_source_id", kept_ids)
    found = found.drop_columns("uid").append_column("row", pc.subtract(found["uid"], part.first))
    return found.filter(pc.less(places, others)) if others else found


def duplicates_among(
    executor: Executor,
    job: Job,
    shards: Sequence[Shard],
    others: Sequence[Shard] = (),
) -> list[pa.Table]:
    """For each of the `shards`, the `row` and the proof of each of its duplicates.

    Among exact copies, that of the earliest shard is kept. Given `others`, which lose nothing, only
    the duplicates of their documents are returned.
    """
    every = [*others, *shards]
    parts = numbered(
        Part(f"{n:08d}", s.rows, s.text_bytes, pinned=n < len(others), shard=s)
        for n, s in enumerate(every)
    )
    executor.map("read inherited", [partial(adopt, job, part, part.name) for part in parts])
    unsigned = {p.bands_file: p for p in parts if not job.scratch.size(p.bands_file)}
    executor.map("sign inherited", [partial(sign_stored, job, p, None) for p in unsigned.values()])
    judged = decide(executor, job, parts).parts[len(others) :]
    return executor.map("read verdicts", [partial(_found, part, len(others)) for part in judged])
