"""One rank's sample of what it is given, which stays within a fixed size however long the run."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataledger.consumption.streams import HIT, MARGIN, Hits, Stream, below, joined
from dataledger.consumption.windows import EVERYTHING, WINDOW, WatchList, chosen, places_in
from dataledger.text.kernel import Flags, Indexes

_HITS_A_RUN, _LEAST_HITS = 1 << 18, 1 << 10
_SIGNED_BATCHES = 4
_FIRST_KEPT, _LAST_KEPT = 4, 2
_CHUNK = 1 << 16
"""So many ids are hashed at once, which keeps the work within the processor's cache."""


class Batch(NamedTuple):
    """Rows of ids, and which of them are tokens and not padding. With no `mask`, all are."""

    ids: NDArray[np.integer]
    mask: Flags | None = None


class _Series:
    """Pairs of growing numbers. The newest are all kept, and of the older ones fewer and fewer."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.pairs: list[tuple[int, int]] = []

    def add(self, key: int, value: int) -> None:
        if not self.pairs or key > self.pairs[-1][0]:
            self.pairs.append((key, value))
        if len(self.pairs) > 2 * self._capacity:
            older = np.array(self.pairs[: -self._capacity])
            even = np.linspace(older[0, 0], older[-1, 0], self._capacity // 2)
            kept = np.unique(np.append(older[:, 0].searchsorted(even), 1))
            self.pairs[: len(older)] = [self.pairs[place] for place in kept]

    def stored(self) -> bytes:
        return np.array(self.pairs, "<i8").tobytes()


def _merged(hits: Hits) -> Hits:
    """Of a window that was seen often, the sightings between its first and last few become one."""
    ordered, most = np.sort(hits["hash"]), _FIRST_KEPT + _LAST_KEPT + 1
    if not len(often := ordered[most:][ordered[most:] == ordered[:-most]]):
        return hits
    is_often = places_in(often, hits["hash"]) >= 0
    rare, hits = hits.compress(~is_often), hits.compress(is_often)
    hits = hits.take(np.argsort(hits["hash"], kind="stable"))
    _, firsts, sizes = np.unique(hits["hash"], return_index=True, return_counts=True)
    ordinals = np.arange(len(hits)) - np.repeat(firsts, sizes)
    is_middle = (ordinals >= _FIRST_KEPT) & (ordinals < np.repeat(sizes, sizes) - _LAST_KEPT)
    middle = np.flatnonzero(is_middle)
    kinds = np.repeat(firsts, sizes)[middle] * 3 + hits["margin"][middle]
    _, leaders, owners = np.unique(kinds, return_index=True, return_inverse=True)
    totals = np.bincount(owners, hits["count"][middle])
    hits["count"][middle[leaders]] = np.minimum(totals, 2**32 - 1)
    is_middle[middle[leaders]] = False
    return joined([rare, hits.compress(~is_middle)])


def capacity(rank: int) -> int:
    """Rank r has room for 1/(r + 1) of a run's sample, so that no rank need know their number."""
    return max(_HITS_A_RUN // (rank + 1), _LEAST_HITS)


class Sampler:
    """It fills a `stream`. The rank's `earlier` attempts share its room."""

    def __init__(self, stream: Stream, earlier: list[Stream]) -> None:
        self._stream, self._earlier = stream, earlier
        self._capacity = capacity(stream.rank)
        self._hits: list[Hits] = [np.empty(0, HIT)]
        self._unthinned = 0
        self._room = np.empty((2, _CHUNK + WINDOW), np.uint32)
        self._progress, self._marks = (_Series(min(self._capacity // 16, 4096)) for _ in range(2))
        self._progress.add(0, 0)
        self._watched: WatchList | None = None
        stream.bound = min([stream.bound, *(each.bound for each in earlier)])

    @property
    def has_list(self) -> bool:
        return self._watched is not None

    def watch(self, name: str, watched: WatchList) -> None:
        hits = joined(self._hits)
        hits["is_listed"] = watched.holds(hits["hash"])
        self._hits, self._watched = [hits], watched
        self._stream.listed = name
        self._stream.listed_bound = self._stream.bound if self._stream.batches else EVERYTHING

    def mark(self, step: int) -> None:
        """Note that the batches so far make up so many steps."""
        self._marks.add(step, self._stream.batches)

    def _sample(self, ids: NDArray[np.integer], starts: Indexes, ends: Indexes, at: int) -> None:
        """Sample the windows from place `at` of the flat `ids`, whose rows have those bounds."""
        own = chosen(
            ids[at : at + _CHUNK + WINDOW - 1], self._stream.bound, self._watched, self._room
        )
        if not len(places := own.places + at):
            return
        rows = starts.searchsorted(places, "right") - 1
        room = np.where(rows < 0, -1, ends[rows] - (places + WINDOW))
        hits = np.empty(len(places), HIT)
        hits["hash"], hits["is_listed"] = own.hashes, own.is_listed
        hits["batch"], hits["count"] = self._stream.batches, 1
        hits["least"], hits["most"] = own.ids.min(0), own.ids.max(0)
        hits["margin"] = np.minimum(room // MARGIN, 2)
        is_padding = hits["least"] == hits["most"]  # One id, over and over.
        self._hits.append(hits.compress((room >= 0) & ~is_padding))
        self._unthinned += len(places)
        if self._unthinned > self._capacity:
            self._thin()

    def _thin(self) -> None:
        stream, hits = self._stream, _merged(joined(self._hits))
        every = [hits, *(each.hits for each in self._earlier)]
        hashes = np.concatenate([each["hash"][~each["is_listed"]] for each in every])
        if len(hashes) > self._capacity:
            stream.bound = int(np.partition(hashes, self._capacity)[self._capacity])
            self._earlier = [each.thinned(stream.bound) for each in self._earlier]
        self._hits, self._unthinned = [below(hits, stream.bound)], 0

    def add(self, batch: Batch) -> None:
        stream, (rows, width), ids = self._stream, batch.ids.shape, batch.ids.reshape(-1)
        starts = np.arange(rows) * width
        ends, tokens = starts + width, ids.size
        if batch.mask is not None and (tokens := int(np.count_nonzero(batch.mask))) < ids.size:
            ends = np.where(batch.mask.any(1), ends - batch.mask[:, ::-1].argmax(1), starts)
            starts = starts + batch.mask.argmax(1)
            stream.is_padded = True
        for at in range(0, ids.size - WINDOW + 1, _CHUNK):
            self._sample(ids, starts, ends, at)
        if stream.batches < _SIGNED_BATCHES:
            stream.signature = xxh3_64_intdigest(ids.astype("<i8").tobytes(), stream.signature)
        stream.batches += 1
        stream.tokens += tokens
        stream.rows += rows
        stream.most_rows = max(stream.most_rows, rows)
        stream.widest = max(stream.widest, width)
        self._progress.add(stream.batches, stream.tokens)

    def streams(self) -> list[Stream]:
        """The rank's attempts as they now stand."""
        self._hits = [joined(self._hits)]
        stored = {"progress": self._progress.stored(), "marks": self._marks.stored()}
        own = msgspec.structs.replace(self._stream, sample=self._hits[0].tobytes(), **stored)
        return [*self._earlier, own]
