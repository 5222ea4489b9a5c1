"""An append may remove a document that was the proof of its parent's duplicates.

Those records then go as it does, as `contaminated` or `opt_out`, so that every duplicate names a
kept document.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.model.constants import DUPLICATES, REMOVED
from dataledger.model.manifest import Shard
from dataledger.staging.counting import ShardCounter
from dataledger.staging.write import Written, write_rows
from dataledger.store.shards import REMOVALS, conformed, with_columns

_FATE = ("reason", "detail", "kept_doc_id", "kept_source_id", "similarity")


def _has_lost_its_proof(rows: pa.Table, gone: pa.Table) -> pa.ChunkedArray:
    is_duplicate = pc.is_in(rows["reason"], pa.array(DUPLICATES))
    return pc.and_(is_duplicate, pc.is_in(rows["kept_doc_id"], gone["doc_id"]))


def _restated(counter: ShardCounter, shard: Shard, gone: pa.Table) -> Iterator[pa.Table]:
    for _, rows in counter.read(shard, REMOVALS.names):
        is_lost = _has_lost_its_proof(rows, gone)
        proofs = conformed(gone.take(pc.index_in(rows["kept_doc_id"], gone["doc_id"])), REMOVALS)
        for name in _FATE:
            rows = with_columns(rows, {name: pc.if_else(is_lost, proofs[name], rows[name])})
        yield rows.append_column("split", pa.nulls(len(rows), pa.string()))


def _rewritten(counter: ShardCounter, shard: Shard, gone: pa.Table) -> Written | None:
    proofs = counter.shard_files.read(shard, ["reason", "kept_doc_id"])
    if not any(pc.any(_has_lost_its_proof(rows, gone)).as_py() for _, rows in proofs):
        return None
    return write_rows(counter.shard_files, counter.pin, _restated(counter, shard, gone))


def without_lost_proofs(
    executor: Executor, counter: ShardCounter, inherited: Sequence[Shard], ruled: Written
) -> dict[Shard, Written]:
    """What takes the place of some inherited shards. `ruled` has the documents that left."""
    removals = [shard for shard in ruled.shards if shard.split == REMOVED]
    if not removals:
        return {}
    read = (
        rows
        for shard in removals
        for _, rows in counter.shard_files.read(shard, ["doc_id", "reason", "detail"])
    )
    gone = pa.concat_tables(read).combine_chunks()
    shards = [shard for shard in inherited if shard.split == REMOVED]
    made = executor.map("write shards", [partial(_rewritten, counter, s, gone) for s in shards])
    return {shard: new for shard, new in zip(shards, made, strict=True) if new}
