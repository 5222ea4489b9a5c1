"""A small scaling study: four sizes by three horizons, within a budget and within the data."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dataledger.errors import LedgerError, option
from dataledger.model.scaling import Law, Shape
from dataledger.model.values import Row
from dataledger.scaling import accounting, tuning
from dataledger.scaling.shapes import WIDTHS, Family, gpt2_params, size_of

__all__ = ["Design", "gpt2_params", "grid", "schedule"]

HORIZONS = (5, 20, 80)
"""Tokens a parameter: around the compute-optimal ratio, and far enough apart to tell D from N."""
_SIZES, _SIZE_STEP = 4, 2.3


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
    tuned_by: Law | None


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
    return vars(family.schedule(family.shape(width), tokens, None))


def grid(design: Design, laws: Sequence[Law]) -> Grid:
    """No run repeats data, and each one's cosine schedule ends at its own last step.

    One law tunes all the runs, or none does: a change of law would put a kink in their losses.
    """
    ladders = _ladders(design)
    ladder = next((each for each in reversed(ladders) if _room(each, design) >= 1), ladders[0])
    share, rows = min(_room(ladder, design), 1), []
    if share * HORIZONS[0] * ladder[0].params < design.family.context_length:
        raise LedgerError(
            "There is too little data or compute for a study. Give more of either, a shorter"
            f" {option('--context-length')}, or a tokenizer with a smaller vocabulary, such as"
            " bytes."
        )
    cells = list(itertools.product(ladder, HORIZONS))
    sizes = [size_of(shape, share * horizon * shape.params) for shape, horizon in cells]
    law = tuning.law_for(laws, sizes)
    for (shape, horizon), size in zip(cells, sizes, strict=True):
        model = {key: getattr(shape, key) for key in ("params", "n_layer", "d_model", "n_head")}
        planned = vars(design.family.schedule(shape, size.tokens, law))
        for seed in range(1, design.seeds + 1):
            name = f"d{shape.d_model}-x{horizon}-s{seed}"
            rows.append({"run": name, **model, **planned, "seed": seed})
    return Grid(rows, share, law)
