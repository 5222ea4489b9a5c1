"""A run's record as what a forecast of its curve takes: its losses so far, and its schedule."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.run import Curves
from dataledger.model.run_row import RunRow
from dataledger.model.values import JsonObject
from dataledger.scaling import curve_law
from dataledger.scaling.curve_law import Training
from dataledger.scaling.schedules import SHAPES, Named, Outline, Rates

_FLOORS = ("min_lr", "min_learning_rate", "lr_min", "final_lr", "end_lr", "eta_min")
_WARMUPS = ("warmup_steps", "warmup_iters", "num_warmup_steps", "lr_warmup_iters")
_USUAL_WARMUP, _COOLDOWN = 0.02, 0.25
_SAME_RATE = 0.01
_DIVERGED = 1.05
"""A loss that stays this many times above its best has diverged, or overfits."""


class Scheduled(NamedTuple):
    """`name` says which schedule the rates follow, and `warnings` what was assumed of it."""

    rates: Rates
    name: str
    warnings: list[str]


@dataclass(frozen=True)
class Progress:
    """`run` is the row of `runs`."""

    run: RunRow
    config: JsonObject
    curves: Curves = field(repr=False)
    metric: str

    def _stated(self, names: tuple[str, ...]) -> float | None:
        values = (self.config.get(name) for name in names)
        return next((value for value in values if type(value) in (int, float)), None)

    @cached_property
    def now(self) -> int:
        return max(self.curves[self.metric])

    @cached_property
    def _logged(self) -> Rates | None:
        logged = {
            step: rate for step, rate in self.curves.get("lr", {}).items() if 0 <= rate < math.inf
        }
        warmup = self._stated(_WARMUPS)
        return Rates.of(logged, round(warmup or 0)) if any(logged.values()) else None

    def _outline(self, last_step: int) -> Outline:
        logged, warmup = self._logged, self._stated(_WARMUPS)
        if warmup is None:
            warmup = logged.steps[logged.values.argmax()] if logged else _USUAL_WARMUP * last_step
        is_warming = not logged or logged.last_step < warmup
        peak = self.run["learning_rate"] if is_warming else None
        return Outline(peak or (logged.peak if logged else 1), round(warmup), self.now, last_step)

    def _with_floor(self, named: Named, outline: Outline) -> Named:
        """The floor is as given or stated, or the one that the logged rates are heading for."""
        if "floor" in named.arguments or "floor" not in named.settled:
            return named
        logged, floor = self._logged, self._stated(_FLOORS)
        if floor is not None and floor < outline.peak < 1:
            return named.but(floor=floor / outline.peak)
        if logged:
            steps = logged.steps[logged.steps >= outline.warmup_steps]
            fall = SHAPES[named.name].fall(steps, outline, named.settled)
            if fall.max(initial=0) > 2 * _SAME_RATE:
                kept = 1 - (1 - logged.at(steps) / outline.peak) @ fall / (fall @ fall)
                heading = named.but(floor=round(float(np.clip(kept, 0, 1)), 2))
                return heading if kept < 0.9 and self._follows(heading, outline) else named
        return named

    def _follows(self, named: Named, outline: Outline) -> bool:
        if not (logged := self._logged):
            return True
        steps = logged.steps[logged.steps > outline.warmup_steps]
        gaps = np.abs(named.rates(outline).at(steps) - logged.at(steps))
        return bool(gaps.max(initial=0) <= _SAME_RATE * outline.peak)

    def _own_schedule(self, outline: Outline) -> Named:
        """The one that it names, or else the one usual decay that its rates have followed."""
        if stated := self.run["lr_schedule"]:
            return self._with_floor(Named.parse(stated), outline)
        usual = (self._with_floor(Named(name, {}), outline) for name in ("cosine", "linear"))
        fitting = [each for each in usual if self._logged and self._follows(each, outline)]
        if len(fitting) != 1 or "floor" not in fitting[0].arguments:
            raise UsageError(
                f"The schedule of {self.run['run']!r} is unknown. Give {option('--schedule')}:"
                f" one of {', '.join(SHAPES)}, or a table with the columns step and learning_rate."
            )
        return fitting[0]

    def _past(self) -> Rates | None:
        """The rates so far: as logged, or else by the schedule that it names."""
        if (logged := self._logged) or not self.run["lr_schedule"]:
            return logged
        outline = self._outline(self.run["planned_steps"] or self.now)
        try:
            return self._own_schedule(outline).rates(outline)
        except UsageError:
            return None

    def _by_table(self, table: dict[int, float]) -> Scheduled:
        """A table whose highest rate is 1 gives shares of the peak."""
        later = Rates.of(table, round(self._stated(_WARMUPS) or 0))
        if later.peak == 1:
            later = replace(later, values=later.values * self._outline(later.last_step).peak)
        past = self._logged
        if min(table) >= self.now:
            past = self._past() or Rates.of({self.now: later.at(min(table)).item()}, 1)
            ahead = later.steps >= max(min(table), self.now + 1)
            steps = np.r_[self.now, later.steps[ahead]]
            later = Rates(steps, np.r_[past.at(self.now), later.values[ahead]])
        elif past and past.last_step < self.now:
            return Scheduled(past.then(past.last_step, later), "a table", [])
        return Scheduled(past.then(self.now, later) if past else later, "a table", [])

    def _by_name(self, given: Named | None, last_step: int | None) -> Scheduled:
        is_cooldown = bool(given and given.name == "cooldown")
        usual = round(self.now * (1 + _COOLDOWN)) if is_cooldown else self.run["planned_steps"]
        if not (last_step := last_step or usual):
            raise UsageError(
                f"{self.run['run']!r} does not say at which step it ends. Give {option('--steps')}."
            )
        self._check_end(last_step)
        outline, past = self._outline(last_step), self._past()
        named = self._with_floor(given, outline) if given else self._own_schedule(outline)
        warnings = []
        if unstated := [name for name in named.settled if name not in named.arguments]:
            warnings.append(
                f"Not known of the schedule, and taken as usual: {', '.join(unstated)}."
            )
        if not given and not self._follows(named, outline):
            warnings.append(f"The logged learning rates do not follow {named}.")
        if is_cooldown and past:
            outline = replace(outline, peak=past.at(self.now).item())
        later = named.rates(outline)
        return Scheduled(past.then(self.now, later) if past else later, str(named), warnings)

    def scheduled(self, given: Named | dict[int, float] | None, last_step: int | None) -> Scheduled:
        """The rates so far, and after them those of the given schedule or of its own."""
        if isinstance(given, dict):
            self._check_end(max(given))
            return self._by_table(given)
        return self._by_name(given, last_step)

    def _check_end(self, last_step: int) -> None:
        if last_step <= self.now:
            raise LedgerError(
                f"{self.run['run']!r} has reached step {self.now:,}, and the schedule ends at"
                f" {last_step:,}, so nothing is left to forecast."
            )

    def refuse_if_not_finite(self) -> None:
        if not math.isfinite(last := self.curves[self.metric][self.now]):
            raise LedgerError(
                f"{self.run['run']!r} has diverged: its {self.metric} is {last} at step"
                f" {self.now:,}."
            )

    def training(self, rates: Rates) -> Training:
        self.refuse_if_not_finite()
        name = self.run["run"]
        steps, losses = np.array(sorted(self.curves[self.metric].items()), float).T
        usable = np.isfinite(losses) & (losses > 0) & (steps > 0)
        batch = self.run["batch_tokens"] or (self.run["processed_tokens"] or 0) / max(self.now, 1)
        heat = curve_law.heat_of(rates.peak, self.run["params"], batch)
        training = Training(steps[usable], losses[usable], rates, heat)
        if not training.can_be_fitted:
            raise LedgerError(
                f"{name!r} has too few points to forecast from: it takes {curve_law.LEAST_POINTS}"
                f" values of {self.metric} after the warm-up, which ends at step"
                f" {rates.warmup_steps:,}."
            )
        stretches = np.array_split(training.losses, min(len(training.losses), 30))
        levels = [float(np.median(each)) for each in stretches]
        if levels[-1] > _DIVERGED * min(levels):
            raise LedgerError(
                f"{name!r} has diverged, or overfits: its {self.metric} has risen from"
                f" {min(levels):.4g} to {levels[-1]:.4g}. Forecast it once it has recovered."
            )
        return training

    def finished(self) -> Training | None:
        """The whole of a run that has ended; None if its curve or its rates cannot serve."""
        if not (past := self._past()) or self.metric not in self.curves:
            return None
        try:
            return self.training(past.until(self.now))
        except LedgerError:
            return None
