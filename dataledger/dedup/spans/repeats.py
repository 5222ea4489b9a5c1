"""Find every window of words that also stands at an earlier place, in four shuffles.

Minimizers go by hash, and those that occur twice go back to their parts. Only their windows, about
a tenth of all, are then hashed and go by hash. Each but the earliest goes back to its part.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition, partition_of
from dataledger.model.constants import SPLITS
from dataledger.model.manifest import Manifest
from dataledger.staging.parts import Homes, Job, Part
from dataledger.staging.verdicts import kept_documents
from dataledger.text import windows
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.kernel import Flags, Hashes, Indexes
from dataledger.text.words import Runs, words

_RANK = ["rank", "id_high", "id_low", "uid", "start"]
_BYTES_A_MINIMIZER, _BYTES_A_WINDOW, _BYTES_A_WORD = 100, 200, 5
_SPLIT_SHIFT = np.uint64(60)


@dataclass(frozen=True)
class Search:
    """Places go by: pinned parts, the split, `generations` by input, more words, doc_id."""

    job: Job
    window: int
    generations: dict[str, int]


@dataclass(frozen=True)
class Repeats:
    """One document's repeated windows, by their first words in order.

    For each, the document with its earliest place, whether that is in train, and its places in all.
    """

    starts: Indexes
    kept_ids: Hashes
    in_train: Flags
    occurrences: Indexes

    @property
    def keepers(self) -> list[str]:
        digits = self.kept_ids.astype(">u8").tobytes().hex()
        return [digits[at : at + 32] for at in range(0, len(digits), 32)]


def _words(table: pa.Table) -> Runs:
    return words(Texts.of_arrow(table["text"]))


def _minimizers(search: Search, part: Part, partitions: int) -> Iterator[pa.Table]:
    for table in kept_documents(search.job, part, ["text"]):
        keys, runs = windows.minimizers(_words(table), search.window)
        yield pa.table(
            {
                "key": keys,
                "uid": table["uid"].to_numpy()[runs[:, 0]],
                "start": runs[:, 1].astype(np.int32),
                "windows": runs[:, 2].astype(np.int32),
                PARTITION: partition_of(keys, partitions),
            }
        )


def _suspects(partition: Partition, homes: Homes) -> Iterator[pa.Table]:
    rows = partition.table()
    ordered = np.sort(rows["key"].to_numpy())
    repeated = pa.array(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = rows.filter(pc.is_in(rows["key"], repeated)).drop_columns("key")
    yield homes.bound(rows.append_column(WEIGHT, rows["windows"]))


def _ranks(search: Search, part: Part, table: pa.Table, lengths: Indexes) -> Hashes:
    """Three columns that order documents."""
    splits = pc.index_in(table["split"], pa.array(SPLITS)).to_numpy().astype(np.uint64)
    ages = np.array([search.generations.get(i, 0) for i in table["input"].to_pylist()], np.uint64)
    rank = (
        np.uint64(not part.pinned) << np.uint64(62) | splits << _SPLIT_SHIFT | ages << np.uint64(32)
    )
    ids = np.frombuffer(bytes.fromhex("".join(table["doc_id"].to_pylist())), ">u8").reshape(-1, 2)
    return np.column_stack([rank | (2**32 - 1 - lengths).astype(np.uint64), ids.astype(np.uint64)])


def _windows(
    search: Search, part: Part, suspects: Partition, partitions: int
) -> Iterator[pa.Table]:
    runs = suspects.table().sort_by("uid")
    uids, starts, counts = (runs[name].to_numpy().astype(np.int64) for name in runs.schema.names)
    columns = ["doc_id", "text", "split", "input"]
    for table in kept_documents(search.job, part, columns, np.unique(uids)):
        own, found = table["uid"].to_numpy(), _words(table)
        mine = slice(*uids.searchsorted([own[0], own[-1] + 1]))
        texts, sizes = own.searchsorted(uids[mine]), counts[mine]
        keys = windows.window_hashes(
            found.hashes, found.offsets[texts] + starts[mine], sizes, search.window
        )
        owners = np.repeat(texts, sizes)
        within = np.arange(len(keys)) + np.repeat(starts[mine] - offsets_of(sizes)[:-1], sizes)
        ranks = _ranks(search, part, table, found.lengths)
        ranked = [*(column[owners] for column in ranks.T), own[owners], within.astype(np.int32)]
        yield pa.table(
            [keys, *ranked, partition_of(keys, partitions)], names=["key", *_RANK, PARTITION]
        )


def _later(partition: Partition, homes: Homes) -> Iterator[pa.Table]:
    rows = partition.table()
    keys = rows["key"].to_numpy()
    ranks = np.column_stack([rows[name].to_numpy().astype(np.uint64) for name in _RANK])
    earliest, occurrences = windows.earliest(keys, ranks)
    later = np.flatnonzero(earliest != np.arange(len(keys)))
    kept = ranks[earliest[later]]
    found = {
        "uid": rows["uid"].take(later),
        "start": rows["start"].take(later),
        "kept_high": kept[:, 1],
        "kept_low": kept[:, 2],
        "in_train": (kept[:, 0] >> _SPLIT_SHIFT & np.uint64(3)) == 0,
        "occurrences": occurrences[later],
    }
    yield homes.bound(pa.table(found))


def find_repeats(
    executor: Executor, search: Search, parts: Sequence[Part]
) -> list[tuple[Part, Partition]]:
    """The parts that have repeated windows, each with the partition that `by_document` reads."""
    scratch, homes = search.job.scratch, Homes(parts)
    density = 4 / (search.window + 2)
    size = sum(part.text_bytes for part in parts) / _BYTES_A_WORD * density * _BYTES_A_MINIMIZER
    count = executor.partitions(size)
    sampling = [partial(_minimizers, search, part, count) for part in parts]
    sampled = executor.shuffle("sample windows", sampling, scratch, count)
    comparing = [partial(_suspects, each, homes) for each in sampled]
    suspects = executor.shuffle("compare samples", comparing, scratch, len(homes))
    sampled.clear()
    count = executor.partitions(sum(each.weight for each in suspects) * _BYTES_A_WINDOW)
    hashing = [partial(_windows, search, parts[each.number], each, count) for each in suspects]
    hashed = executor.shuffle("hash windows", hashing, scratch, count)
    comparing = [partial(_later, each, homes) for each in hashed]
    later = executor.shuffle("compare windows", comparing, scratch, len(homes))
    hashed.clear()
    return [(parts[each.number], each) for each in later]


def by_document(partition: Partition) -> dict[int, Repeats]:
    """By uid, in order."""
    rows = partition.table().sort_by([("uid", "ascending"), ("start", "ascending")])
    uids, firsts = np.unique(rows["uid"].to_numpy(), return_index=True)
    columns = (
        rows["start"].to_numpy().astype(np.int64),
        np.column_stack([rows["kept_high"].to_numpy(), rows["kept_low"].to_numpy()]),
        rows["in_train"].to_numpy(),
        rows["occurrences"].to_numpy(),
    )
    pieces = (np.split(column, firsts[1:]) for column in columns)
    return dict(
        zip(uids.tolist(), itertools.starmap(Repeats, zip(*pieces, strict=True)), strict=True)
    )


def generations(lineage: list[Manifest]) -> dict[str, int]:
    """Each input's place among the ingests of a lineage."""
    ingests = (manifest for manifest in lineage if manifest.operation != "derive")
    return {each.label: age for age, own in enumerate(ingests) for each in own.own_inputs}
