"""One law's answer for one run, with its range and its uncertainty."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataledger.errors import UsageError
from dataledger.quantities import short
from dataledger.scaling import accounting, forms, kaplan
from dataledger.scaling.fitting import interval
from dataledger.scaling.laws import Law

_WITHOUT = {"params": "tokens", "data": "params", "steps": "tokens"}


@dataclass(frozen=True)
class Question:
    """What is known of the run. `tokenizer` is the revision that its tokens are counted in."""

    params: float | None = None
    tokens: float | None = None
    unique_tokens: float | None = None
    batch_tokens: float | None = None
    loss: float | None = None
    params_kind: str | None = None
    tokenizer: str | None = None


@dataclass(frozen=True)
class Prediction:
    """`loss_low` and `loss_high` bound the law's value with 90% confidence; published laws have
    none.

    `outside` gives, for each quantity, how many times beyond the fitted range it is.
    """

    law: str
    source: str
    params_kind: str | None
    loss: float | None = None
    loss_low: float | None = None
    loss_high: float | None = None
    params: float | None = None
    tokens: float | None = None
    unique_tokens: float | None = None
    epochs: float | None = None
    flops: float | None = None
    pf_days: float | None = None
    best_params: float | None = None
    critical_batch: float | None = None
    least_unique_tokens: float | None = None
    fitted_range: dict[str, list[float]] = field(default_factory=dict)
    outside: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def outside(law: Law, **values: float | None) -> dict[str, float]:
    """For each value beyond the law's range, its ratio to the nearer end."""
    ratios = {
        name: value / min(max(value, law.ranges[name][0]), law.ranges[name][1])
        for name, value in values.items()
        if value and name in law.ranges
    }
    return {name: ratio for name, ratio in ratios.items() if abs(ratio - 1) > 0.01}


def beyond(ratios: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {max(r, 1 / r):.3g}x {'above' if r > 1 else 'below'}" for name, r in ratios.items()
    )


def scale_warning(law: Law, tokenizer: str | None) -> str | None:
    """Says so if the law's losses are not on the user's scale."""
    own, corpus = law.basis["tokenizer"], law.basis["evaluation set"]
    if not law.samples:
        return (
            f"This loss is on {corpus} in {own} tokens: another tokenizer and corpus give another"
            " number."
        )
    if tokenizer and own != tokenizer:
        return (
            "This law was not fitted on runs with your dataset's tokenizer, so its loss may be on"
            " another scale."
        )
    return None


def _needs(law: Law, question: Question, *names: str) -> list[float]:
    if absent := [name for name in names if not getattr(question, name)]:
        flags = " and ".join("--" + name.replace("_", "-") for name in absent)
        raise UsageError(f"The law {law.name} needs {flags}.")
    return [getattr(question, name) for name in names]


def _loss_by_steps(law: Law, params: float, tokens: float, batch: float) -> float:
    """S_min depends on B_crit, which depends on the loss: solve for the loss."""
    from scipy.optimize import brentq

    def gap(loss: float) -> float:
        least = kaplan.least_steps(tokens / batch, batch, loss)
        return float(forms.of_steps(law.constants, params, least)) - loss

    return float(brentq(gap, 1e-3, 1e12))


def _answer(law: Law, question: Question) -> dict[str, Any]:
    c = law.constants
    if law.form == "critical_batch":
        [loss] = _needs(law, question, "loss")
        return {"critical_batch": kaplan.critical_batch(loss)}
    if law.form == "batch":
        return {"critical_batch": c["B_crit"]}
    if law.form == "steps":
        return {
            "loss": _loss_by_steps(law, *_needs(law, question, "params", "tokens", "batch_tokens"))
        }
    _needs(law, question, *(n for n in ("params", "tokens") if n != _WITHOUT.get(law.form)))
    params, tokens = question.params or 1.0, question.tokens or 1.0
    if law.form == "allocation":
        return {"best_params": c["k"] * accounting.flops(params, tokens) ** c["a"]}
    sizes = (params, tokens, question.unique_tokens or tokens)
    loss = float(forms.LOSS[law.form](c, *sizes))
    draws = {name: np.asarray(values) for name, values in law.samples.items()}
    low, high = interval(loss, forms.LOSS[law.form](draws, *sizes)) if draws else (None, None)
    return {"loss": loss, "loss_low": low, "loss_high": high}


def predict(law: Law, question: Question) -> Prediction:
    answer, params, tokens = _answer(law, question), question.params, question.tokens
    flops = accounting.flops(params, tokens) if params and tokens else None
    epochs = tokens / question.unique_tokens if tokens and question.unique_tokens else None
    ratios = outside(law, params=params, tokens=tokens, flops=flops)
    warnings = [f"Outside the fitted range: {beyond(ratios)}." if ratios else None]
    if "loss" in answer:
        warnings.append(scale_warning(law, question.tokenizer))
        warnings.append(None if law.samples else "No interval is published with this law.")
    if law.form == "allocation":
        warnings.append("This law gives the best N for a budget, and no loss.")
    if epochs and epochs > 1.01 and law.form in ("parametric", "compute", "steps"):
        warnings.append(
            f"It takes every token as new, but {short(epochs)} epochs repeat them: see --law"
            " muennighoff."
        )
    if params and law.params_kind and question.params_kind not in (None, law.params_kind):
        warnings.append(
            f"It takes {law.params_kind} parameters, and yours are {question.params_kind}."
        )
    if "least_unique_tokens" in law.companions:
        answer["least_unique_tokens"] = params and kaplan.least_unique_tokens(params)
    if "critical_batch" in law.companions:
        answer.setdefault("critical_batch", kaplan.critical_batch(answer.get("loss", 1)))
    return Prediction(
        law=law.name,
        source=law.source,
        params_kind=law.params_kind,
        **answer,
        params=params,
        tokens=tokens,
        unique_tokens=question.unique_tokens,
        epochs=epochs,
        flops=flops,
        pf_days=flops and flops / accounting.FLOPS_A_PF_DAY,
        fitted_range=law.ranges,
        outside=ratios,
        warnings=[warning for warning in warnings if warning],
    )
