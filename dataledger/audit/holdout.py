"""--holdout: take another revision's validation and test, and keep what leaks them out of train."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from dataledger.audit import leaks
from dataledger.audit.finding import find
from dataledger.audit.search import Corpus, Reader
from dataledger.audit.sets import EvalSet, Slice
from dataledger.audit.splits import Splits
from dataledger.dedup.cutting import Edit, restaged
from dataledger.engine.executor import Executor, Shared
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.model.constants import CONTAMINATED, HELD_OUT
from dataledger.model.manifest import Ref
from dataledger.staging.parts import Job, Part, placed
from dataledger.storage.folder import Folder
from dataledger.store.root import Store
from dataledger.store.shards import id_hashes
from dataledger.text.kernel import Indexes

DETAIL = "it holds some of the held-out set"
_PLACES = pa.schema({"shard": pa.string(), "row": pa.int64()})
_PLACE = _PLACES.names
_COPIES = "find held-out copies"
_CHUNK_BYTES = 16 << 20


def _copies_of(read: Reader, doc_ids: Shared[pa.Array]) -> pa.Table:
    found = (table.filter(pc.is_in(table["doc_id"], doc_ids.get())) for table in read())
    return pa.concat_tables([_PLACES.empty_table(), *(rows.select(_PLACE) for rows in found)])


def _by_id(read: Reader, ranges: int) -> Iterator[pa.Table]:
    for table in read():
        rows = table.select(["doc_id", *_PLACE])
        yield rows.append_column(PARTITION, [range_of(id_hashes(rows["doc_id"]), ranges)])


def _copies(executor: Executor, scratch: Folder, each: EvalSet, corpus: Corpus) -> list[pa.Table]:
    """The places of the corpus's documents whose text is an item's."""
    if not (sliced := each.sliced):
        texts = each.table["text"].to_pylist()
        doc_ids = executor.share(pa.array([xxh3_128_hexdigest(text.encode()) for text in texts]))
        return executor.map(
            _COPIES, [partial(_copies_of, read, doc_ids) for read in corpus.readers]
        )
    reading = [partial(_by_id, read, sliced.ranges) for read in corpus.readers]
    sent = executor.shuffle(_COPIES, reading, scratch, sliced.ranges).by_number()
    tasks = [
        partial(_copies_in, own, sent[own.number]) for own in sliced.slices if own.number in sent
    ]
    return executor.map(_COPIES, tasks)


def _copies_in(own: Slice, documents: Partition) -> pa.Table:
    doc_ids = own.documents()["doc_id"].combine_chunks()
    return _copies_of(partial(documents.tables, _CHUNK_BYTES), Shared(lambda: doc_ids))


def leaking_rows(
    store: Store, holdout: Ref, executor: Executor, scratch: Folder, corpus: Corpus
) -> dict[str, Indexes]:
    """The rows, by `shard`, that an audit flags, and the copies of items too short to audit.

    An item's best documents hide its others, so the finds are judged until none is flagged.
    """
    splits = Splits(store, executor, scratch)
    sets = [found for split in HELD_OUT if (found := splits.whole(holdout.of(split)))]
    copies = [table for each in sets for table in _copies(executor, scratch, each, corpus)]
    gone = pl.DataFrame(pa.concat_tables([_PLACES.empty_table(), *copies]))
    probes, finds = find(executor, scratch, sets, corpus)
    while len(
        flagged := leaks.judged(probes, finds.join(gone, _PLACE, "anti")).drop_nulls("shard")
    ):
        gone = pl.concat([gone, flagged[_PLACE]])
    return {shard: np.unique(rows) for shard, rows in gone.group_by("shard").agg("row").rows()}


def _staged(job: Job, part: Part) -> Iterator[pa.Table]:
    for table in placed(part, job.scratch.batches(part.rows_file)):
        rows = table.filter(table["reason"].is_null()).select(
            ["doc_id", "source_id", "text", "uid"]
        )
        if len(rows):
            yield rows.rename_columns({"uid": "row"}).append_column(
                "shard", pa.repeat(part.name, len(rows))
            )


def _without(job: Job, part: Part, uids: Indexes) -> Part:
    return restaged(job, part, uids, lambda _: Edit("", DETAIL, CONTAMINATED), CONTAMINATED)


def without_leaks(
    store: Store, holdout: Ref, executor: Executor, job: Job, parts: Sequence[Part]
) -> list[Part]:
    """Staged parts, before deduplication: no duplicate must name a document that then goes."""
    staged = [part for part in parts if not part.pinned]
    readers = [partial(_staged, job, part) for part in staged]
    corpus = Corpus(readers, sum(part.text_bytes for part in staged))
    uids = leaking_rows(store, holdout, executor, job.scratch, corpus)
    tasks = [partial(_without, job, part, uids[part.name]) for part in staged if part.name in uids]
    changed = {part.first: part for part in executor.map("remove leaks", tasks)}
    return [changed.get(part.first, part) for part in parts]
