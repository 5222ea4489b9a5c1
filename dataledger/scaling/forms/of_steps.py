"""The loss by N and the least steps that reach it."""

from dataledger import lazy
from dataledger.scaling import kaplan
from dataledger.scaling.forms.form import Answer, Constants, Form, Question
from dataledger.scaling.papers import by_kaplan

with lazy.imports():
    from scipy import optimize


def _answer(c: Constants, asked: Question) -> Answer:
    """S_min depends on B_crit, which depends on the loss: solve for the loss."""
    assert asked.params and asked.tokens and asked.batch_tokens
    steps, batch = asked.tokens / asked.batch_tokens, asked.batch_tokens

    def gap(loss: float) -> float:
        least = kaplan.least_steps(steps, batch, loss)
        return (
            float((c["N_c"] / asked.params) ** c["alpha_N"] + (c["S_c"] / least) ** c["alpha_S"])
            - loss
        )

    return Answer(loss=float(optimize.brentq(gap, 1e-3, 1e12)))


_NOTE = "Ample data; S_min follows from S, B and B_crit."
FORM = Form(
    "steps",
    "L = (N_c/N)^alpha_N + (S_c/S_min)^alpha_S",
    needs=("params", "tokens", "batch_tokens"),
    answer=_answer,
    takes_tokens_as_new=True,
    published=(
        by_kaplan(
            "kaplan-steps", "steps", _NOTE, N_c=6.5e13, alpha_N=0.077, S_c=2.1e3, alpha_S=0.76
        ),
    ),
)
