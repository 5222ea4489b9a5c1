"""What a check is given, and how it says that this is not enough."""

import math
from dataclasses import dataclass

from dataledger.consumption.summary import Consumption
from dataledger.model.events import PredictionEvent
from dataledger.model.rows import DatasetUse
from dataledger.model.run import Curves
from dataledger.model.run_row import RunRow
from dataledger.model.values import JsonObject
from dataledger.scaling import kaplan

KAPLAN = f"the constants of {kaplan.SOURCE}, fitted on WebText2 and not on your data"


class Unknown(Exception):
    """The run does not record what a check needs."""


@dataclass(frozen=True)
class Checked:
    """A run's rows of `runs` and `run_datasets`. `declared_tokens` is its stated B times its S."""

    run: RunRow
    architecture: JsonObject
    config: JsonObject
    datasets: list[DatasetUse]
    curves: Curves
    last_step: int | None
    declared_tokens: int | None
    consumption: Consumption | None
    predictions: list[PredictionEvent]

    def need(self, *names: str) -> list[float]:
        values: JsonObject = {
            name: self.run.get(name) or self.architecture.get(name) for name in names
        }
        if absent := [name for name in names if not isinstance(values[name], int | float)]:
            raise Unknown(" and ".join(absent))
        return list(values.values())

    def curve(self, name: str, least: int) -> dict[int, float]:
        """A metric's finite values, of which there must be so many."""
        finite = {s: v for s, v in self.curves.get(name, {}).items() if math.isfinite(v)}
        if len(finite) < least:
            raise Unknown(f"{least} values of {name}")
        return finite
