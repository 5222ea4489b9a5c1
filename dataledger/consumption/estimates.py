"""How many tokens a run read of each part and split, and how many of them were distinct.

Among windows that stand once in the data, sightings over distinct windows is the number of passes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dataledger.consumption.attempts import Trained
from dataledger.consumption.reference import SHARED, Group, Known, Reference
from dataledger.consumption.streams import MARGIN, Hits, joined
from dataledger.consumption.windows import WINDOW, distinct_count, places_in
from dataledger.text.kernel import Flags, Indexes

_TO_ONE_TOKEN = np.polynomial.polynomial.polyfit([0, MARGIN, 2 * MARGIN], np.eye(3), 2).T @ (
    (1.0 - WINDOW) ** np.arange(3)
)
"""Weights that carry what holds of windows of 16, 24 and 32 tokens on to single tokens."""
_LEAST_HELD_OUT_WINDOWS = 5
_LEAST_OTHER = 0.02


def passes_of(hits: Hits) -> float:
    """How often the sighted tokens were read, on average.

    A window that one pass cuts at the end of a row seems new in the next, and a longer window more
    often. So sightings and distinct windows are counted for three lengths, and each count is
    extended to one token. Their ratio is not, since it bends too much where rows are short.
    """
    longer = [hits["margin"] >= margin for margin in range(3)]
    totals = np.array([hits["count"][each].sum() for each in longer])
    distinct = np.array([distinct_count(hits["hash"][each]) for each in longer])
    of_windows = totals[0] / distinct[0]
    if totals[2] < max(totals[0] / 8, 200):
        return float(of_windows)
    of_tokens = totals @ _TO_ONE_TOKEN / max(distinct @ _TO_ONE_TOKEN, distinct[0])
    return float(np.clip(of_tokens, 1, 2 * of_windows))


@dataclass(frozen=True)
class Sightings:
    """Hits in the order of their `times`, each with the number of its attempt and of its stream."""

    hits: Hits
    times: Indexes
    attempts: Indexes
    streams: Indexes

    @classmethod
    def of(cls, trained: Trained) -> "Sightings":
        own = [
            (number, attempt.hits_of(stream))
            for number, attempt in enumerate(trained.attempts)
            for stream in attempt.streams
        ]
        hits, sizes = joined(each for _, each in own), [len(each) for _, each in own]
        attempts = np.repeat([number for number, _ in own], sizes)
        times, streams = trained.starts[attempts] + hits["batch"], np.repeat(range(len(own)), sizes)
        return cls(hits, times, attempts, streams).only(np.argsort(times, kind="stable"))

    def only(self, which: Flags | Indexes) -> "Sightings":
        places = np.flatnonzero(which) if which.dtype == bool else which
        return Sightings(*(each.take(places) for each in vars(self).values()))


@dataclass(frozen=True)
class Read:
    """What a run read of one group: its `sightings` of the sampled `windows` that stand once."""

    group: Group
    tokens: float
    sightings: Sightings
    windows: Known

    @cached_property
    def passes(self) -> float:
        return passes_of(self.sightings.hits)

    @property
    def unique_tokens(self) -> float:
        """A duplicate in the files is a repeat if the document that it copies was read too."""
        once, group = self.tokens / self.passes, self.group
        return once - group.duplicate_tokens * min(once / group.held_tokens, 1) ** 2

    def readable_share(self, widest: int) -> float:
        """The share of the group that is left if the loader cuts each document at a row's end."""
        is_beyond = self.windows["offset"].astype(np.int64) + WINDOW > widest
        seen = places_in(self.windows["hash"], self.sightings.hits["hash"])
        is_cut = is_beyond[seen].mean() < 0.01 * is_beyond.mean()
        return float(1 - is_beyond.mean()) if is_cut else 1.0


@dataclass(frozen=True)
class Estimate:
    """`reads` has the groups that were met, and `other_tokens` what was of none of them."""

    reads: list[Read]
    other_tokens: float
    other_unique_tokens: float

    @property
    def unique_tokens(self) -> float:
        return self.other_unique_tokens + sum(each.unique_tokens for each in self.reads)


def _other(trained: Trained, hits: Hits, reference: Reference) -> tuple[float, float]:
    """The share of what was read that the data lacks, if that is beyond chance; and its passes.

    A window across two documents is in neither. A special token shows it; where documents are
    packed with none, as many are allowed for as their lengths give.
    """
    bound = min(trained.streams[0].bound, *(group.bound for group in reference.groups))
    hits = hits.compress(hits["hash"] < np.uint64(bound))
    is_special = np.isin(hits["least"], reference.special_ids) | np.isin(
        hits["most"], reference.special_ids
    )
    train = [group for group in reference.groups if group.is_train]
    across = min(WINDOW * max(group.documents / max(group.tokens, 1) for group in train), 0.7)
    is_parted = is_special.any() or any(each.is_padded for each in trained.streams)
    allowed, plain = across * (0.15 if is_parted else 1.25), hits.compress(~is_special)
    hashes, owners = np.unique(plain["hash"], return_inverse=True)
    if not len(hashes):
        return 0, 1
    counts = np.bincount(owners, plain["count"])
    counts = np.minimum(counts, 4 * np.median(counts))  # One stock phrase must not decide.
    is_unknown = places_in(reference.windows["hash"], hashes) < 0
    share = counts[is_unknown].sum() / counts.sum()
    if share < allowed + _LEAST_OTHER + 3 * np.sqrt(share * (1 - share) / len(hashes)):
        return 0, 1
    by_chance = 0 if is_parted else across
    return (share - by_chance) / (1 - by_chance), passes_of(plain.compress(is_unknown[owners]))


def estimate(trained: Trained, reference: Reference, listed: str) -> Estimate | None:
    """None if no sampled window tells anything. `listed` names the reference's watch list."""
    every, streams, known = Sightings.of(trained), trained.streams, reference.windows
    places = places_in(known["hash"], every.hits["hash"])
    groups = np.append(known["group"], SHARED)[places]
    usual = min(each.bound for each in streams)
    watched = min(each.listed_bound if each.listed == listed else 0 for each in streams)
    reads = []
    for number, group in enumerate(reference.groups):
        bound = np.uint64(min(group.bound, max(usual, min(watched, group.listed_bound))))
        own = every.only(groups == number)
        is_whole = own.hits["hash"] < bound
        if not group.is_train and distinct_count(own.hits["hash"]) < _LEAST_HELD_OUT_WINDOWS:
            continue
        if is_whole.sum() >= _LEAST_HELD_OUT_WINDOWS or group.is_train:
            own = own.only(is_whole)
        else:  # They were seen after the list came, so this counts too few.
            bound = np.uint64(group.bound)
        windows = known.compress((known["group"] == number) & (known["hash"] < bound))
        if len(own.hits):
            tokens = own.hits["count"].sum() / len(windows) * group.held_tokens
            reads.append(Read(group, tokens, own, windows))
    share, passes = _other(trained, every.hits, reference)
    if not reads and share < 0.5:
        return None
    other = trained.tokens * (share if reads else 1)
    scale = (trained.tokens - other) / (sum(each.tokens for each in reads) or 1)
    scaled = [Read(r.group, r.tokens * scale, r.sightings, r.windows) for r in reads]
    return Estimate(scaled, other, other / passes)
