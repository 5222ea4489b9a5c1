"""One pass over train, for what it covers of the held-out documents.

A Bloom filter of all their keys sifts train. With one slice, the task that sifts also counts. With
more, the sifted keys are joined with the slices' own, and each slice counts those that it has.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, partition_of, range_of
from dataledger.splits.slices import STAGE as INDEXING
from dataledger.splits.slices import Slice, by_key, sieves
from dataledger.storage.folder import Folder
from dataledger.text import overlap
from dataledger.text.batch import Texts
from dataledger.text.held_out.boilerplate import Covered
from dataledger.text.held_out.index import Coverage, matched_lengths, suspect_windows
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.overlap_index import changes, stable_order
from dataledger.text.words import Runs, words

_STAGE = "search train for them"
_SIFTED_BYTES = 3 << 20
"""The words of so much text stay in the processor's cache."""
_KEY_BYTES = 80
"""What a key takes in a task that joins or sorts it."""
_CHUNKS_A_JOIN = 8
"""A join reads train's keys in chunks that are so many times smaller than the slices' own."""
_WINDOW = -1
"""In place of a train document's uid: the key is a window's hash, whichever document has it."""
Reader = Callable[[], Iterable[pa.Table]]
"""Gives one task's train documents: the `uid` and the `text` of each."""


class Found(NamedTuple):
    """What some of train has of a slice. `sharing_a_window` lists documents by their places."""

    slice: int
    best: Covered
    sharing_a_window: Indexes


class _Sifted(NamedTuple):
    uids: Indexes
    keys: Runs
    lengths: Indexes
    windows: Hashes


def _sifted(read: Reader, first: Slice) -> Iterator[_Sifted]:
    for rows in read():
        texts, uids = Texts.of_arrow(rows["text"]), rows["uid"].to_numpy()
        for some in texts.stretches(_SIFTED_BYTES):
            found = words(texts.within(some))
            keys, places = overlap.sifted(found, *sieves(first.folder))
            yield _Sifted(uids[some], keys, matched_lengths(found), suspect_windows(found, places))


def _search_one_slice(read: Reader, own: Slice) -> Found:
    postings, windows = own.kept_index()
    coverage, suspects = Coverage(postings), [np.empty(0, np.uint64)]
    for each in _sifted(read, own):
        coverage.add(each.keys, each.lengths)
        suspects.append(each.windows)
    return Found(0, coverage.best, windows.holders(np.sort(np.concatenate(suspects))))


def _keys_of_slice(number: int, own: Slice, partitions: int) -> Iterator[pa.Table]:
    postings, windows = own.index()
    for keys in (postings.keys, windows.hashes):
        distinct = keys[changes(keys.view(np.int64))]
        rows = pa.table({"key": distinct, "slice": np.full(len(distinct), number)})
        yield from by_key(rows, partitions)


def _keys_of_train(read: Reader, first: Slice, partitions: int) -> Iterator[pa.Table]:
    for each in _sifted(read, first):
        windows = np.unique(each.windows)
        keys, counts = np.append(each.keys.hashes, windows), [*each.keys.lengths, len(windows)]
        uids = np.repeat(np.append(each.uids, _WINDOW), counts)
        lengths = np.repeat(np.append(each.lengths, 0), counts).astype(np.int8)
        columns = {"key": keys, "uid": uids, "length": lengths}
        yield pa.table(columns | {PARTITION: range_of(keys, partitions)})


def _join(of_slices: Partition, of_train: Partition, shares: int) -> Iterator[pa.Table]:
    """Send each of train's keys to the slices that have it: a document's to one of their shares."""
    known = of_slices.table()
    order = np.argsort(known["key"].to_numpy(), kind="stable")  # It merges the slices' sorted runs.
    keys, slices = known["key"].to_numpy()[order], known["slice"].to_numpy()[order]
    run_starts = np.flatnonzero(changes(keys.view(np.int64)))
    keys, run_starts = keys[run_starts], np.append(run_starts, len(keys))
    is_seen = np.zeros(len(slices), bool)
    del known, order
    for rows in of_train.tables(max(of_slices.bytes // _CHUNKS_A_JOIN, 1 << 20)):
        order = stable_order(wanted := rows["key"].to_numpy())
        runs = keys.searchsorted(wanted[order]).clip(max=len(keys) - 1)
        is_known = keys[runs] == wanted[order]
        rows, runs = rows.take(order[is_known]), runs[is_known]
        uids, firsts, ends = rows["uid"].to_numpy(), run_starts[runs], run_starts[runs + 1]
        # A window needs to be sent only once, however many slices and train documents have it.
        windows = np.flatnonzero(uids == _WINDOW)
        repeated = windows[is_seen[firsts[windows]] | ~changes(firsts[windows])]
        is_seen[firsts[windows]], ends[repeated] = True, firsts[repeated]
        sent = np.repeat(np.arange(len(rows)), ends - firsts)
        owners = slices[np.arange(len(sent)) + (ends - np.cumsum(ends - firsts))[sent]]
        bound = owners * shares + partition_of(uids[sent], shares)
        yield rows.take(sent).append_column(PARTITION, [bound])


def _count(number: int, own: Slice, partition: Partition) -> Found:
    (postings, windows), rows = own.index(), partition.table()
    rows = rows.take(np.argsort(rows["uid"].to_numpy()))
    uids, keys = rows["uid"].to_numpy(), rows["key"].to_numpy()
    firsts, coverage = np.flatnonzero(changes(uids) & (uids != _WINDOW)), Coverage(postings)
    lengths = rows["length"].to_numpy()[firsts].astype(np.int64)
    coverage.add(Runs(keys.copy(), np.append(firsts, len(uids))), lengths)
    return Found(number, coverage.best, windows.holders(np.sort(keys[uids == _WINDOW])))


class Search:
    """Searches any documents for those of some slices."""

    def __init__(self, executor: Executor, scratch: Folder, slices: Sequence[Slice]) -> None:
        self._executor, self._scratch, self._slices = executor, scratch, slices
        self._joins = executor.partitions(sum(own.words for own in slices) * 2 * _KEY_BYTES)
        self._keys: dict[int, Partition] = {}
        if len(slices) > 1:
            tasks = [
                partial(_keys_of_slice, number, own, self._joins)
                for number, own in enumerate(slices)
            ]
            keys = executor.shuffle(INDEXING, tasks, scratch, self._joins)
            self._keys = keys.by_number()

    def finds(self, readers: Sequence[Reader]) -> Iterator[Found]:
        """As the tasks end. Each slice's are to be merged by taking the most."""
        executor, scratch, slices = self._executor, self._scratch, self._slices
        if len(slices) == 1:
            with executor.stage(_STAGE, len(readers) or 1):
                tasks = [partial(_search_one_slice, read, slices[0]) for read in readers]
                for done, (_, found) in enumerate(executor.flow(_STAGE, tasks)):
                    executor.report(_STAGE, done + 1, len(readers))
                    yield found
            return
        reading = [partial(_keys_of_train, read, slices[0], self._joins) for read in readers]
        keys = executor.shuffle(_STAGE, reading, scratch, self._joins)
        size = sum(each.rows for each in keys) * _KEY_BYTES / len(slices)
        shares = 1 + int(2 * size / executor.execution.task_memory)
        joins = [
            partial(_join, self._keys[e.number], e, shares) for e in keys if e.number in self._keys
        ]
        hits = executor.shuffle(_STAGE, joins, scratch, len(slices) * shares)
        keys.clear()
        counting = [
            partial(_count, each.number // shares, slices[each.number // shares], each)
            for each in hits
        ]
        with executor.stage(_STAGE):
            yield from (found for _, found in executor.flow(_STAGE, counting))
        hits.clear()
