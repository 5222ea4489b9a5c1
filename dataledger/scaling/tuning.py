"""Laws of the learning rate and the batch size: fit one to a sweep, and choose one for a run."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.errors import LedgerError
from dataledger.model.scaling import Law
from dataledger.scaling import accounting, solver
from dataledger.scaling.fitting import Fitted, Resampling
from dataledger.scaling.forms import hyperparameters
from dataledger.scaling.loss_fits import Points
from dataledger.scaling.predicting import outside
from dataledger.scaling.solver import Array

_NEAR_BEST = 0.0025
_SAME_SIZE = 0.05
_IN_STEP = 0.995
_REACH = math.log(10)
"""A law serves from a tenth of its range to 100 times it. For tinier models it blows up."""
_FADING, _NAMED_SHARE = 0.8, 0.25


class Size(NamedTuple):
    total: float
    non_embedding: float
    tokens: float

    def params(self, law: Law) -> float:
        return self.non_embedding if law.params_kind == "non-embedding" else self.total


def _levels(values: Array) -> NDArray[np.intp]:
    """Values that differ only as whole steps of different batches do are one level."""
    ordered = np.sort(values)
    return np.searchsorted(ordered[1:][np.diff(np.log(ordered)) > _SAME_SIZE], values, "right")


def _power_law(
    what: str, values: Array, sizes: dict[str, Array], weights: Array
) -> dict[str, Array]:
    """Least squares on logs, for each row of weights."""
    columns = np.column_stack([np.ones(len(values)), *map(np.log, sizes.values())])
    roots = np.sqrt(weights)
    found = (np.linalg.pinv(roots[..., None] * columns) @ (roots * np.log(values))[..., None]).T[0]
    exponents = {f"{what}_{name}": row for name, row in zip(sizes, found[1:], strict=True)}
    return {what: np.exp(found[0]), **exponents}


def _edge_doubts(
    what: str, values: Array, loss: Array, cells: Sequence[NDArray[np.intp]]
) -> list[str]:
    edges = sum(
        values[rows][loss[rows].argmin()] in (values[rows].min(), values[rows].max())
        for rows in cells
    )
    told = f"in {edges} of {len(cells)} cells the best {what} is the least or the most tried"
    return [told] if 2 * edges > len(cells) else []


def fit(points: Points, rates: Array, batches: Array, resampling: Resampling) -> Fitted:
    """A cell is an N and a token count. Each counts once, through its runs near its best loss."""
    levels = {"N": _levels(points.params), "D": _levels(points.tokens)}
    cell = np.unique(np.c_[levels["N"], levels["D"]], axis=0, return_inverse=True)[1].ravel()
    cells = [
        rows
        for rows in (np.flatnonzero(cell == each) for each in np.unique(cell))
        if len({*zip(rates[rows], batches[rows], strict=True)}) > 1
    ]
    if len(cells) < 2:
        raise LedgerError(
            "These runs cannot identify the constants: it takes two or more pairs of N and tokens,"
            " each tried with several learning rates or batch sizes."
        )
    near = [r[points.loss[r] <= (1 + _NEAR_BEST) * points.loss[r].min()] for r in cells]
    rows, counts = np.concatenate(near), [len(each) for each in near]
    draws = solver.bootstrap_weights(len(cells), resampling.draws, resampling.seed)
    weights = np.repeat(np.vstack([np.ones(len(cells)), draws]) / counts, counts, 1)
    sizes = {"N": points.params[rows], "D": points.tokens[rows]}
    fixed = [name for name in sizes if not np.ptp(levels[name][rows])]
    doubts = [f"{name} was not varied, so its effect is taken as none" for name in fixed]
    sizes = {name: values for name, values in sizes.items() if name not in fixed}
    of_batch = {name: values for name, values in sizes.items() if name == "D"}
    if not fixed and abs(np.corrcoef(np.log([*sizes.values()]))[0, 1]) > _IN_STEP:
        doubts.append("tokens grow in step with N, so the law holds only at their ratio")
        del sizes["D"]
    found = _power_law("lr", rates[rows], sizes, weights)
    found |= _power_law("batch", batches[rows], of_batch, weights)
    doubts += _edge_doubts("learning rate", rates, points.loss, cells)
    doubts += _edge_doubts("batch size", batches, points.loss, cells)
    return Fitted(
        "hyperparameters",
        "hyperparameters",
        {name: float(values[0]) for name, values in found.items()},
        {name: values[1:] for name, values in found.items()},
        doubts=doubts,
    )


def beyond_range(law: Law, size: Size) -> dict[str, float]:
    params = size.params(law)
    flops = accounting.flops(params, size.tokens)
    return outside(law, params=params, tokens=size.tokens, flops=flops)


def _distance(law: Law, sizes: Sequence[Size]) -> float:
    """How far the farthest of some runs is outside a law's range, in logs. Above counts half."""
    logs = [math.log(ratio) for size in sizes for ratio in beyond_range(law, size).values()]
    return max((each / 2 if each > 0 else -each for each in logs), default=0)


class Advice(NamedTuple):
    """Laws with their shares of a geometric mean. The rest of 1 goes to the rules of thumb."""

    shares: list[tuple[Law, float]]

    @property
    def leading(self) -> list[Law]:
        """Those that count enough to be named, the weightiest first."""
        ordered = sorted(self.shares, key=lambda pair: -pair[1])
        return [law for law, share in ordered if share >= _NAMED_SHARE]

    @property
    def name(self) -> str | None:
        return " and ".join(law.name for law in self.leading) or None

    def best(self, what: str, size: Size, rule_of_thumb: float) -> float:
        """`what` is "lr" or "batch"."""
        value = rule_of_thumb
        for law, share in self.shares:
            own = hyperparameters.best(law.constants, what, size.params(law), size.tokens)
            value *= (own / rule_of_thumb) ** share
        return value


def advice_for(laws: Iterable[Law], sizes: Sequence[Size]) -> Advice:
    """The newest own law that reaches all these runs, or else the published ones by nearness."""
    apt = [(law, _distance(law, sizes)) for law in laws if law.form == "hyperparameters"]
    if own := [law for law, distance in apt if law.samples and distance <= _REACH]:
        return Advice([(own[-1], 1)])
    published = [(law, distance) for law, distance in apt if not law.samples]
    weights = np.exp(-np.square(np.array([_REACH, *(d for _, d in published)]) / _FADING))
    shares = (weights / weights.sum())[1:].tolist()
    return Advice([(law, share) for (law, _), share in zip(published, shares, strict=True)])
