"""Duplicates among shards that are stored, from their signatures, and proven on their texts."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets.dedup.decide import decide
from dataledger.datasets.dedup.keys import key_tables
from dataledger.datasets.dedup.signing import keys_of, signed
from dataledger.datasets.parts import Job, Part, keys_schema, numbered
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import joined
from dataledger.model.manifest import Manifest, Shard
from dataledger.readers.source import BLOCK_BYTES
from dataledger.recipe import Recipe
from dataledger.text.batch import Texts
from dataledger.text.words import words


def _signed(job: Job, shard: Shard) -> Iterator[pa.Table]:
    """Text is read only of the documents that were stored without a signature."""
    columns = ["doc_id", "source_id", "split", "words", "minhash"]
    for first, rows in job.shard_files.read(shard, columns):
        if job.recipe.dedup == "near" and rows["minhash"].null_count:
            [(_, own)] = job.shard_files.read(shard, ["text"], np.array([first]))
            found = words(Texts.of_arrow(own["text"].combine_chunks()))
            rows = rows.drop_columns("minhash").append_column("minhash", signed(job.recipe, found))
        yield rows


def adopt(task: tuple[Job, Part, str]) -> Part:
    """Write a stored part's keys. The prefix of its source ids ranks it among exact copies."""
    job, part, prefix = task
    assert part.shard
    with job.scratch.writer(part.keys_file, keys_schema(job.recipe)) as writer:
        for rows in joined(_signed(job, part.shard), BLOCK_BYTES):
            ids = pc.binary_join_element_wise(prefix, rows["source_id"], "")
            rows = rows.drop_columns("source_id").append_column("source_id", ids)
            writer.write_table(keys_of(job.recipe, rows).combine_chunks())
    return part


def common_recipe(manifests: Iterable[Manifest]) -> Recipe:
    """Near duplicates at the lowest threshold that any of them was made with."""
    return Recipe(threshold=min(each.recipe["threshold"] for each in manifests))


def duplicates_among(
    executor: Executor,
    job: Job,
    spill: Path,
    shards: Sequence[Shard],
    others: Sequence[Shard] = (),
) -> list[pa.Table]:
    """For each of the `shards`, the `row` and the proof of each of its duplicates.

    Among exact copies, that of the earliest shard is kept. Given `others`, which lose nothing, only
    the duplicates of their documents are returned.
    """
    job = replace(job, scratch=job.scratch / uuid.uuid4().hex)
    every = [*others, *shards]
    parts = numbered(
        Part(f"{n:08d}", s.rows, s.text_bytes, pinned=n < len(others), shard=s)
        for n, s in enumerate(every)
    )
    executor.map("read signatures", adopt, [(job, part, part.name) for part in parts])
    with key_tables(spill, executor.execution) as keys:
        decide(executor, job, parts, keys)
        found = keys.query("duplicates_in_order").to_arrow_table()
    places = pc.utf8_slice_codeunits(found["kept_source_id"], 0, 8).cast(pa.int64())
    kept_ids = pc.utf8_slice_codeunits(found["kept_source_id"], 8)
    found = found.drop_columns("kept_source_id").append_column("kept_source_id", kept_ids)
    found = found.filter(pc.less(places, len(others))) if others else found
    uids, tables = found["uid"].to_numpy(), []
    for part in parts[len(others) :]:
        start, stop = uids.searchsorted([part.first, part.first + part.rows])
        own = found[start:stop].drop_columns("uid")
        tables.append(own.append_column("row", [uids[start:stop] - part.first]))
    return tables
