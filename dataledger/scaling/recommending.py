"""The one run that a plan recommends, with all that a trainer needs to start it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dataledger.model.scaling import Choice, Law, Recommendation
from dataledger.scaling import accounting, tuning
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Question
from dataledger.scaling.planning import Budget
from dataledger.scaling.predicting import predict, too_far
from dataledger.scaling.shapes import Family, params_of, size_of
from dataledger.settings import defaults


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


def recommend(
    law: Law, choice: Choice, laws: Sequence[Law], budget: Budget, family: Family, cluster: Cluster
) -> Recommendation | None:
    """A law's choice, moved to a real shape and whole steps within the same compute."""
    shape = family.nearest(choice.params, law.params_kind, budget.max_params)
    if not shape:
        return None
    params = params_of(shape, law.params_kind)
    affordable = choice.flops / (6 * params) - budget.inference_tokens / 3
    if affordable < (budget.batch_tokens or family.context_length):
        return None
    tuned_by = tuning.law_for(laws, [size_of(shape, affordable)])
    schedule = family.schedule(shape, affordable, tuned_by, budget.batch_tokens)
    if not (tokens := schedule.batch_tokens * schedule.steps):
        return None
    flops = accounting.flops(params, tokens)
    shown = not too_far(choice.outside)
    by_law = None
    if shown and FORMS[law.form].plans:
        by_law = predict(law, Question(params, tokens, budget.unique_tokens))
    return Recommendation(
        law=law.name,
        params=params,
        params_kind=law.params_kind,
        shape=shape,
        vocab_size=family.vocab_size,
        tokens=tokens,
        schedule=schedule,
        schedule_by=tuned_by.name if tuned_by else None,
        schedule_outside=tuning.beyond_range(tuned_by, size_of(shape, tokens)) if tuned_by else {},
        epochs=tokens / budget.unique_tokens if budget.unique_tokens else None,
        loss=by_law.loss if by_law else choice.loss if shown else None,
        loss_low=by_law.loss_low if by_law else None,
        loss_high=by_law.loss_high if by_law else None,
        outside=choice.outside,
        flops=flops,
        gpu_hours=cluster.gpu_hours(flops),
        days=cluster.gpu_hours(flops) / cluster.gpus / 24 if cluster.gpus else None,
        cost=cluster.cost(flops),
    )
