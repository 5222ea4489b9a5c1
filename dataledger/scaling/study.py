"""A small scaling study: four sizes by three horizons, within a budget and within the data."""

import itertools
import math
from dataclasses import dataclass

from dataledger.errors import LedgerError
from dataledger.model.values import Row
from dataledger.scaling import accounting

HORIZONS = (5, 20, 80)
"""Tokens a parameter: around the compute-optimal ratio, and far enough apart to tell D from N."""
_SIZES, _SIZE_STEP = 4, 2.3
_WIDTHS = [*range(16, 128, 8), *range(128, 512, 32), *range(512, 2048, 64), *range(2048, 8193, 256)]


@dataclass(frozen=True)
class Design:
    unique_tokens: int
    vocab_size: int
    flops: float | None
    context_length: int
    seeds: int


def gpt2_params(n_layer: int, d_model: int, vocab_size: int, context_length: int) -> int:
    """A GPT-2 style model with tied embeddings and learned positions."""
    return n_layer * (12 * d_model + 13) * d_model + (2 + vocab_size + context_length) * d_model


def _shape(width: int, design: Design) -> dict[str, int]:
    layers = max(2, round(width / 64)) if width <= 2048 else 32 + (width - 2048) // 128
    head = next(size for size in (64, 32, 16, 8) if width % size == 0 and width >= 2 * size)
    params = gpt2_params(layers, width, design.vocab_size, design.context_length)
    return {"params": params, "n_layer": layers, "d_model": width, "n_head": width // head}


def _ladders(design: Design) -> list[list[dict[str, int]]]:
    """Each set of sizes, smallest first."""
    shapes, ladders = [_shape(width, design) for width in _WIDTHS], []
    for top in shapes:
        ladder = [top]
        for shape in reversed(shapes):
            if len(ladder) < _SIZES and shape["params"] * _SIZE_STEP <= ladder[0]["params"]:
                ladder.insert(0, shape)
        ladders += [ladder] * (len(ladder) == _SIZES)
    return ladders


def _room(ladder: list[dict[str, int]], design: Design) -> float:
    """How many times over the horizons fit in the data and the budget."""
    cost = sum(accounting.flops(s["params"], s["params"] * h) for s in ladder for h in HORIZONS)
    data = design.unique_tokens / (ladder[-1]["params"] * HORIZONS[-1])
    return min(data, (design.flops or math.inf) / (cost * design.seeds))


def schedule(tokens: float, width: int, context_length: int) -> Row:
    """B follows the tokens alone. If it grew with N, the larger models would take fewer steps on
    the same tokens, and the fit would read that as N being of no use.

    The learning rate is a rule of thumb that falls with the width: 6e-4 at GPT-2's 768.
    """
    sequences = max(1, round(math.sqrt(tokens) / 2 / context_length))
    batch = context_length * (sequences if sequences < 64 else sequences // 8 * 8)
    steps = int(tokens / batch)
    return {
        "context_length": context_length,
        "batch_tokens": batch,
        "steps": steps,
        "learning_rate": float(f"{0.12 / width**0.8:.2g}"),
        "lr_schedule": "cosine",
        "warmup_steps": max(1, steps // 20),
    }


def runs(design: Design) -> tuple[list[Row], float]:
    """The runs, and the share of HORIZONS that they get: under 1 if even the smallest do not fit.

    No run repeats data, and each one's cosine schedule ends at its own last step.
    """
    ladders = _ladders(design)
    ladder = next((each for each in reversed(ladders) if _room(each, design) >= 1), ladders[0])
    share, rows = min(_room(ladder, design), 1), []
    if share * HORIZONS[0] * ladder[0]["params"] < design.context_length:
        raise LedgerError(
            "There is too little data or compute for a study. Give more of either, a shorter"
            " --context-length, or a tokenizer with a smaller vocabulary, such as bytes."
        )
    for shape, horizon in itertools.product(ladder, HORIZONS):
        width = shape["d_model"]
        planned = schedule(share * horizon * shape["params"], width, design.context_length)
        for seed in range(1, design.seeds + 1):
            rows.append({"run": f"d{width}-x{horizon}-s{seed}", **shape, **planned, "seed": seed})
    return rows, share
