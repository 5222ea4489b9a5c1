"""One law's answer for one run, with its range and its uncertainty."""

from dataledger.errors import UsageError, flag_of, option
from dataledger.model.scaling import AccuracyCurve, Law, Prediction
from dataledger.quantities import short
from dataledger.scaling import accounting, accuracy_law, kaplan
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Answer, Question
from dataledger.scaling.intervals import band

ABSURDLY_FAR = 100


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


def farthest(ratios: dict[str, float]) -> float:
    """How many times outside the range, above or below; 0 if inside it."""
    return max((max(ratio, 1 / ratio) for ratio in ratios.values()), default=0)


def too_far(ratios: dict[str, float]) -> bool:
    return farthest(ratios) > ABSURDLY_FAR


def scale_warning(law: Law, tokenizer: str | None) -> str | None:
    """Says so if the law's losses are not on the user's scale."""
    own, corpus = law.basis["tokenizer"], law.basis["evaluation set"]
    if not law.samples:
        return (
            f"This loss is on {corpus} in {own} tokens: another tokenizer and corpus give another"
            " number."
        )
    if tokenizer and own not in (tokenizer, "bits_per_byte"):
        return (
            "This law was not fitted on runs with your dataset's tokenizer, so its loss may be on"
            " another scale."
        )
    return None


def metric_warning(law: Law) -> str | None:
    is_usual = law.metric in ("val_loss", "train_loss")
    return None if is_usual else f"The loss that {law.name} gives is {law.metric}."


def accuracy_warnings(curve: AccuracyCurve) -> list[str]:
    warnings = [f"The runs' data leaks {task}, which flatters its score." for task in curve.leaks]
    subject = curve.tasks[0] if len(curve.tasks) == 1 else f"the mean of {len(curve.tasks)} tasks"
    if not curve.has_signal:
        cause = (
            f"the best three runs score {curve.chance + curve.lead:.1%}, and chance is"
            f" {curve.chance:.1%}"
            if curve.lead < accuracy_law.LEAST_LEAD
            else f"the score does not follow the loss (rank correlation {curve.correlation:.2f})"
        )
        warnings.append(f"There is no signal yet on {subject}: {cause}. Add larger runs.")
    return warnings


def _answer(law: Law, question: Question) -> Answer:
    form = FORMS[law.form]
    if absent := [name for name in form.needs if not getattr(question, name)]:
        flags = " and ".join(option(flag_of(name)) for name in absent)
        raise UsageError(f"The law {law.name} needs {flags}.")
    if form.answer:
        return form.answer(law.constants, question)
    tokens = question.tokens or 1.0
    sizes = (question.params or 1.0, tokens, question.unique_tokens or tokens)
    answer = Answer(loss=float(form.losses(law.constants, *sizes)))
    if law.samples:
        found = band(law, *sizes)
        answer["loss_low"], answer["loss_high"] = found.low.item(), found.high.item()
        if law.accuracy and law.accuracy.has_signal:
            scores = accuracy_law.accuracy_at(law.accuracy, law.samples, found)
            answer["accuracy"], answer["accuracy_low"], answer["accuracy_high"] = scores
    return answer


def predict(law: Law, question: Question) -> Prediction:
    answer, params, tokens = _answer(law, question), question.params, question.tokens
    flops = accounting.flops(params, tokens) if params and tokens else None
    epochs = tokens / question.unique_tokens if tokens and question.unique_tokens else None
    ratios = outside(law, params=params, tokens=tokens, flops=flops)
    warnings = [f"Outside the fitted range: {beyond(ratios)}." if ratios else None]
    if "loss" in answer:
        warnings += [scale_warning(law, question.tokenizer), metric_warning(law)]
        warnings.append(None if law.samples else "No interval is published with this law.")
        if law.samples and not law.residuals:
            warnings.append(
                "This interval covers the constants alone, and real runs often fall outside it."
                " That of a new fit also covers the form's error and a run's noise."
            )
    warnings += accuracy_warnings(law.accuracy) if law.accuracy else []
    if "best_params" in answer:
        warnings.append("This law gives the best N for a budget, and no loss.")
    if epochs and epochs > 1.01 and FORMS[law.form].takes_tokens_as_new:
        warnings.append(
            f"It takes every token as new, but {short(epochs)} epochs repeat them: see --law"
            " muennighoff."
        )
    if params and law.params_kind and question.params_kind not in (None, law.params_kind):
        warnings.append(
            f"It takes {law.params_kind} parameters, and yours are {question.params_kind}."
        )
    if "least_unique_tokens" in law.companions and params:
        answer["least_unique_tokens"] = kaplan.least_unique_tokens(params)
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
