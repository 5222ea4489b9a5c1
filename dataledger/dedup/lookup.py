"""For an append: sign those of the parent's documents that its index proposes, and no others."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dataledger.dedup.candidates import Signed, keys_by_range
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.model.manifest import IndexFile
from dataledger.staging.parts import Homes, Job, Part
from dataledger.staging.signing import sign_stored
from dataledger.store import band_index
from dataledger.store.shards import id_hashes

_STAGE = "search the index"
_BYTES_A_RECORD = 50
_CHUNK_BYTES = 16 << 20


def _proposed(
    job: Job, partition: Partition, files: list[IndexFile], partitions: int
) -> Iterator[pa.Table]:
    """The range of id hashes that each proposal stands for, which lies within one partition."""
    for rows in partition.tables(_CHUNK_BYTES):
        keys = np.sort(rows["key"].to_numpy())
        for file in files:
            if found := list(band_index.look_up(job.shard_files, file, keys)):
                spare = 64 - file.id_bits
                least = np.unique(np.concatenate(found)) << np.uint64(spare)
                most = least + np.uint64(2**spare - 1)
                yield pa.table(
                    {"least": least, "most": most, PARTITION: range_of(least, partitions)}
                )


def _ids(job: Job, part: Part, partitions: int) -> Iterator[pa.Table]:
    stored = pa.Table.from_batches(job.scratch.batches(part.keys_file, ["doc_id"]))
    hashes, uids = id_hashes(stored["doc_id"]), np.arange(part.rows) + part.first
    yield pa.table({"hash": hashes, "uid": uids, PARTITION: range_of(hashes, partitions)})


def _named(proposals: Partition, documents: Partition, homes: Homes) -> Iterator[pa.Table]:
    rows = documents.table().sort_by("hash")
    hashes, steps = rows["hash"].to_numpy(), np.zeros(len(rows) + 1, np.int64)
    for batch in proposals.batches():
        np.add.at(steps, hashes.searchsorted(batch["least"].to_numpy()), 1)
        np.add.at(steps, hashes.searchsorted(batch["most"].to_numpy(), "right"), -1)
    yield homes.bound(rows.select(["uid"]).filter(np.cumsum(steps[:-1]) > 0))


def _sign(job: Job, part: Part, named: Partition) -> None:
    sign_stored(job, part, np.sort(named.table()["uid"].to_numpy()) - part.first)


def proposed(
    executor: Executor,
    job: Job,
    index: Sequence[IndexFile],
    indexed: Sequence[Signed],
    new: Sequence[Signed],
) -> tuple[list[Signed], int]:
    """Those of the `indexed` parts that now have band keys, and for how many rows in all."""
    parts, scratch = [each.part for each in indexed], job.scratch
    partitions = executor.partitions(sum(part.rows for part in parts) * _BYTES_A_RECORD)
    keys, ranges = keys_by_range(executor, _STAGE, job, new)
    firsts, lasts = (range_of(ends, ranges) for ends in band_index.ends_of(index))

    def reaching(number: int) -> list[IndexFile]:
        places = np.flatnonzero((firsts <= number) & (number <= lasts))
        return [index[place] for place in places.tolist()]

    looking = [partial(_proposed, job, each, reaching(each.number), partitions) for each in keys]
    proposals = executor.shuffle(_STAGE, looking, scratch, partitions).by_number()
    keys.clear()
    if not proposals:
        return [], 0
    listing = [partial(_ids, job, part, partitions) for part in parts]
    documents, homes = executor.shuffle(_STAGE, listing, scratch, partitions), Homes(parts)
    joins = [
        partial(_named, proposals[each.number], each, homes)
        for each in documents
        if each.number in proposals
    ]
    named = executor.shuffle(_STAGE, joins, scratch, len(homes))
    executor.map(
        "sign inherited", [partial(_sign, job, parts[each.number], each) for each in named]
    )
    return [indexed[each.number] for each in named], sum(each.rows for each in named)
