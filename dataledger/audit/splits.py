"""A dataset's documents as an evaluation set: whole if they are few, and otherwise in slices."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.audit.search import Corpus, Reader, corpus_of
from dataledger.audit.sets import FIELDS, EvalSet, Slice, Sliced, from_documents, in_order
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.execution import Execution
from dataledger.model.manifest import Ref, Shard
from dataledger.storage.folder import Folder
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles, id_hashes

_STAGE = "slice held-out splits"
_BYTES_A_BYTE = 64
"""What a byte of text takes while it is indexed."""
_DRIVER_TASKS = 5
"""While it builds an index, the driver may hold this many times what the tasks do together."""


def _by_id(read: Reader, ranges: int) -> Iterator[pa.Table]:
    for table in filter(len, read()):
        rows = table.select(["doc_id", "source_id", "text"])
        yield rows.append_column(PARTITION, [range_of(id_hashes(rows["doc_id"]), ranges)])


def _sort(partition: Partition, made: Slice) -> None:
    made.folder.write_table(made.file, in_order([partition.table()]).combine_chunks())


def _sha256(slices: Sequence[Slice]) -> str:
    """What `texts_sha256` gives, as a stream."""
    items = sum(each.items for each in slices)
    digest = hashlib.sha256(b"[%d,[" % items)
    for each in slices:
        owners = ",".join(map(str, range(each.first, each.first + each.items)))
        digest.update(b"," * bool(each.first) + owners.encode())
    digest.update(b"],[")
    for each in slices:
        sizes = ",".join(map(str, pc.binary_length(each.documents()["text"]).to_pylist()))
        digest.update(b"," * bool(each.first) + sizes.encode())
    digest.update(b"]]")
    for each in slices:
        digest.update(b"".join(each.documents()["text"].cast(pa.large_binary()).to_pylist()))
    return digest.hexdigest()


def is_large(execution: Execution, text_bytes: int) -> bool:
    return text_bytes * _BYTES_A_BYTE > _DRIVER_TASKS * execution.task_memory * execution.processes


def from_corpus(
    executor: Executor, scratch: Folder, corpus: Corpus, name: str, ref: Ref
) -> EvalSet | None:
    """None if it has no document."""
    if not is_large(executor.execution, corpus.text_bytes):
        tables = [table for read in corpus.readers for table in read() if len(table)]
        return from_documents(in_order(tables), name, ref) if tables else None
    ranges = executor.partitions(corpus.text_bytes * _BYTES_A_BYTE)
    reading = [partial(_by_id, read, ranges) for read in corpus.readers]
    tasks, items = [], 0
    for each in executor.shuffle(_STAGE, reading, scratch, ranges):
        tasks.append((each, Slice(each.folder, each.number, items, each.rows)))
        items += each.rows
    if not tasks:
        return None
    executor.map(_STAGE, [partial(_sort, partition, made) for partition, made in tasks])
    slices = [made for _, made in tasks]
    sliced = Sliced(
        slices, ranges, corpus.text_bytes, *executor.map(_STAGE, [partial(_sha256, slices)])
    )
    return EvalSet(name, items, FIELDS.empty_table(), str(ref), ref, sliced=sliced)


@dataclass(frozen=True)
class Splits:
    """Reads a ledger's splits. Their slices last as long as `scratch`."""

    store: Store
    executor: Executor
    scratch: Folder

    def _of(self, shards: Sequence[Shard], name: str, ref: Ref) -> EvalSet | None:
        corpus = corpus_of(ShardFiles.of(self.store), shards)
        return from_corpus(self.executor, self.scratch, corpus, name, ref)

    def whole(self, ref: Ref) -> EvalSet | None:
        """None if it has no document."""
        name = ref.name + (f":{ref.split}" if ref.split else "")
        return self._of(revisions.shards(self.store, ref), name, ref)
