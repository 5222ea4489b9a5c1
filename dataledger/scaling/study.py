"""A small scaling study: four sizes by three horizons, within a budget and within the data."""

import math
from dataclasses import dataclass
from typing import Any

from dataledger.errors import LedgerError
from dataledger.scaling import accounting

HORIZONS = (5, 20, 80)
"""Tokens a parameter: around the compute-optimal ratio, and far enough apart to tell D from N."""
_SIZES, _SIZE_STEP = 4, 2.3
_LEAST_STEPS, _LARGEST_BATCH = 400, 1 << 19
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


def runs(design: Design) -> tuple[list[dict[str, Any]], float]:
    """The runs, and the share of HORIZONS that they get: under 1 if even the smallest do not fit.

    No run repeats data, and each one's cosine schedule ends at its own last step.
    """
    ladders = _ladders(design)
    ladder = next((each for each in reversed(ladders) if _room(each, design) >= 1), ladders[0])
    share, rows = min(_room(ladder, design), 1), []
    for shape in ladder:
        sequences = share * HORIZONS[0] * shape["params"] / design.context_length
        if sequences < 1:
            raise LedgerError(
                "There is too little data or compute for a study. Give more of either, a shorter"
                " --context-length, or a tokenizer with a smaller vocabulary, such as bytes."
            )
        most = min(sequences / _LEAST_STEPS, _LARGEST_BATCH / design.context_length)
        batch = design.context_length * 2 ** max(0, math.floor(math.log2(most)))
        for horizon in HORIZONS:
            steps = int(share * horizon * shape["params"] / batch)
            schedule = {
                "context_length": design.context_length,
                "batch_tokens": batch,
                "steps": steps,
                "learning_rate": float(
                    f"{max(0.003239 - 0.0001395 * math.log(shape['params']), 1e-4):.2g}"
                ),
                "lr_schedule": "cosine",
                "warmup_steps": max(1, steps // 20),
            }
            for seed in range(1, design.seeds + 1):
                rows.append(
                    {
                        "run": f"d{shape['d_model']}-x{horizon}-s{seed}",
                        **shape,
                        **schedule,
                        "seed": seed,
                    }
                )
    return rows, share
