"""Find the places in a corpus that hold most of a query's rare words, in any order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Flags, Floats, Hashes, Indexes, kernel
from dataledger.text.words import Runs

BUCKET_BITS = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_RARE, _LEAST_TRIGGERS = 2e-4, 3


class Queries(NamedTuple):
    """Words go by their buckets. Query q has the distinct `terms[starts[q]:starts[q + 1]]`.

    A place is scored only where one of a query's rare words stands: bucket b sets off the queries
    `triggered[bounds[b]:bounds[b + 1]]`.
    """

    weights: Floats
    """By bucket: the squared rarity of its words."""
    terms: Indexes
    starts: Indexes
    totals: Floats
    reaches: Indexes
    """By query: how many words back its terms count."""
    bounds: Indexes
    triggered: Indexes


def buckets_of(words: Hashes) -> Indexes:
    return (words * _MIXER >> np.uint64(64 - BUCKET_BITS)).view(np.int64)


def queries_of(texts: Runs, counts: Indexes) -> Queries:
    """`counts` are a sample of the corpus by bucket. What most queries say is common too."""
    own = np.bincount(buckets_of(texts.hashes), minlength=len(counts))
    frequencies = (counts + 1) / (counts.sum() + 1e5) + 0.1 * own / (own.sum() + 1e4)
    weights = np.clip(-np.log(frequencies) - 3, 0.5, 9) ** 2
    terms = [np.unique(buckets_of(texts[query])) for query in range(len(texts))]
    ranked = [each[np.argsort(frequencies[each], kind="stable")] for each in terms]
    rare = [each[: max(_LEAST_TRIGGERS, (frequencies[each] < _RARE).sum())] for each in ranked]
    triggers, owners = np.concatenate(rare), np.repeat(np.arange(len(rare)), list(map(len, rare)))
    return Queries(
        weights=weights,
        terms=np.concatenate(terms),
        starts=offsets_of(list(map(len, terms))),
        totals=np.array([weights[each].sum() for each in terms]),
        reaches=texts.lengths * 3 // 2 + 8,
        bounds=offsets_of(np.bincount(triggers, minlength=len(counts))),
        triggered=owners[np.argsort(triggers, kind="stable")],
    )


@kernel
def _worst(scores: Floats) -> int:
    """The place of the least score. NumPy's `min` does not compile without Numba's runtime."""
    worst = 0
    for each in range(len(scores)):
        worst = each if scores[each] < scores[worst] else worst
    return worst


@kernel
def _offer(scores: Floats, places: Indexes, score: float, row: int, word: int, reach: int) -> None:
    """Keep a place among a query's best, in place of a worse one beside it or else of the worst."""
    slot = _worst(scores)
    for each in range(len(scores)):
        if places[each, 0] == row and word - places[each, 1] < reach:
            slot = each
    if score > scores[slot]:
        scores[slot], places[slot, 0], places[slot, 1] = score, row, word


@kernel
def _scan(
    buckets: Indexes,
    queries: Queries,
    starts: Indexes,
    rows: Indexes,
    scores: Floats,
    places: Indexes,
    last_seen: NDArray[np.int32],
    floors: Floats,
) -> None:
    """Do the work of `scan`.

    `last_seen` has each bucket's latest word, and `floors` the score to beat for each query.
    """
    terms, weights, bounds = queries.terms, queries.weights, queries.bounds
    for text in range(len(starts) - 1):
        for at in range(starts[text], starts[text + 1]):
            last_seen[buckets[at]] = at
            for posting in range(bounds[buckets[at]], bounds[buckets[at] + 1]):
                query = queries.triggered[posting]
                held, since = 0.0, max(starts[text], at - queries.reaches[query])
                for term in range(queries.starts[query], queries.starts[query + 1]):
                    held += weights[terms[term]] if last_seen[terms[term]] >= since else 0.0
                score = held / queries.totals[query]
                if score > floors[query]:
                    word = at - starts[text]
                    _offer(
                        scores[query],
                        places[query],
                        score,
                        rows[text],
                        word,
                        queries.reaches[query],
                    )
                    floors[query] = scores[query, _worst(scores[query])]


def scan(
    buckets: Indexes,
    queries: Queries,
    starts: Indexes,
    rows: Indexes,
    scores: Floats,
    places: Indexes,
) -> None:
    """Update each query's best places, as a text's row and a word, and their `scores`.

    A score is the share of the query's weight that stands within its reach before that word.
    """
    last_seen, floors = np.full(len(queries.weights), -1, np.int32), np.zeros(len(scores))
    _scan(buckets, queries, starts, rows, scores, places, last_seen, floors)


@kernel
def _cosines(
    buckets: Indexes,
    queries: Queries,
    query: int,
    starts: Indexes,
    earlier: Indexes,
    is_term: Flags,
    out: Floats,
) -> None:
    """Fill `out` for `cosines`. `earlier` has each word's last forerunner in its bucket, or -1."""
    count = len(out)
    for first in range(count):
        shared, total = 0.0, 1e-9
        for last in range(first, count):
            for at in range(starts[last], starts[last + 1]):
                if earlier[at] < starts[first]:
                    total += queries.weights[buckets[at]]
                    shared += queries.weights[buckets[at]] * is_term[at]
            out[first, last] = shared / np.sqrt(total * queries.totals[query])
            if starts[last + 1] - starts[first] > queries.reaches[query]:
                break


def cosines(buckets: Indexes, queries: Queries, query: int, starts: Indexes) -> Floats:
    """`[i, j]` is the cosine of the query and sentences i to j, as sets of weighted words."""
    terms = queries.terms[queries.starts[query] : queries.starts[query + 1]]
    order, earlier = np.argsort(buckets, kind="stable"), np.full(len(buckets), -1)
    repeats = np.flatnonzero(np.diff(buckets[order]) == 0)
    earlier[order[repeats + 1]] = order[repeats]
    out = np.zeros((len(starts) - 1, len(starts) - 1))
    _cosines(buckets, queries, query, starts, earlier, np.isin(buckets, terms), out)
    return out
