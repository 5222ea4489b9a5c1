"""Kaplan's law of N and D together."""

from dataledger import lazy
from dataledger.scaling.forms.form import Centre, Constants, Form, Method, Numbers
from dataledger.scaling.papers import by_kaplan

with lazy.imports():
    import numpy as np


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    inner = (c["N_c"] / n) ** (c["alpha_N"] / c["alpha_D"]) + c["D_c"] / np.minimum(u, t)
    return inner ** c["alpha_D"]


def _constants(p: Numbers, centre: Centre, _: Constants) -> Constants:
    n_c = centre.params * (centre.loss * np.exp(p[0])) ** (1 / p[2])
    d_c = centre.tokens * (centre.loss * np.exp(p[1])) ** (1 / p[3])
    return {"N_c": n_c, "D_c": d_c, "alpha_N": p[2], "alpha_D": p[3]}


_STARTS = [(-0.2, -0.02), (-0.2, -0.02), (0.06, 0.2), (0.06, 0.2)]
_NOTE = "Stopped early; D is the unique tokens seen."
FORM = Form(
    "kaplan",
    "L = ((N_c/N)^(alpha_N/alpha_D) + D_c/D)^alpha_D",
    loss,
    "(($N_c / n) ** ($alpha_N / $alpha_D) + $D_c / least(t, u)) ** $alpha_D",
    plans=True,
    methods=(Method("kaplan", _constants, _STARTS, [(-5, 1), (-5, 1), (0.01, 2), (0.01, 2)]),),
    published=(
        by_kaplan("kaplan", "kaplan", _NOTE, N_c=6.4e13, D_c=1.8e13, alpha_N=0.076, alpha_D=0.103),
    ),
)
