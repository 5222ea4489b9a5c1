"""The critical batch size at a loss."""

from dataledger.scaling.forms.form import Answer, Constants, Form, Question
from dataledger.scaling.kaplan import ALPHA_B, B_STAR
from dataledger.scaling.papers import by_kaplan


def _answer(c: Constants, asked: Question) -> Answer:
    return Answer(critical_batch=c["B_star"] / asked.loss ** (1 / c["alpha_B"]))


_NOTE = "In tokens, at a given loss."
FORM = Form(
    "critical_batch",
    "B_crit = B_star/L^(1/alpha_B)",
    needs=("loss",),
    answer=_answer,
    published=(by_kaplan("kaplan-batch", "critical_batch", _NOTE, B_star=B_STAR, alpha_B=ALPHA_B),),
)
