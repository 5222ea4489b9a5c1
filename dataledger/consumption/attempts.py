"""Of all that a run's ranks saw in all its attempts, what its final model was trained on.

Ranks never talk to each other here. Their streams are matched by order and by the clock, and
their batches by number, which holds because they take each step together.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dataledger.consumption.streams import Hits, Stream, pairs
from dataledger.text.kernel import Indexes


@dataclass(frozen=True)
class Attempt:
    """The streams that count, each for its first `kept` batches, or for all if that is None.

    `marks` has pairs of a step and the batches by then. `copies` is how many of the streams
    repeat another's batches.
    """

    streams: list[Stream]
    marks: Indexes
    kept: int | None
    copies: int

    @cached_property
    def batches(self) -> int:
        return max(each.batches for each in self.streams) if self.kept is None else self.kept

    @cached_property
    def tokens(self) -> int:
        if self.kept is None:
            return sum(each.tokens for each in self.streams)
        return int(sum(each.tokens_after(self.kept) for each in self.streams))

    def hits_of(self, stream: Stream) -> Hits:
        return stream.hits.compress(stream.hits["batch"] < self.batches)


def _rate(marks: Indexes) -> float | None:
    """The batches that make a step."""
    rates = np.diff(marks[:, 1]) / np.diff(marks[:, 0])
    return float(np.median(rates[rates > 0])) if (rates > 0).any() else None


def _along(x: float, xs: Indexes, ys: Indexes, slope: float) -> float:
    """The y at an x, on the line through some points that goes on past its ends at a `slope`."""
    outside = min(x - xs[0], 0) + max(x - xs[-1], 0)
    return float(np.interp(x, xs, ys) + outside * slope)


def _batches_by(marks: Indexes, step: float, rate: float) -> int:
    return max(round(_along(step, marks[:, 0], marks[:, 1], rate)), 0)


def _by_attempt(streams: Sequence[Stream], starts: Sequence[float]) -> list[list[Stream]]:
    """A rank that missed an attempt is placed by the clock. `streams` are oldest first."""
    by_rank, matched = defaultdict(list), defaultdict[int, dict[int, Stream]](dict)
    for stream in streams:
        by_rank[stream.rank].append(stream)
    for rank, own in by_rank.items():
        for number, stream in enumerate(own):
            by_clock = max(bisect.bisect_right(starts, stream.ended) - 1, 0)
            matched[number if len(own) == len(starts) else by_clock].setdefault(rank, stream)
    found = ([own[rank] for rank in sorted(own)] for _, own in sorted(matched.items()))
    return [own for own in found if any(stream.batches for stream in own)]


def _counted(
    streams: list[Stream], devices: int | None, step_batches: float | None
) -> list[Stream]:
    """Ranks with the same batches count once if they are one of the run's data-parallel `devices`.

    Where those are not stated, the batches that would fill its B tell their number. Where neither
    is, every rank counts. Each set of like ranks keeps a share of that number by its size.
    """
    alike = defaultdict(list)
    for stream in sorted(streams, key=lambda each: -each.batches):
        alike[stream.signature].append(stream)
    wanted = devices or step_batches or len(streams)
    counted = []
    for own in alike.values():
        counted += own[: max(round(wanted * len(own) / len(streams)), 1)]
    return counted


def _unused(streams: list[Stream], marks: Indexes) -> int | None:
    """A loop may draw one batch more than it trains on. If it did, the batches before that."""
    if not streams[0].is_watched or len(marks) < 2 or marks[-1, 0] - marks[-2, 0] > 1:
        return None
    return int(marks[-1, 1]) if streams[0].batches == marks[-1, 1] + 1 else None


@dataclass(frozen=True)
class Trained:
    """The attempts that the final model keeps, and the `rate` of batches a step.

    A *time* is the number of a rank's batch, counted from 0 through all these attempts.
    """

    attempts: list[Attempt]
    rate: float | None

    @cached_property
    def starts(self) -> Indexes:
        return np.cumsum([0, *(each.batches for each in self.attempts)])

    @property
    def streams(self) -> list[Stream]:
        return [stream for each in self.attempts for stream in each.streams]

    @property
    def tokens(self) -> int:
        return sum(each.tokens for each in self.attempts)

    def step_of(self, time: int) -> int | None:
        """The step that took a batch, if the run logs its steps."""
        number = int(self.starts.searchsorted(time, "right")) - 1
        marks, batches = self.attempts[number].marks, time - self.starts[number] + 1
        if not (len(marks) and self.rate):
            return None
        return math.ceil(_along(batches, marks[:, 1], marks[:, 0], 1 / self.rate) - 1e-9)

    def moment(self, time: int) -> str:
        step = self.step_of(time)
        return f"batch {time + 1:,}" if step is None else f"step {step:,}"

    def totals(self) -> Iterator[tuple[int, int]]:
        """Some steps, each with the tokens by then."""
        before = 0
        for each in self.attempts:
            marks = each.marks[each.marks[:, 1] <= each.batches]
            tokens = sum((own.tokens_after(marks[:, 1]) for own in each.streams), np.int64(before))
            yield from zip(marks[:, 0].tolist(), np.atleast_1d(tokens).tolist(), strict=False)
            before += each.tokens


def trained(
    streams: Sequence[Stream],
    starts: Sequence[float],
    devices: int | None,
    batch_tokens: int | None,
    *,
    is_finished: bool,
) -> Trained | None:
    """`starts` are the attempts' times. One rolls back whatever came after the step it began at."""
    groups = _by_attempt(streams, starts)
    marked = [pairs(next((each.marks for each in own if each.marks), b"")) for own in groups]
    usual = next(filter(None, map(_rate, marked)), None)
    attempts: list[Attempt] = []
    resumed_at = math.inf
    for own, marks in zip(reversed(groups), reversed(marked), strict=True):
        rate = _rate(marks) or usual
        kept = _unused(own, marks) if is_finished and not attempts else None
        if len(marks) and rate:
            kept = _batches_by(marks, resumed_at, rate) if resumed_at < math.inf else kept
            resumed_at = min(resumed_at, round(marks[0, 0] - marks[0, 1] / rate))
        elif resumed_at < math.inf:  # It logged no step, so nothing was resumed from it.
            continue
        own = [each for each in own if each.batches]
        a_step = own[0].most_rows * own[0].widest * (rate or 0)
        counted = _counted(own, devices, batch_tokens / a_step if batch_tokens and a_step else None)
        if kept != 0:
            copies = len(counted) - len({each.signature for each in counted})
            attempts.insert(0, Attempt(counted, marks, kept, copies))
    return Trained(attempts, usual) if attempts else None
