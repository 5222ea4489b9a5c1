"""The one run that a plan recommends, with all that a trainer needs to start it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dataledger.model.scaling import Choice, Law, Prediction, Recommendation
from dataledger.scaling import accounting, tuning
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Question
from dataledger.scaling.planning import Budget
from dataledger.scaling.predicting import predict, too_far
from dataledger.scaling.shapes import Family, params_of, size_of
from dataledger.settings import defaults

_PREDICTED = ("loss", "loss_low", "loss_high", "accuracy", "accuracy_low", "accuracy_high")


@dataclass(frozen=True)
class Cluster:
    """`speed` is the FLOP/s that one GPU reaches, and `price` that of a GPU-hour."""

    speed: float = defaults.GPU_FLOPS * defaults.UTILIZATION
    gpus: float | None = None
    price: float | None = None

    def gpu_hours(self, flops: float) -> float:
        return flops / self.speed / 3600

    def cost(self, flops: float) -> float | None:
        return (self.price or 0) * self.gpu_hours(flops) or None


def _by_law(
    law: Law, choice: Choice, params: float, tokens: float, budget: Budget
) -> Prediction | None:
    """Far outside its range a law's loss is withheld, unless the user asked for that loss."""
    if too_far(choice.outside) and not budget.loss:
        return None
    if FORMS[law.form].plans:
        return predict(law, Question(params, tokens, budget.unique_tokens))
    return Prediction(
        law=law.name, source=law.source, params_kind=law.params_kind, loss=choice.loss
    )


def recommend(
    law: Law, choice: Choice, laws: Sequence[Law], budget: Budget, family: Family, cluster: Cluster
) -> Recommendation | None:
    """A law's choice, moved to a real shape and whole steps within the same compute.

    A run that the user chose keeps its N and its tokens, and is shown with the nearest shape.
    """
    shape = family.nearest(choice.params, law.params_kind, budget.max_params)
    if not shape:
        return None
    params = round(choice.params) if budget.chosen else params_of(shape, law.params_kind)
    affordable = choice.flops / (6 * params) - budget.inference_tokens / 3
    if affordable < (budget.batch_tokens or family.context_length):
        return None
    advice = tuning.advice_for(laws, [size_of(shape, affordable)])
    schedule = family.schedule(shape, affordable, advice, budget.batch_tokens)
    if not schedule.steps:
        return None
    tokens = round(choice.tokens) if budget.chosen else schedule.batch_tokens * schedule.steps
    flops, serving_flops = accounting.flops(params, tokens), 2 * params * budget.inference_tokens
    by_law = _by_law(law, choice, params, tokens, budget)
    tuned_by = next(iter(advice.leading), None)
    return Recommendation(
        law=law.name,
        params=params,
        params_kind=law.params_kind,
        shape=shape,
        vocab_size=family.vocab_size,
        tokens=tokens,
        schedule=schedule,
        schedule_by=advice.name,
        schedule_outside=tuning.beyond_range(tuned_by, size_of(shape, tokens)) if tuned_by else {},
        epochs=tokens / budget.unique_tokens if budget.unique_tokens else None,
        **{name: getattr(by_law, name) if by_law else None for name in _PREDICTED},
        outside=choice.outside,
        flops=flops,
        gpu_hours=cluster.gpu_hours(flops),
        days=cluster.gpu_hours(flops) / cluster.gpus / 24 if cluster.gpus else None,
        cost=cluster.cost(flops),
        serving_flops=serving_flops,
        serving_cost=cluster.cost(serving_flops),
    )
