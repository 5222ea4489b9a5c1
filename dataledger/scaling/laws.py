"""A law, and the published ones. A constant belongs to its equation: none is shared between two."""

import math
from dataclasses import dataclass, field, replace
from statistics import linear_regression
from typing import Any

from dataledger.scaling import kaplan

METHODS = ("auto", "parametric", "tied", "kaplan", "repeated", "envelope", "isoflop", "batch")


@dataclass(frozen=True)
class Law:
    """`ranges` holds the least and the most of params, tokens and flops that it was fitted on.

    `basis` says what its losses were measured with, and `samples` are a fit's bootstrap draws.
    `companions` names the equations that were published with it, and hold only beside its constants.
    """

    name: str
    form: str
    constants: dict[str, float]
    source: str
    params_kind: str | None
    ranges: dict[str, list[float]]
    basis: dict[str, str | None]
    note: str = ""
    samples: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    companions: tuple[str, ...] = ()


# Table 3 of Hoffmann et al.: for each N, the FLOPs at which each approach finds it best.
_CHINCHILLA_TABLE = {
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
_HOFFMANN = "Hoffmann et al. 2022, arXiv 2203.15556"


def _kaplan(name: str, form: str, note: str, *companions: str, **constants: float) -> Law:
    ranges = {"params": [768, 1.5e9], "tokens": [22e6, 23e9]}
    basis = {"tokenizer": "GPT-2's", "evaluation set": "WebText2"}
    law = Law(name, form, constants, kaplan.SOURCE, "non-embedding", ranges, dict(basis), note)
    return replace(law, companions=("critical_batch", "least_unique_tokens", *companions))


def _chinchilla(
    name: str, form: str, note: str, source: str = _HOFFMANN, **constants: float
) -> Law:
    ranges = {"params": [70e6, 16e9], "flops": [6e18, 3e21]}
    basis = {"tokenizer": "Chinchilla's", "evaluation set": "MassiveText"}
    return Law(name, form, constants, source, "total", ranges, dict(basis), note)


def _approach(name: str, column: int, note: str) -> Law:
    rows = [(c, n) for n, row in _CHINCHILLA_TABLE.items() if (c := row[column])]
    a, log_k = linear_regression([math.log(c) for c, _ in rows], [math.log(n) for _, n in rows])
    return _chinchilla(name, "allocation", note, k=math.exp(log_k), a=a)


def _parametric(name: str, note: str, values: tuple[float, ...], source: str = _HOFFMANN) -> Law:
    constants = dict(zip(("E", "A", "B", "alpha", "beta"), values, strict=True))
    return _chinchilla(name, "parametric", note, source, **constants)


_LAWS = (
    _kaplan(
        "kaplan",
        "kaplan",
        "Stopped early; D is the unique tokens seen.",
        N_c=6.4e13,
        D_c=1.8e13,
        alpha_N=0.076,
        alpha_D=0.103,
    ),
    _kaplan("kaplan-n", "params", "Trained to convergence on ample data.", N_c=8.8e13, alpha=0.076),
    _kaplan("kaplan-d", "data", "A large model, stopped early.", D_c=5.4e13, alpha=0.095),
    _kaplan("kaplan-c", "compute", "The best N, at a fixed batch size.", C_c=1.6e7, alpha=0.057),
    _kaplan(
        "kaplan-cmin",
        "compute",
        "The best N, with B far under B_crit.",
        "optimum",
        C_c=3.1e8,
        alpha=0.050,
    ),
    _kaplan(
        "kaplan-steps",
        "steps",
        "Ample data; S_min follows from S, B and B_crit.",
        N_c=6.5e13,
        alpha_N=0.077,
        S_c=2.1e3,
        alpha_S=0.76,
    ),
    _kaplan(
        "kaplan-batch",
        "critical_batch",
        "In tokens, at a given loss.",
        B_star=kaplan.B_STAR,
        alpha_B=kaplan.ALPHA_B,
    ),
    _approach(
        "chinchilla-1", 0, "Approach 1, the envelope. '20 tokens a parameter' is this one's."
    ),
    _approach("chinchilla-2", 1, "Approach 2, the minima of IsoFLOP profiles."),
    _approach("chinchilla-3-table", 2, "Approach 3, as the paper tabulates it."),
    _parametric(
        "chinchilla",
        "Approach 3, in full precision.",
        (1.6934, 406.4, 410.7, 0.33917084, 0.2849083),
    ),
    _parametric(
        "chinchilla-printed", "Approach 3, rounded as printed.", (1.69, 406.4, 410.7, 0.34, 0.28)
    ),
    _parametric(
        "besiroglu",
        "Approach 3, fitted again.",
        (1.8172, 482.01, 2085.43, 0.3478, 0.3658),
        "Besiroglu et al. 2024, arXiv 2404.10102",
    ),
    _parametric(
        "sardana",
        "Chinchilla's, as used to count inference.",
        (1.69, 406.4, 410.7, 0.336, 0.283),
        "Sardana et al. 2024",
    ),
    Law(
        "muennighoff",
        "repeated",
        {
            **{"E": math.exp(0.6254804), "A": math.exp(6.255414), "B": math.exp(7.3049974)},
            **{"alpha": 0.3526596, "beta": 0.3526596, "R_D": 15.387756, "R_N": 5.309743},
        },
        "Muennighoff et al. 2023",
        "total",
        {"params": [7.1e6, 8.67e9], "tokens": [1e8, 9e11]},
        {"tokenizer": "GPT-2's", "evaluation set": "C4"},
        "Repeated data: each pass is worth less than the last.",
    ),
)
PUBLISHED = {law.name: law for law in _LAWS}
ALIASES = {"chinchilla-3": "chinchilla", "kaplan-nd": "kaplan", "repeated": "muennighoff"}
