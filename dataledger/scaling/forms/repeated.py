"""Muennighoff's form: Chinchilla's, with repeated tokens and excess parameters worth less."""

import math

from dataledger import lazy
from dataledger.model.scaling import Law
from dataledger.scaling.forms import additive
from dataledger.scaling.forms.form import Centre, Constants, Form, Method, Numbers

with lazy.imports():
    import numpy as np


def worth(fresh: Numbers, total: Numbers, half_life: Numbers) -> Numbers:
    """What `total` is worth if only `fresh` of it is new, and each repeat is worth less."""
    return fresh * (1 - half_life * np.expm1(-np.maximum(total / fresh - 1, 0) / half_life))


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    u, alpha, beta = np.minimum(u, t), c["alpha"], c["beta"]
    g = (alpha * c["A"] / (beta * c["B"])) ** (1 / (alpha + beta))
    useful = np.minimum(n, g * (g * u) ** (beta / alpha))
    return additive.loss(c, worth(useful, n, c["R_N"]), worth(u, t, c["R_D"]), u)


def _constants(p: Numbers, _: Centre, base: Constants) -> Constants:
    return {**base, "R_D": np.exp(p[0]), "R_N": np.exp(p[1])}


_SQL = """parametric_form(c,
  repeats_worth(least(n, useful_params(c, least(t, u))), n, $R_N) + 0 * n,
  repeats_worth(least(t, u), t, $R_D) + 0 * t)"""
_STARTS, _BOUNDS = [math.log(r) for r in (1, 5, 20, 100)], (math.log(0.01), math.log(1e4))
FORM = Form(
    "repeated",
    "L = E + A/N'^alpha + B/D'^beta, with N' and D' discounted for repeats",
    loss,
    _SQL,
    plans=True,
    methods=(Method("repeated", _constants, [_STARTS] * 2, [_BOUNDS] * 2),),
    published=(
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
    ),
)
