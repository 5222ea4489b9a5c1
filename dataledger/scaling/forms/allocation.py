"""The best N for a budget, with no loss."""

import math

from dataledger.model.scaling import Law
from dataledger.scaling import accounting
from dataledger.scaling.forms.form import Answer, Constants, Form, Numbers, Question
from dataledger.scaling.papers import on_chinchilla_runs

# Table 3 of Hoffmann et al.: for each N, the FLOPs at which each approach finds it best.
_TABLE = {
    400e6: (1.92e19, 1.84e19, 2.21e19),
    1e9: (1.21e20, 1.20e20, 1.62e20),
    10e9: (1.23e22, 1.32e22, 2.46e22),
    67e9: (5.76e23, 6.88e23, 1.71e24),
    175e9: (3.85e24, 4.54e24, None),  # Misprinted as a tenth of its own 6ND.
    280e9: (9.90e24, 1.18e25, 3.52e25),
    520e9: (3.43e25, 4.19e25, 1.36e26),
    1e12: (1.27e26, 1.59e26, 5.65e26),
    10e12: (1.30e28, 1.75e28, 8.55e28),
}


def _best_params(c: Constants, flops: Numbers) -> Numbers:
    return c["k"] * flops ** c["a"]


def _answer(c: Constants, asked: Question) -> Answer:
    assert asked.params and asked.tokens
    return Answer(best_params=_best_params(c, accounting.flops(asked.params, asked.tokens)))


def _approach(name: str, column: int, note: str) -> Law:
    """The least-squares line through a column of the table, on log scales."""
    logs = [(math.log(c), math.log(n)) for n, row in _TABLE.items() if (c := row[column])]
    mean_c, mean_n = (math.fsum(values) / len(logs) for values in zip(*logs, strict=True))
    spread = math.fsum((c - mean_c) ** 2 for c, _ in logs)
    a = math.fsum((c - mean_c) * (n - mean_n) for c, n in logs) / spread
    return on_chinchilla_runs(name, "allocation", note, k=math.exp(mean_n - a * mean_c), a=a)


FORM = Form(
    "allocation",
    "best N = k·C^a",
    answer=_answer,
    best_params=_best_params,
    published=(
        _approach(
            "chinchilla-1", 0, "Approach 1, the envelope. '20 tokens a parameter' is this one's."
        ),
        _approach("chinchilla-2", 1, "Approach 2, the minima of IsoFLOP profiles."),
        _approach("chinchilla-3-table", 2, "Approach 3, as the paper tabulates it."),
    ),
)
