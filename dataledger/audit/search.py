"""One parallel pass over a split's shards, for all the evaluation sets at once."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from dataledger.audit.probes import Needles
from dataledger.engine.executor import Executor, Shared
from dataledger.model.manifest import Shard
from dataledger.store.shards import ShardFiles
from dataledger.text.batch import Texts
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.overlap import LEAKED_COVERAGE, LEAST_MATCHED_WORDS, overlaps
from dataledger.text.words import Runs, placed_words, words

EXCERPT_BYTES = 2000
ANSWER_GAP = 40
"""The most words between a question and its answer: room for a label, or for a few choices."""
_TASK_BYTES = 24 << 20
Reader = Callable[[], Iterable[pa.Table]]
"""Gives one task's documents: doc_id, source_id and text, and the `shard` and `row` of each."""


class Corpus(NamedTuple):
    """Some documents, and about how many bytes of text they have."""

    readers: Sequence[Reader]
    text_bytes: int


class _Find(NamedTuple):
    """A probe in the document at `row` of a batch. `answer_leaked` is None with no answer."""

    probe: int
    coverage: float
    matched_words: int
    answer_leaked: bool | None
    row: int
    evidence: str


_FINDS = pa.schema(
    {
        "probe": pa.int64(),
        "coverage": pa.float64(),
        "matched_words": pa.int64(),
        "answer_leaked": pa.bool_(),
        "row": pa.int64(),
        "evidence": pa.string(),
        "doc_id": pa.string(),
        "source_id": pa.string(),
        "shard": pa.string(),
    }
)


def _occurrences(text: Hashes, wanted: Hashes) -> Indexes:
    if len(text) < len(wanted):
        return np.empty(0, np.int64)
    return np.flatnonzero((sliding_window_view(text, len(wanted)) == wanted).all(1))


def _answer_end(text: Hashes, start: int, answers: list[Hashes]) -> int | None:
    """Where an answer ends that follows word `start`. A long one may be slightly changed."""
    for answer in answers:
        after = text[start : start + ANSWER_GAP + len(answer)]
        if len(places := _occurrences(after, answer)):
            return start + int(places[0]) + len(answer)
        if len(answer) >= LEAST_MATCHED_WORDS:
            pairs = np.isin(answer[:-1] * np.uint64(3) + answer[1:], after[:-1] * 3 + after[1:])
            if pairs.mean() >= LEAKED_COVERAGE:
                return start + len(after)
    return None


def _finds(needles: Needles, texts: Texts, hashed: Runs) -> Iterator[_Find]:
    found = overlaps(needles.index, hashed)
    rows, places = np.unique(found[:, 0], return_inverse=True)
    placed = placed_words(texts.take(rows))
    for place, (row, probe, matched, counted, start, stop) in zip(
        places, found.tolist(), strict=True
    ):
        own, answers = hashed[row], needles.answers_to(probe)
        end = _answer_end(own, stop, answers)
        if needles.needs_answer[probe] and matched < len(own):
            starts = _occurrences(own, own[start:stop]).tolist()
            ends = ((at, _answer_end(own, at + matched, answers)) for at in starts)
            start, end = next(((at, end) for at, end in ends if end), (start, None))
            if not end:
                continue
            stop = end
        spans = placed.spans[placed.firsts[place] :]
        text = placed.texts.data[placed.texts.offsets[place] :]
        excerpt = text[spans[start, 0] : spans[stop - 1, 1]][:EXCERPT_BYTES].tobytes()
        answer_leaked = bool(end) if answers else None
        evidence = excerpt.decode(errors="ignore")
        yield _Find(probe, matched / counted, matched, answer_leaked, row, evidence)


def shard_readers(shard_files: ShardFiles, shards: Sequence[Shard]) -> list[Reader]:
    """A large shard is read by several tasks, unless each would have to parse the user's files."""
    readers: list[Reader] = []
    for shard in shards:
        pieces = 1 if shard.files else math.ceil(shard.text_bytes / _TASK_BYTES)
        readers += [
            partial(_read, shard_files, shard, slice(i, None, pieces)) for i in range(pieces)
        ]
    return readers


def corpus_of(shard_files: ShardFiles, shards: Sequence[Shard]) -> Corpus:
    return Corpus(shard_readers(shard_files, shards), sum(shard.text_bytes for shard in shards))


def _read(shard_files: ShardFiles, shard: Shard, groups: slice) -> Iterator[pa.Table]:
    for first, table in shard_files.read(shard, ["doc_id", "source_id", "text"], groups=groups):
        placed = table.append_column("shard", pa.repeat(shard.key, len(table)))
        yield placed.append_column("row", [np.arange(len(table)) + first])


def finds_in(documents: Iterable[pa.Table], indexes: Sequence[Needles]) -> list[pa.Table]:
    """The finds of each index."""
    tables = [[_FINDS.empty_table()] for _ in indexes]
    for table in documents:
        hashed = words(texts := Texts.of_arrow(table["text"]))
        for needles, own in zip(indexes, tables, strict=True):
            if finds := list(_finds(needles, texts, hashed)):
                columns = dict(zip(_Find._fields, map(list, zip(*finds, strict=True)), strict=True))
                where = table.drop_columns("text").take(columns["row"])
                placed = dict(zip(where.schema.names, where.columns, strict=True))
                own.append(pa.table({**columns, **placed}, schema=_FINDS))
    return list(map(pa.concat_tables, tables))


def _search(read: Reader, indexes: Shared[Sequence[Needles]]) -> list[pa.Table]:
    return finds_in(read(), indexes.get())


def search(
    executor: Executor, readers: Sequence[Reader], indexes: Sequence[Needles]
) -> list[pa.Table]:
    """For each index, every document and probe with a coverage of at least `partial`."""
    shared = executor.share(indexes)
    found = executor.map("search shards", [partial(_search, read, shared) for read in readers])
    return list(map(pa.concat_tables, zip(finds_in((), indexes), *found, strict=True)))
