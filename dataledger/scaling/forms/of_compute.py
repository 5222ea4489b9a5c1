"""The loss by compute alone, with N at its best."""

from dataledger.scaling.accounting import FLOPS_A_PF_DAY
from dataledger.scaling.forms.form import Constants, Form, Numbers
from dataledger.scaling.papers import by_kaplan


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    return (c["C_c"] * FLOPS_A_PF_DAY / (6 * n * t)) ** c["alpha"]


FORM = Form(
    "compute",
    "L = (C_c/C)^alpha, with C in PF-days",
    loss,
    "($C_c * 8.64e19 / 6 / n / t) ** $alpha",
    takes_tokens_as_new=True,
    published=(
        by_kaplan(
            "kaplan-c", "compute", "The best N, at a fixed batch size.", C_c=1.6e7, alpha=0.057
        ),
        by_kaplan(
            "kaplan-cmin",
            "compute",
            "The best N, with B far under B_crit.",
            "optimum",
            C_c=3.1e8,
            alpha=0.050,
        ),
    ),
)
