"""The best peak learning rate and batch size, as power laws of N, tokens and compute."""

from dataledger.model.scaling import Law, Ranges
from dataledger.scaling import accounting
from dataledger.scaling.forms.form import Answer, Constants, Form, Numbers, Question


def best(c: Constants, what: str, n: Numbers, t: Numbers) -> Numbers:
    """`what` is "lr" or "batch". A law leaves out the exponents that it does not use."""
    value = c[what]
    for name, size in (("N", n), ("D", t), ("C", accounting.flops(n, t))):
        value = value * size ** c.get(f"{what}_{name}", 0)
    return value


def _answer(c: Constants, asked: Question) -> Answer:
    return Answer(
        learning_rate=best(c, "lr", asked.params, asked.tokens),
        batch_tokens=best(c, "batch", asked.params, asked.tokens),
    )


def _law(name: str, source: str, kind: str, ranges: Ranges, note: str, **constants: float) -> Law:
    basis = dict.fromkeys(("tokenizer", "evaluation set"))
    return Law(name, "hyperparameters", constants, source, kind, ranges, basis, note)


FORM = Form(
    "hyperparameters",
    "learning rate = lr·N^lr_N·D^lr_D·C^lr_C; B = batch·N^batch_N·D^batch_D·C^batch_C",
    answer=_answer,
    published=(
        _law(
            "step-law",
            "Li et al. 2025, arXiv 2503.04715",
            "non-embedding",
            {"params": [6e7, 1.07e9], "tokens": [2e9, 1e11]},
            "AdamW, with a cosine decay to 1e-5.",
            lr=1.79,
            lr_N=-0.713,
            lr_D=0.307,
            batch=0.58,
            batch_D=0.571,
        ),
        _law(
            "deepseek",
            "DeepSeek-AI 2024, arXiv 2401.02954",
            "non-embedding",
            {"flops": [1e17, 2e19]},
            "AdamW, with a stepped decay. The paper's C also counts attention.",
            lr=0.3118,
            lr_C=-0.125,
            batch=0.292,
            batch_C=0.3271,
        ),
        _law(
            "porian",
            "Porian et al. 2024, arXiv 2406.19146",
            "total",
            {"params": [5e6, 1.08e8], "tokens": [1e8, 2.2e9]},
            "AdamW at 20 tokens a parameter, with no decay. N counts the head, once.",
            lr=3.7,
            lr_N=-0.36,
            batch=0.7576,
            batch_N=0.703,
        ),
    ),
)
