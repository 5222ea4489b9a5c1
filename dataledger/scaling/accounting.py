"""Tokens, epochs and compute. Step s is the s-th update of the weights, counting from 1."""

import bisect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

FLOPS_A_PF_DAY = 8.64e19
MOST_EPOCHS = 100_000
"""Listed for one run; the last then holds all the remaining tokens."""


def flops(params: float, tokens: float) -> float:
    return 6.0 * params * tokens


class Batches:
    """A batch size that may change: each of `changes` holds from its step until the next.

    The run's steps follow step `start`, which is 0 unless it goes on counting from its parent's.
    """

    def __init__(self, first: float, changes: Mapping[int, float], start: int = 0) -> None:
        self._steps, self._tokens, self._sizes = [start], [0], [first]
        for step, size in sorted(changes.items()):
            if 0 < size < 2**53 and size != self._sizes[-1]:
                self._tokens.append(self.tokens_after(max(step - 1, start)))
                self._steps.append(max(step - 1, start))
                self._sizes.append(size)

    @classmethod
    def through(cls, totals: Mapping[int, float], start: int = 0) -> "Batches | None":
        """Those that come to so many tokens by each of some steps."""
        points = [(start, 0.0), *(pair for pair in sorted(totals.items()) if pair[0] > start)]
        sizes = {a + 1: (y - x) / (b - a) for (a, x), (b, y) in itertools.pairwise(points) if y > x}
        return cls(next(iter(sizes.values())), sizes, start) if sizes else None

    def tokens_after(self, steps: int) -> int:
        at = max(bisect.bisect_right(self._steps, steps) - 1, 0)
        return self._tokens[at] + round(max(steps - self._steps[at], 0) * self._sizes[at])

    def corners(self, last: int) -> tuple[list[int], list[int]]:
        """Steps up to `last` or later, and their tokens. Between two, the tokens rise evenly."""
        steps = [*self._steps, max(last, self._steps[-1] + 1)]
        return steps, list(map(self.tokens_after, steps))

    def steps_within(self, tokens: int) -> int:
        """The last step by which no more than `tokens` are processed."""
        at = bisect.bisect_right(self._tokens, tokens) - 1
        return self._steps[at] + int((tokens - self._tokens[at]) // self._sizes[at])


@dataclass(frozen=True)
class Epoch:
    epoch: int
    tokens: int
    complete: bool
    first_step: int | None = None
    last_step: int | None = None


def epochs(processed: int, unique: int, batches: Batches | None) -> Iterator[Epoch]:
    """The passes over the data. A step that straddles two belongs to the later one."""
    count = min(-(-processed // unique), MOST_EPOCHS)
    for number in range(1, count + 1):
        start, end = (number - 1) * unique, processed if number == count else number * unique
        first = batches.steps_within(start) + 1 if batches else None
        last = max(batches.steps_within(end), first) if batches and first else None
        yield Epoch(number, end - start, end - start >= unique, first, last)
