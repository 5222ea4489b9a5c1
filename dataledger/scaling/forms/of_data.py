"""The loss by D alone."""

from dataledger import lazy
from dataledger.scaling.forms.form import Constants, Form, Numbers
from dataledger.scaling.papers import by_kaplan

with lazy.imports():
    import numpy as np


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    return (c["D_c"] / np.minimum(u, t)) ** c["alpha"]


_NOTE = "A large model, stopped early."
FORM = Form(
    "data",
    "L = (D_c/D)^alpha",
    loss,
    "($D_c / least(t, u)) ** $alpha",
    needs=("tokens",),
    published=(by_kaplan("kaplan-d", "data", _NOTE, D_c=5.4e13, alpha=0.095),),
)
