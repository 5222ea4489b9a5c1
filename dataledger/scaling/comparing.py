"""One arm against the baseline, in numbers and in words."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dataledger import quantities
from dataledger.model.scaling import ArmComparison, Crossing
from dataledger.quantities import short
from dataledger.scaling.arms import MOST_MULTIPLIER, JointFit
from dataledger.scaling.intervals import interval
from dataledger.scaling.solver import Array

_LEAST_SPAN = 3
"""Budgets that differ by less than this factor say nothing of a trend."""
_LEAST_CHANGE = 0.02


class Arm(NamedTuple):
    """`unique_tokens` is the largest D of its runs."""

    name: str
    runs: int
    unique_tokens: int | None


def _trend(multiplier: float, smallest: Array, largest: Array) -> str | None:
    change = np.log(largest / smallest) * (1 if multiplier >= 1 else -1)
    low, high = interval(change[0], change[1:])
    return "shrinks" if high < -_LEAST_CHANGE else "grows" if low > _LEAST_CHANGE else None


def _crossing(joint: JointFit, multipliers: Array, arm: Arm, baseline: Arm) -> Crossing | None:
    if not (arm.unique_tokens and baseline.unique_tokens):
        return None
    found, *epochs = joint.crossings(multipliers, arm.unique_tokens, baseline.unique_tokens)
    if math.isinf(found[0]):
        return None
    ends = np.quantile(found[1:], [0.05, 0.95], method="nearest")
    low, high = (None if math.isinf(end) else float(end) for end in ends)
    return Crossing(float(found[0]), low, high, *epochs)


def _times(value: float) -> str:
    if value >= 0.99 * MOST_MULTIPLIER:
        return f"over {MOST_MULTIPLIER:,}"
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def _on_compute(found: ArmComparison) -> str:
    values = (found.multiplier, found.multiplier_low, found.multiplier_high)
    if found.verdict == "undecided":
        middle, low, high = map(_times, values)
        return (
            f"These runs cannot tell {found.arm} from {found.baseline}: its multiplier is {middle}"
            f" ({low} to {high}). More seeds would narrow that."
        )
    is_better = found.verdict == "better"
    middle, high, low = (_times(1 / value) for value in values)
    if is_better:
        middle, low, high = map(_times, values)
    return (
        f"{found.arm} reaches {found.baseline}'s loss with {middle} ({low} to {high}) times"
        f" {'less' if is_better else 'more'} compute, near {quantities.flops(found.flops)} FLOPs."
    )


def _on_scale(found: ArmComparison) -> str:
    if not found.trend:
        return ""
    (least, first), (most, last) = found.by_scale
    gap = "advantage" if found.multiplier >= 1 else "disadvantage"
    return (
        f"The {gap} {found.trend} with scale: the multiplier goes from {first:.3g} at"
        f" {quantities.flops(least)}"
        f" FLOPs to {last:.3g} at {quantities.flops(most)}."
    )


def _on_data(found: ArmComparison) -> str:
    if not (found.unique_tokens and found.baseline_unique_tokens):
        return "D is not known of both, so repeats are not considered."
    sizes = f"Its D is {short(found.unique_tokens)}, against {short(found.baseline_unique_tokens)}"
    if found.verdict == "undecided":
        return f"{sizes}."
    if not (crossing := found.crossing):
        return f"{sizes}, so repeats are not expected to change the order."
    ends = (
        f"{quantities.flops(end)}" if end else "never"
        for end in (crossing.flops_low, crossing.flops_high)
    )
    leader = found.baseline if found.multiplier > 1 else found.arm
    return (
        f"{sizes}: past {quantities.flops(crossing.flops)} FLOPs ({' to '.join(ends)}), at"
        f" {short(crossing.epochs)} epochs against {short(crossing.baseline_epochs)}, {leader} is"
        " expected to win, if repeats lose their worth as in Muennighoff et al. 2023."
    )


def compared(joint: JointFit, number: int, arm: Arm, baseline: Arm) -> ArmComparison:
    least, most = joint.flops
    flops = math.sqrt(least * most)
    multipliers = joint.multipliers(number, flops)
    multiplier, ends = (
        float(multipliers[0]),
        [joint.multipliers(number, end) for end in joint.flops],
    )
    low, high = interval(multiplier, multipliers[1:])
    found = ArmComparison(
        arm=arm.name,
        baseline=baseline.name,
        multiplier=multiplier,
        multiplier_low=low,
        multiplier_high=high,
        verdict="better" if low > 1 else "worse" if high < 1 else "undecided",
        flops=flops,
        trend=_trend(multiplier, *ends) if most >= _LEAST_SPAN * least else None,
        by_scale=[[float(at), float(own[0])] for at, own in zip(joint.flops, ends, strict=True)],
        runs=arm.runs,
        unique_tokens=arm.unique_tokens,
        baseline_unique_tokens=baseline.unique_tokens,
        crossing=_crossing(joint, multipliers, arm, baseline),
    )
    sentences = (_on_compute(found), _on_scale(found), _on_data(found))
    return replace(found, statement=" ".join(filter(None, sentences)))
