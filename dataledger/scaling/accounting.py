"""Tokens, epochs and compute. Step s is the s-th update of the weights, counting from 1."""

import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

FLOPS_A_PF_DAY = 8.64e19
MOST_EPOCHS = 100_000
"""Listed for one run; the last then holds all the remaining tokens."""


def flops(params: float, tokens: float) -> float:
    return 6.0 * params * tokens


class Batches:
    """A batch size that may change: each of `changes` holds from its step until the next."""

    def __init__(self, first: int, changes: Mapping[int, float]) -> None:
        self._steps, self._tokens, self._sizes = [0], [0], [first]
        for step, size in sorted(changes.items()):
            if 1 <= size < 2**53 and round(size) != self._sizes[-1]:
                self._tokens.append(self.tokens_after(max(step - 1, 0)))
                self._steps.append(max(step - 1, 0))
                self._sizes.append(round(size))

    def tokens_after(self, steps: int) -> int:
        at = bisect.bisect_right(self._steps, steps) - 1
        return self._tokens[at] + (steps - self._steps[at]) * self._sizes[at]

    def steps_within(self, tokens: int) -> int:
        """The most steps that process no more than `tokens`."""
        at = bisect.bisect_right(self._tokens, tokens) - 1
        return self._steps[at] + (tokens - self._tokens[at]) // self._sizes[at]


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
