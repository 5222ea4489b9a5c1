"""The loss by N alone."""

from dataledger.scaling.forms.form import Constants, Form, Numbers
from dataledger.scaling.papers import by_kaplan


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    return (c["N_c"] / n) ** c["alpha"]


_NOTE = "Trained to convergence on ample data."
FORM = Form(
    "params",
    "L = (N_c/N)^alpha",
    loss,
    "($N_c / n) ** $alpha",
    needs=("params",),
    published=(by_kaplan("kaplan-n", "params", _NOTE, N_c=8.8e13, alpha=0.076),),
)
