"""How each law would spend a budget, and what the data at hand makes of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from dataledger import lazy, quantities
from dataledger.errors import LedgerError
from dataledger.model.scaling import Choice, DataLimit, Law, Tradeoff
from dataledger.quantities import short
from dataledger.scaling import accounting, kaplan
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Constants, Numbers
from dataledger.scaling.intervals import band, interval
from dataledger.scaling.predicting import outside
from dataledger.settings import defaults

with lazy.imports():
    from scipy import optimize


_ABSURDLY_FEW = 100
ABSURD_EPOCHS = 1000
"""Far past any run that a law of repeated data was fitted on."""
_NOTICEABLE = 0.005
"""A loss this much above the best is worth acting on."""


@dataclass(frozen=True)
class Budget:
    """`flops` pays for training, and for serving `inference_tokens` at 2·N each.

    In its place, `loss` asks for the cheapest way to reach that loss.
    """

    flops: float | None = None
    loss: float | None = None
    inference_tokens: float = 0
    batch_tokens: float | None = None
    max_params: float | None = None
    unique_tokens: float | None = None
    chosen: tuple[float, float] | None = None
    """The N and the tokens of a run that the user has settled on. `flops` is then its cost."""


def _argmin(cost: Callable[[Numbers], Numbers], low: Numbers, high: Numbers) -> Numbers:
    """Where a cost with one valley is least, for each row of bounds, zooming in on a log scale."""
    low, high = np.broadcast_arrays(np.log(low), np.log(high))
    for _ in range(8):
        step = (high - low) / 32
        grid = low + step * np.arange(33)
        with np.errstate(all="ignore"):
            values = np.nan_to_num(cost(np.exp(grid)), nan=np.inf)
        best = low + step * values.argmin(-1)[..., None]
        low, high = np.maximum(best - step, low), np.minimum(best + step, high)
    return np.exp(best)


def _spend(
    law: Law, c: Constants, budget: Budget, flops: Numbers, unique: float
) -> tuple[Numbers, Numbers, Numbers]:
    """The N, tokens and loss of the best run, for each row of constants."""

    def tokens(params: Numbers) -> Numbers:
        return np.maximum(flops / (6 * params) - budget.inference_tokens / 3, 1e-9)

    most = np.minimum(budget.max_params or np.inf, flops / (6 + 2 * budget.inference_tokens))
    if (form := FORMS[law.form]).best_params:
        params = np.minimum(form.best_params(c, flops), most)
        return params, flops / (6 * params), None
    params = _argmin(lambda n: form.losses(c, n, tokens(n), unique), np.minimum(1, most), most)
    return params, tokens(params), form.losses(c, params, tokens(params), unique)


def _least_flops(law: Law, budget: Budget, unique: float) -> float:
    def gap(power: float) -> float:
        return float(_spend(law, law.constants, budget, 10.0**power, unique)[2][0] - budget.loss)

    if gap(45) > 0 or gap(3) < 0:
        raise LedgerError(f"By the law {law.name}, no run reaches a loss of {budget.loss:g}.")
    return float(10 ** optimize.brentq(gap, 3, 45, xtol=1e-10))


def can_plan(law: Law, budget: Budget) -> bool:
    """A law with no loss can neither aim at one nor weigh it against serving."""
    simple = not (budget.inference_tokens or budget.chosen) and budget.flops is not None
    return FORMS[law.form].plans or (
        simple and (bool(FORMS[law.form].best_params) or "optimum" in law.companions)
    )


def _by_kaplans_optimum(
    law: Law, budget: Budget, flops: float
) -> tuple[float, float | None, float]:
    """N, the loss and B. The paper trains at B_crit, where C is twice C_min."""
    paper = kaplan.optimum(flops / 2 / accounting.FLOPS_A_PF_DAY)
    if budget.max_params and budget.max_params < paper.params:
        return budget.max_params, None, paper.batch_tokens
    return paper.params, FORMS[law.form].losses(law.constants, 1, flops / 12, 0), paper.batch_tokens


def choose(law: Law, budget: Budget, unique: float = np.inf) -> Choice:
    flops = budget.flops or _least_flops(law, budget, unique)
    batch = budget.batch_tokens or defaults.BATCH_TOKENS
    if "optimum" in law.companions:
        params, loss, batch = _by_kaplans_optimum(law, budget, flops)
        tokens = flops / (6 * params)
    else:
        best = _spend(law, law.constants, budget, flops, unique)
        params, tokens = (float(np.ravel(size)[0]) for size in best[:2])
        loss = None if best[2] is None else float(np.ravel(best[2])[0])
    intervals = {}
    if law.samples:
        if min(params, tokens) < _ABSURDLY_FEW:
            raise LedgerError(f"{law.name} is left out: by it, one of N and tokens hardly matters.")
        draws = {name: np.asarray(values)[:, None] for name, values in law.samples.items()}
        varied = _spend(law, draws, budget, flops, unique)
        intervals = {"params": interval(params, varied[0]), "tokens": interval(tokens, varied[1])}
        if law.residuals:
            found = band(law, params, tokens, unique)
            intervals["loss"] = found.low.item(), found.high.item()
        elif loss:
            intervals["loss"] = interval(loss, varied[2])
    epochs = tokens / budget.unique_tokens if budget.unique_tokens else None
    ratios = outside(law, params=params, tokens=tokens, flops=accounting.flops(params, tokens))
    return Choice(
        law=law.name,
        params_kind=law.params_kind,
        params=params,
        tokens=tokens,
        loss=loss,
        tokens_per_param=tokens / params,
        batch_tokens=batch,
        steps=tokens / batch,
        flops=flops,
        epochs=epochs,
        outside=ratios,
        intervals=intervals,
    )


def as_chosen(law: Law, budget: Budget, best: Choice) -> tuple[Choice, Tradeoff]:
    """The user's own run by a law, and what it gives up against that law's `best` one."""
    assert budget.chosen
    (params, tokens), unique = budget.chosen, budget.unique_tokens or np.inf
    loss = float(FORMS[law.form].losses(law.constants, params, tokens, unique))
    own = replace(
        best,
        params=params,
        tokens=tokens,
        loss=loss,
        tokens_per_param=tokens / params,
        steps=tokens / best.batch_tokens,
        epochs=tokens / unique or None,
        outside=outside(law, params=params, tokens=tokens, flops=accounting.flops(params, tokens)),
        intervals={},
    )
    least = _least_flops(law, replace(budget, loss=loss), unique)
    return own, Tradeoff(best, max(loss / (best.loss or loss) - 1, 0), min(least / best.flops, 1))


def data_limit(law: Law, budget: Budget, unique: float) -> DataLimit:
    plain = msgspec.structs.replace(law, samples={})
    limited = choose(law, budget, unique)
    budget = replace(budget, flops=limited.flops)
    ample = choose(plain, budget)

    def cost(power: float) -> float:
        return (choose(plain, budget, 10.0**power).loss or 0) / (ample.loss or 1) - 1

    enough = 10 ** optimize.brentq(lambda p: cost(p) - _NOTICEABLE, -9, 40, xtol=1e-4)
    return DataLimit(limited, max(cost(np.log10(unique)), 0), enough, max(enough - unique, 0))


def repeats_cost(law: Law, run: Choice, unique: float) -> float:
    """The share by which repeats raise one run's loss, by a law of repeated data."""
    loss = partial(FORMS[law.form].losses, law.constants, run.params, run.tokens)
    return max(float(loss(unique) / loss(np.inf)) - 1, 0)


def verdict(
    choices: Sequence[Choice],
    lead: Choice,
    limit: DataLimit | None,
    loss_cost: float,
    budget: Budget,
) -> tuple[str, str]:
    """Which of model, data and compute is the limit of the leading run, and why."""
    if limit and (lead.epochs or 0) > ABSURD_EPOCHS:
        return "data", (
            f"The data is the limit: it is far too little for this budget, which has use for"
            f" {short(limit.worthwhile_unique_tokens)} unique tokens."
        )
    if limit and loss_cost > _NOTICEABLE:
        more = f", and {short(limit.more_unique_tokens)} more unique tokens would be worth having"
        return "data", (
            f"The data is the limit: repeating it raises the loss by {quantities.change(loss_cost)}"
            f"{more if limit.more_unique_tokens else ''}."
        )
    capped = [c for c in choices if budget.max_params and c.params >= 0.999 * budget.max_params]
    if 2 * len(capped) > len(choices):
        return (
            "model",
            "The model is the limit: most laws would go larger than --max-params allows.",
        )
    data = "the data is enough for it" if limit else "the data was not checked (give --dataset)"
    return "compute", f"The compute is the limit; {data}."
