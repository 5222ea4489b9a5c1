"""A small scaling study: four sizes by three horizons, within a budget and within the data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataledger.errors import LedgerError, option
from dataledger.model.scaling import Law, Shape
from dataledger.model.values import Row
from dataledger.scaling import accounting, mixture_law, tuning
from dataledger.scaling.shapes import WIDTHS, Family, gpt2_params, size_of

__all__ = ["Design", "gpt2_params", "grid", "mixtures", "schedule"]

HORIZONS = (5, 20, 80)
"""Tokens a parameter: around the compute-optimal ratio, and far enough apart to tell D from N."""
_USUAL_HORIZON, _MIXED_PARAMS = 20, 2e7
"""Mixtures rank alike at any size, so without a budget their runs are no larger than this."""
_SIZES, _SIZE_STEP = 4, 2.3
_TOO_LITTLE = (
    "There is too little data or compute for a study. Give more of either, a shorter"
    f" {option('--context-length')}, or a tokenizer with a smaller vocabulary, such as bytes."
)


@dataclass(frozen=True)
class Design:
    unique_tokens: int
    family: Family
    flops: float | None
    seeds: int


class Grid(NamedTuple):
    """`share` is how much of HORIZONS the runs get: under 1 if even the smallest do not fit."""

    rows: list[Row]
    share: float
    tuned_by: str | None


def _ladders(design: Design) -> list[list[Shape]]:
    """Each set of sizes, smallest first."""
    shapes, ladders = [design.family.shape(width) for width in WIDTHS], []
    for top in shapes:
        ladder = [top]
        for shape in reversed(shapes):
            if len(ladder) < _SIZES and shape.params * _SIZE_STEP <= ladder[0].params:
                ladder.insert(0, shape)
        ladders += [ladder] * (len(ladder) == _SIZES)
    return ladders


def _room(ladder: list[Shape], design: Design) -> float:
    """How many times over the horizons fit in the data and the budget."""
    cost = sum(accounting.flops(s.params, s.params * h) for s in ladder for h in HORIZONS)
    data = design.unique_tokens / (ladder[-1].params * HORIZONS[-1])
    return min(data, (design.flops or math.inf) / (cost * design.seeds))


def schedule(tokens: float, width: int, context_length: int) -> Row:
    """The rules of thumb's settings for one more run, such as a held-out one."""
    family = Family(0, context_length)
    return vars(family.schedule(family.shape(width), tokens, tuning.Advice([])))


def grid(design: Design, laws: Sequence[Law]) -> Grid:
    """No run repeats data, and each one's cosine schedule ends at its own last step.

    All the runs are tuned alike: a change of law would put a kink in their losses.
    """
    ladders = _ladders(design)
    ladder = next((each for each in reversed(ladders) if _room(each, design) >= 1), ladders[0])
    share, rows = min(_room(ladder, design), 1), []
    if share * HORIZONS[0] * ladder[0].params < design.family.context_length:
        raise LedgerError(_TOO_LITTLE)
    cells = list(itertools.product(ladder, HORIZONS))
    sizes = [size_of(shape, share * horizon * shape.params) for shape, horizon in cells]
    advice = tuning.advice_for(laws, sizes)
    for (shape, horizon), size in zip(cells, sizes, strict=True):
        model = {key: getattr(shape, key) for key in ("params", "n_layer", "d_model", "n_head")}
        planned = vars(design.family.schedule(shape, size.tokens, advice))
        for seed in range(1, design.seeds + 1):
            name = f"d{shape.d_model}-x{horizon}-s{seed}"
            rows.append({"run": name, **model, **planned, "seed": seed})
    return Grid(rows, share, advice.name)


def mixtures(
    count: int, unique_tokens: Mapping[str, float], design: Design, laws: Sequence[Law]
) -> Grid:
    """Runs of one size that differ in their weights alone. None repeats any part.

    They are short enough that even the smallest part can have half as much again as an even share.
    """
    sizes = np.array([*unique_tokens.values()])
    most_tokens = sizes.min() / min(1.5 / len(sizes), 1)
    each_flops = (
        design.flops / count
        if design.flops
        else accounting.flops(_MIXED_PARAMS, _USUAL_HORIZON * _MIXED_PARAMS)
    )

    def tokens_for(shape: Shape) -> float:
        return float(min(most_tokens, each_flops / accounting.flops(shape.params, 1)))

    shapes = [design.family.shape(width) for width in WIDTHS]
    shape = max(
        (s for s in shapes if tokens_for(s) >= _USUAL_HORIZON * s.params),
        key=lambda s: s.params,
        default=shapes[0],
    )
    tokens = min(tokens_for(shape), 2 * _USUAL_HORIZON * shape.params)
    advice = tuning.advice_for(laws, [size_of(shape, tokens)])
    planned = design.family.schedule(shape, tokens, advice)
    if not planned.steps:
        raise LedgerError(_TOO_LITTLE)
    model = {key: getattr(shape, key) for key in ("params", "n_layer", "d_model", "n_head")}
    rows = []
    for number, weights in enumerate(mixture_law.designed(count, sizes / tokens - 1e-3), 1):
        shares = {
            f"weight_{name}": w for name, w in zip(unique_tokens, weights.tolist(), strict=True)
        }
        rows.append({"run": f"mixture-{number}", **model, **vars(planned), "seed": 1, **shares})
    return Grid(rows, min(tokens / (_USUAL_HORIZON * shape.params), 1), advice.name)
