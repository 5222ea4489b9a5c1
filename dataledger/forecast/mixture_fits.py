"""`fit --method mixture`: the runs' weights, and their losses on each evaluation set."""

import json
import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dataledger import quantities
from dataledger.errors import LedgerError, option
from dataledger.forecast.fitted_runs import LOSS, basis_of, with_metric
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.run_row import RunRow, ScoredRun
from dataledger.model.scaling import MixtureLaw
from dataledger.model.values import Json, value_in
from dataledger.quantities import short
from dataledger.query import Session
from dataledger.scaling import mixture_law

_OF_A_PART = re.compile(
    r"weight[_ ](?!(?:decay|tying|init|norm|dtype|std|ema)(?:[_ ]|$))(.+)", re.IGNORECASE
)
_ROUNDING, _SAME_SIZE, _POOR_CORRELATION = 0.02, 1.1, 0.8


class MixtureFit(NamedTuple):
    """`rows` are the runs that it rests on, with their mean loss as LOSS."""

    law: MixtureLaw
    rows: list[ScoredRun]
    metric: str
    warnings: list[str]


def normalised(weights: dict[str, float], whose: str) -> dict[str, float]:
    """Weights that add up to 1 but for their rounding, made to do so exactly."""
    total = sum(weights.values())
    if min(weights.values()) < 0 or not abs(total - 1) <= _ROUNDING:
        hint = ": they look like percentages, and must be shares" * (abs(total - 100) < 2)
        negative = ", and none may be negative" * (min(weights.values()) < 0)
        raise LedgerError(
            f"The weights of {whose} add up to {total:.4g}, and must add up to 1{hint}{negative}."
        )
    return {part: weight / total for part, weight in weights.items()}


def _weights(sql: Session, rows: list[RunRow]) -> dict[str, dict[str, float]]:
    """By run: its `weight_PART` columns, or else the weights of the datasets that it names."""
    of_datasets: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for use in sql.rows("SELECT run, name, weight FROM run_datasets WHERE weight NOTNULL"):
        of_datasets[use["run"]][use["name"]] = use["weight"]
    weights = {}
    for row in rows:
        config = json.loads(row["config"]).items()
        stated = {match[1]: value for key, value in config if (match := _OF_A_PART.fullmatch(key))}
        stated = {part: _share(value, part, row["run"]) for part, value in stated.items()}
        if own := stated or of_datasets.get(row["run"]):
            weights[row["run"]] = normalised(own, f"run {row['run']!r}")
    return weights


def _share(value: Json, part: str, run: str) -> float:
    is_number = type(value) in (int, float)
    return float(value) if is_number else quantities.share(value, f"weight_{part} of run {run!r}")


def _sets(sql: Session, runs: list[str], metric: str | None) -> list[str]:
    """Those that are asked for, or else each that any of the runs has a loss on."""
    if metric:
        return [name.strip() for name in metric.split(",")]
    return [row["name"] for row in sql.ask("scaling.loss_names", runs=runs)] or ["val_loss"]


def _check_sizes(rows: list[ScoredRun]) -> None:
    for what, column in (("N", "params"), ("tokens", "processed_tokens")):
        sizes = [size for row in rows if (size := value_in(row, column))]
        if sizes and max(sizes) > _SAME_SIZE * min(sizes):
            raise LedgerError(
                f"A mixture's law is of runs of one size, and these differ in {what}, from"
                f" {short(min(sizes))} to {short(max(sizes))}. Choose some with"
                f" {option('--where')}."
            )


def fit(sql: Session, every: list[RunRow], metric: str | None, advice: str | None) -> MixtureFit:
    """With `advice`, runs whose losses are not on one scale are refused with it."""
    weights = _weights(sql, [row for row in every if row["status"] == "finished"])
    if not weights:
        raise LedgerError(
            f"Of the {len(every)} runs chosen, none is finished with a mixture's weights. Give"
            " them as the columns weight_PART, or record each run with its datasets."
        )
    mixed, names = (
        [row for row in every if row["run"] in weights],
        _sets(sql, list(weights), metric),
    )
    by_set = {name: with_metric(sql, mixed, name) for name in names}
    usable = [
        place
        for place in range(len(mixed))
        if all(0 < (own[place][LOSS] or 0) < math.inf for own in by_set.values())
    ]
    by_set = {name: [own[place] for place in usable] for name, own in by_set.items()}
    rows = by_set[names[0]]
    every_part = dict.fromkeys(part for row in rows for part in weights[row["run"]])
    parts = [part for part in every_part if any(weights[row["run"]].get(part) for row in rows)]
    table = np.array([[weights[row["run"]].get(part, 0) for part in parts] for row in rows])
    least, distinct = len(parts) + mixture_law.SPARE_RUNS, len({*map(tuple, table.round(4))})
    if distinct < least:
        raise LedgerError(
            f"There are too few runs: a mixture of {len(parts)} parts takes {least} with different"
            f" weights and a loss on {', '.join(names)}, and there are {distinct}."
        )
    _check_sizes(rows)
    for own in by_set.values():
        basis_of(own, advice)
    observed = {name: np.array([row[LOSS] for row in own]) for name, own in by_set.items()}
    law = mixture_law.fit(parts, table, observed)

    warnings = []
    if left := len(every) - len(rows):
        warnings.append(f"{left} runs are left out: not finished, or lacking weights or a loss.")
    if law.rank_correlation < _POOR_CORRELATION:
        warnings.append("The law ranks these mixtures poorly, so its advice is weak. Add runs.")
    most_epochs = "SELECT run FROM run_datasets WHERE list_contains(?, run) AND epochs > ?"
    if sql.rows(most_epochs, [[row["run"] for row in rows], USEFUL_EPOCHS]):
        warnings.append(
            f"Some runs repeat a part past {USEFUL_EPOCHS} epochs, which hides its worth."
        )
    means = np.mean([*observed.values()], 0).tolist()
    rows = [row | {LOSS: mean} for row, mean in zip(rows, means, strict=True)]
    return MixtureFit(law, rows, ",".join(names), warnings)
