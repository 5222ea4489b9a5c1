"""Gather the held-out documents into slices that each fit a task, and index them."""

import functools
import pickle
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import SHUFFLES, Executor, grouped
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition, range_of
from dataledger.model.constants import HELD_OUT
from dataledger.staging.parts import Job, Part
from dataledger.staging.verdicts import kept_documents, proofs_of
from dataledger.storage.folder import Folder
from dataledger.text import overlap
from dataledger.text.batch import Texts
from dataledger.text.held_out.boilerplate import LEAST_SHARERS, SharedKeys, Sharing
from dataledger.text.held_out.documents import HeldOut, held_out, piece_cuts, text_keys
from dataledger.text.held_out.index import Postings, Windows, postings_of, windows_of
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.overlap_index import changes, empty_sieve
from dataledger.text.words import words

STAGE = "index held-out splits"
_BYTES_A_WORD = 120
"""What a held-out word takes in a task while it is indexed."""
_LEAST_BYTES_A_WORD = 2
_SHARING_BYTES = 64
_SENT_KEYS = 1 << 18
"""A slice's keys enter a shuffle so many at a time, since that copies what it is given."""
_DOCUMENTS = ["uid", "doc_id", "split", "input", "is_proof"]


def _unpickled(folder: Folder, name: str) -> Any:
    """Each array is read straight into its place."""
    with folder.open(name) as file:
        return pickle.load(file)


@dataclass(frozen=True)
class Slice:
    """Some held-out documents, and the scratch files that are made of them."""

    partitions: Sequence[Partition]
    folder: Folder

    @property
    def words(self) -> int:
        return sum(each.weight for each in self.partitions)

    def table(self) -> pa.Table:
        return pa.concat_tables(each.table() for each in self.partitions).sort_by("uid")

    def write(self, name: str, value: object) -> None:
        with self.folder.draft() as path:
            with path.open("wb") as file:
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
            self.folder.place(path, name)

    def held_out(self) -> HeldOut:
        found: HeldOut = _unpickled(self.folder, "documents")
        return found

    def sharing(self) -> Sharing:
        found: Sharing = _unpickled(self.folder, "sharing")
        return found

    def index(self) -> tuple[Postings, Windows]:
        return _index(self.folder)

    def kept_index(self) -> tuple[Postings, Windows]:
        """For a slice that many tasks search. The worker holds it until it needs another."""
        return _last_index(self.folder)


def _index(folder: Folder) -> tuple[Postings, Windows]:
    return _unpickled(folder, "postings"), _unpickled(folder, "windows")


_last_index = functools.lru_cache(maxsize=1)(_index)


class Indexed(NamedTuple):
    """`documents` has a table for each slice, with no text. `split` is a place in HELD_OUT."""

    slices: list[Slice]
    documents: list[pa.Table]
    shared: SharedKeys


def split_sizes(splits: Indexes) -> Indexes:
    return np.bincount(splits, minlength=len(HELD_OUT))


def by_key(rows: pa.Table, partitions: int) -> Iterator[pa.Table]:
    """A slice's rows for a shuffle, each bound for the partition whose range has its `key`."""
    for some in map(pa.table, rows.to_batches(_SENT_KEYS)):
        yield some.append_column(PARTITION, [range_of(some["key"].to_numpy(), partitions)])


def _gather(job: Job, part: Part, partitions: int) -> Iterator[pa.Table]:
    """Documents with the same words meet in one slice, where they count as one."""
    proofs = proofs_of(part)
    for rows in kept_documents(job, part, ["doc_id", "text", "split", "input"], splits=HELD_OUT):
        found = words(texts := Texts.of_arrow(rows["text"]))
        yield pa.table(
            {
                **{name: rows[name] for name in ("uid", "doc_id", "input", "text")},
                "split": pc.index_in(rows["split"], pa.array(HELD_OUT)).cast(pa.int64()),
                "is_proof": np.isin(rows["uid"].to_numpy(), proofs),
                "cuts": pa.array(piece_cuts(texts, found), pa.list_(pa.int64())),
                WEIGHT: found.lengths + 1,
                PARTITION: range_of(text_keys(found), partitions),
            }
        )


class _Described(NamedTuple):
    number: int
    documents: pa.Table


def _prepare(
    number: int, own: Slice, least: int, partitions: int
) -> Iterator[pa.Table | _Described]:
    """Yields the keys that at least so many of the slice's documents share."""
    rows = own.table()
    texts = Texts.of_arrow(rows["text"])
    held = held_out(texts, rows["split"].to_numpy(), rows["cuts"].to_pylist())
    own.write("documents", held)
    is_unchecked = held.short | (np.diff(held.starts) == 0)
    yield _Described(number, rows.select(_DOCUMENTS).append_column("is_unchecked", [is_unchecked]))
    keys, splits, sharers = held.sharings()
    del rows, texts, held
    shared = pa.table({"key": keys, "split": splits, "sharers": sharers}).filter(sharers >= least)
    yield from by_key(shared, partitions)


def _shared_in(partition: Partition) -> pa.Table:
    """Sum each key's sharers over the slices, and give the keys that have LEAST_SHARERS, sorted.

    A key has its split's number added, so the rows of one key are of one split.
    """
    rows = partition.table()
    rows = rows.take(np.argsort(rows["key"].to_numpy(), kind="stable"))
    firsts = np.flatnonzero(changes(rows["key"].to_numpy().view(np.int64)))
    sharers = np.add.reduceat(rows["sharers"].to_numpy(), firsts)
    is_shared = sharers >= LEAST_SHARERS
    return (
        rows.select(["key", "split"])
        .take(firsts[is_shared])
        .append_column("sharers", [sharers[is_shared]])
    )


def _build_postings(own: Slice, shared: SharedKeys, sizes: Indexes) -> None:
    held = own.held_out()
    own.write("sharing", sharing := Sharing.of(held, shared))
    own.write("postings", postings_of(held, sharing, shared, shared.common(sizes)))


def _build_windows(own: Slice, shared: SharedKeys, sizes: Indexes) -> None:
    held = own.held_out()
    own.write("windows", windows_of(held, Sharing.of(held, shared), shared.ubiquitous(sizes)))


def _build_sieves(slices: Sequence[Slice], most_keys: int) -> None:
    """A fuller sieve only lets more keys through to the exact comparison."""
    wide, narrow = empty_sieve(min(sum(own.words for own in slices), most_keys)), empty_sieve(1)
    for own in slices:
        held = own.held_out()
        overlap.fill_sieve(keys := held.plain_keys, wide)
        is_narrow = (np.diff(held.starts) == overlap.LEAST_WORDS) & ~held.short
        overlap.fill_sieve(keys[is_narrow[held.owners]], narrow)
    slices[0].write("sieves", (wide, narrow if narrow.any() else empty_sieve(0)))


@functools.lru_cache(maxsize=1)
def sieves(first: Folder) -> tuple[Hashes, Hashes]:
    """Bloom filters of the keys of all the slices, given the first one's folder."""
    found: tuple[Hashes, Hashes] = _unpickled(first, "sieves")
    return found


def indexed(executor: Executor, job: Job, parts: Sequence[Part]) -> Indexed | None:
    """None if no document is held out."""
    room = executor.execution.task_memory
    most_words = sum(part.text_bytes for part in parts) // _LEAST_BYTES_A_WORD
    count = 1 + most_words * _BYTES_A_WORD // (8 * room)
    reading = [
        partial(_gather, job, p, count) for p in parts if not p.shard or p.shard.split in HELD_OUT
    ]
    gathered = executor.shuffle(STAGE, reading, job.scratch, count)
    groups = grouped(gathered, lambda each: each.weight * _BYTES_A_WORD, room)
    if not (slices := [Slice(own, job.scratch / SHUFFLES / uuid.uuid4().hex) for own in groups]):
        return None
    count = executor.partitions(sum(own.words for own in slices) * _SHARING_BYTES)
    least = LEAST_SHARERS if len(slices) == 1 else 1
    tasks = [partial(_prepare, number, own, least, count) for number, own in enumerate(slices)]
    sharings = executor.shuffle(STAGE, tasks, job.scratch, count)
    found = executor.map(STAGE, [partial(_shared_in, each) for each in sharings.partitions])
    sharings.clear()
    shared = SharedKeys(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64))
    if found:
        shared = SharedKeys(*(column.to_numpy() for column in pa.concat_tables(found).columns))
    documents = [each.documents for each in sorted(sharings.notes, key=lambda each: each.number)]
    sizes = split_sizes(pa.concat_tables(documents)["split"].to_numpy())
    builders = (_build_postings, _build_windows)
    builds = [partial(build, own, shared, sizes) for own in slices for build in builders]
    executor.map(STAGE, [*builds, partial(_build_sieves, slices, room // 8)])
    return Indexed(slices, documents, shared)
