"""How many steps and tokens a run took. What was measured wins, then what was logged."""

import itertools
import statistics
from dataclasses import dataclass

from dataledger.consumption.summary import Consumption
from dataledger.model.run import Curves, RunFacts
from dataledger.scaling.accounting import Batches


@dataclass(frozen=True)
class Totals:
    """Its steps are those after `start`, up to `last_step`. `declared` is its stated B×S."""

    start: int
    last_step: int | None
    tokens: int | None
    kind: str | None
    batches: Batches | None
    batch_tokens: int | None
    declared: int | None

    @property
    def steps(self) -> int | None:
        return None if self.last_step is None else self.last_step - self.start

    def tokens_after(self, step: int | None) -> int | None:
        """None stands for its last step."""
        if step is None or (self.last_step is not None and step >= self.last_step):
            return self.tokens
        if self.batches:
            return self.batches.tokens_after(step)
        return self.tokens * step // self.last_step if self.tokens and self.last_step else None


def _start(curves: Curves, parent_step: int | None) -> int:
    """A branch may count on from its parent's step. Its first logged step then follows that one."""
    longest = max([{}, *curves.values()], key=len)
    steps = list(itertools.islice(longest, 2))
    is_from_zero = len(steps) == 2 and steps[0] <= steps[1] - steps[0]
    return (
        parent_step if parent_step and steps and steps[0] >= parent_step and not is_from_zero else 0
    )


def _logged(curves: Curves, start: int, inherited: int) -> dict[int, float]:
    """The metric `tokens`, if it is a running total; less the parent's, if it includes those."""
    totals = {step: n for step, n in curves.get("tokens", {}).items() if 0 <= n < 2**63}
    values = list(totals.values())
    if not any(values) or values != sorted(values) or (len(values) > 1 and values[0] == values[-1]):
        return {}
    before = inherited if start and values[0] >= inherited else 0
    return {step: tokens - before for step, tokens in totals.items()}


def totals_of(
    facts: RunFacts,
    curves: Curves,
    measured: Consumption | None,
    parent_step: int | None,
    inherited: int,
) -> Totals:
    """`inherited` are the tokens of its lineage before it."""
    start, changes = _start(curves, parent_step), curves.get("batch_tokens", {})
    ends = [max(own) for own in (*curves.values(), measured and measured.totals) if own]
    last = max(ends, default=None)
    if facts.steps is not None:
        last = facts.steps if facts.steps > start else start + facts.steps
    sizes = {step: round(size) for step, size in changes.items() if 1 <= size < 2**53}
    first = facts.batch_tokens or next(iter(sizes.values()), None)
    stated = Batches(first, sizes, start) if first else None
    declared = stated.tokens_after(last) if stated and last is not None else None
    declared = declared if declared is not None and declared < 2**63 else None
    logged = _logged(curves, start, inherited)
    if measured:
        tokens, kind = measured.tokens, "measured"
        batches = Batches.through(measured.totals, start) or stated
    elif logged and (declared or not facts.tokens):
        batches, kind = Batches.through(logged, start), "logged"
        tokens = batches.tokens_after(last) if batches and last else round(max(logged.values()))
    else:
        batches, kind = stated, "declared"
        tokens = facts.tokens or 0 if declared is None else declared
    batch = stated.tokens_after(start + 1) if stated else None
    if measured and not stated and last and last > start:
        pairs = itertools.pairwise(sorted(measured.totals.items()))
        sizes_seen = [(y - x) / (b - a) for (a, x), (b, y) in pairs]
        batch = round(statistics.median_high(sizes_seen or [tokens / (last - start)]))
    if not tokens and declared is None:
        return Totals(start, last, None, None, batches, batch, None)
    return Totals(start, last, tokens, kind, batches, batch, declared)
