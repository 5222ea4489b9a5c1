"""The few runs of sentences in a corpus that are most like each query, by their words."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from dataledger.audit.search import Reader
from dataledger.engine.executor import Executor, Shared, grouped
from dataledger.text import retrieval
from dataledger.text.batch import Texts
from dataledger.text.kernel import Indexes
from dataledger.text.retrieval import Queries
from dataledger.text.sentences import sentences
from dataledger.text.words import word_spans, words

_SAMPLED_READERS, _SAMPLED_TABLES = 32, 2
_PLACES, _FINALISTS = 12, 2
"""For each query: the places that are looked at closely, and those that go on to the model."""
_LEAST_SCORE, _LEAST_COSINE = 0.15, 0.2
_PLACE = {
    "reader": pl.Int64,
    "query": pl.Int64,
    "row": pl.Int64,
    "word": pl.Int64,
    "score": pl.Float64,
}


class _Run(NamedTuple):
    """`lexical` is the cosine of the best run at its `place`, which need not be this one."""

    query: int
    shard: str
    row: int
    doc_id: str
    source_id: str
    word: int
    lexical: float
    evidence: str


def _texts(table: pa.Table) -> Texts:
    return Texts.of_arrow(table["text"])


def _count(read: Reader) -> Indexes:
    counts = np.zeros(1 << retrieval.BUCKET_BITS, np.int64)
    for table in itertools.islice(read(), _SAMPLED_TABLES):
        counts += np.bincount(
            retrieval.buckets_of(words(_texts(table)).hashes), minlength=len(counts)
        )
    return counts


def _places(number: int, read: Reader, shared: Shared[Queries]) -> pl.DataFrame:
    queries = shared.get()
    scores = np.full((len(queries.totals), _PLACES), _LEAST_SCORE)
    places = np.full((*scores.shape, 2), -1)
    for table in read():
        found, rows = words(_texts(table)), table["row"].to_numpy().copy()
        retrieval.scan(
            retrieval.buckets_of(found.hashes), queries, found.offsets, rows, scores, places
        )
    filled = scores > _LEAST_SCORE
    columns = [
        np.full(filled.sum(), number),
        filled.nonzero()[0],
        *places[filled].T,
        scores[filled],
    ]
    return pl.DataFrame(dict(zip(_PLACE, columns, strict=True)), _PLACE)


def _best_runs(queries: Queries, query: int, context: str) -> tuple[float, set[str]]:
    """The run of sentences that is most like the query, and the best that is about as long."""
    pieces = sentences(context)
    found = words(Texts.of(pieces))
    cosines = retrieval.cosines(retrieval.buckets_of(found.hashes), queries, query, found.offsets)
    is_long = (
        found.offsets[None, 1:] - found.offsets[:-1, None] >= (queries.reaches[query] - 8) * 0.6
    )
    best = (
        np.unravel_index(each.argmax(), each.shape)
        for each in (cosines, cosines * (is_long + 0.01))
    )
    return float(cosines.max()), {"".join(pieces[first : last + 1]).strip() for first, last in best}


def _runs(
    read: Reader, shared: Shared[Queries], wanted: dict[int, list[tuple[int, int]]]
) -> list[_Run]:
    queries, runs = shared.get(), []
    for table in read():
        for document in table.filter(np.isin(table["row"].to_numpy(), list(wanted))).to_pylist():
            text, spans = word_spans(document.pop("text").encode())
            for query, word in wanted[document["row"]]:
                first, last = word - queries.reaches[query] - 8, word + queries.reaches[query]
                start, end = (
                    spans[first, 0] if first > 0 else 0,
                    spans[last, 1] if last < len(spans) else None,
                )
                cosine, found = _best_runs(queries, query, text[start:end].decode())
                if cosine >= _LEAST_COSINE:
                    runs += [
                        _Run(query, **document, word=word, lexical=cosine, evidence=e)
                        for e in sorted(found)
                    ]
    return runs


def candidates(executor: Executor, readers: Sequence[Reader], asked: list[str]) -> pl.DataFrame:
    """The columns of _Run. A query has a few rows at most, however large the corpus is."""
    counts = executor.map(
        "sample words",
        [partial(_count, read) for read in readers[:: 1 + len(readers) // _SAMPLED_READERS]],
    )
    shared = executor.share(retrieval.queries_of(words(Texts.of(asked)), np.sum(counts, axis=0)))
    places = pl.DataFrame(schema=_PLACE)
    for some in grouped(enumerate(readers), lambda _: 1, 16 * executor.workers):
        found = executor.map(
            "find reworded items", [partial(_places, n, read, shared) for n, read in some]
        )
        ranked = pl.concat([places, *found]).sort("score", descending=True, maintain_order=True)
        places = ranked.filter(pl.int_range(pl.len()).over("query") < _PLACES)
    wanted: dict[int, dict[int, list[tuple[int, int]]]] = {}
    for reader, query, row, word, _ in places.rows():
        wanted.setdefault(reader, {}).setdefault(row, []).append((query, word))
    tasks = [
        partial(_runs, readers[number], shared, rows) for number, rows in sorted(wanted.items())
    ]
    runs = [run for some in executor.map("align sentences", tasks) for run in some]
    table = pl.DataFrame(runs, _Run.__annotations__, orient="row")
    table = table.sort(
        "lexical", "doc_id", "word", descending=[True, False, False], maintain_order=True
    )
    return table.filter(pl.struct("doc_id", "word").rle_id().over("query") < _FINALISTS)
