"""Learning-rate schedules: the rate at every step, from a table or from a name."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.scaling.solver import Array

_KNOTS = 1000
_NEAR_PEAK = 0.98


@dataclass(frozen=True)
class Rates:
    """The learning rate at some steps. Between two of them it changes linearly."""

    steps: Array
    values: Array

    @classmethod
    def of(cls, rates: Mapping[int, float], warmup_steps: int | None = None) -> "Rates":
        """Before the first step that is given, the rate rises from 0 until the warm-up's end."""
        first = min(rates)
        known = {0: 0.0, min(warmup_steps or first, first): rates[first]} | dict(rates)
        steps, values = np.array(sorted(known.items()), float).T
        return cls(steps, values)

    @property
    def last_step(self) -> int:
        return int(self.steps[-1])

    @property
    def peak(self) -> float:
        return float(self.values.max())

    @property
    def warmup_steps(self) -> int:
        return int(self.steps[np.argmax(self.values >= _NEAR_PEAK * self.peak)])

    def at(self, steps: Array | float) -> Array:
        return np.asarray(np.interp(steps, self.steps, self.values))

    def until(self, step: int) -> "Rates":
        steps = np.r_[self.steps[self.steps < step], step]
        return Rates(steps, self.at(steps))

    def then(self, step: int, later: "Rates") -> "Rates":
        """These rates up to a step, and the later ones after it."""
        before, after = self.until(step), np.union1d(later.steps[later.steps > step], [step + 1])
        return Rates(np.r_[before.steps, after], np.r_[before.values, later.at(after)])


Arguments = Mapping[str, float]


@dataclass(frozen=True)
class Outline:
    """What a run knows of its schedule. `now` is the last step that it has taken."""

    peak: float
    warmup_steps: int
    now: int
    last_step: int


@dataclass(frozen=True)
class Shape:
    """`fall` gives, by step, the share of the way from the peak down to the floor."""

    fall: Callable[[Array, Outline, Arguments], Array]
    defaults: Arguments


def _between(steps: Array, start: float, end: float) -> Array:
    return ((steps - start) / max(end - start, 1)).clip(0, 1)


def _linear(steps: Array, run: Outline, _: Arguments) -> Array:
    return _between(steps, run.warmup_steps, run.last_step)


def _cosine(steps: Array, run: Outline, given: Arguments) -> Array:
    return np.asarray((1 - np.cos(np.pi * _linear(steps, run, given))) / 2)


def _wsd(steps: Array, run: Outline, given: Arguments) -> Array:
    return _between(steps, (1 - given["decay"]) * run.last_step, run.last_step)


def _steps(steps: Array, run: Outline, given: Arguments) -> Array:
    drops = sum(steps > given[name] * run.last_step for name in ("first", "second"))
    return np.asarray(1 - given["factor"] ** drops)


def _cooldown(steps: Array, run: Outline, _: Arguments) -> Array:
    return _between(steps, run.now, run.last_step)


SHAPES = {
    "cosine": Shape(_cosine, {"floor": 0.1}),
    "linear": Shape(_linear, {"floor": 0}),
    "wsd": Shape(_wsd, {"decay": 0.2, "floor": 0}),
    "constant": Shape(lambda steps, *_: np.zeros_like(steps), {}),
    "steps": Shape(_steps, {"first": 0.8, "second": 0.9, "factor": 0.316}),
    "cooldown": Shape(_cooldown, {"floor": 0}),
}
_SPELLINGS = {
    "wsd": r"wsd|warmup.?stable.?decay|trapezoid\w*",
    "cosine": r"cos(?:ine)?(?:.?(?:decay|annealing|annealinglr))?",
    "linear": r"linear(?:.?decay)?",
    "constant": r"const(?:ant)?",
    "steps": r"(?:multi.?)?steps?(?:lr)?",
    "cooldown": r"cool.?down",
}
_SUFFIX = r"(?:.?with.?(?:warmup|min.?lr))?"


@dataclass(frozen=True)
class Named:
    """A schedule by its name, as in `wsd:decay=0.1,floor=0`. Its arguments are shares."""

    name: str
    arguments: Arguments

    @classmethod
    def parse(cls, text: str) -> "Named":
        spelled, _, listed = text.strip().lower().partition(":")
        names = [
            name for name, own in _SPELLINGS.items() if re.fullmatch(f"(?:{own}){_SUFFIX}", spelled)
        ]
        if not names:
            raise UsageError(
                f"The schedule {text!r} is no file, and none of these: {', '.join(SHAPES)}. Any"
                " other is given as a table with the columns step and learning_rate."
            )
        allowed = SHAPES[names[0]].defaults
        given = dict(pair.strip().partition("=")[::2] for pair in listed.split(",") if pair.strip())
        if unknown := given.keys() - allowed.keys():
            raise UsageError(
                f"The schedule {names[0]} has no {min(unknown)!r}. It takes:"
                f" {', '.join(allowed) or 'nothing'}."
            )
        return cls(names[0], {name: quantities.share(value, name) for name, value in given.items()})

    @property
    def settled(self) -> Arguments:
        return {**SHAPES[self.name].defaults, **self.arguments}

    def but(self, **changes: float) -> "Named":
        return Named(self.name, {**self.arguments, **changes})

    def __str__(self) -> str:
        listed = ",".join(f"{name}={value:g}" for name, value in self.settled.items())
        return f"{self.name}:{listed}" if listed else self.name

    def rates(self, run: Outline) -> Rates:
        steps = np.linspace(0, run.last_step, _KNOTS).round()
        steps = np.union1d(steps, [run.warmup_steps, run.now])
        fall = SHAPES[self.name].fall(steps, run, self.settled)
        rise = _between(steps, 0, run.warmup_steps) if run.warmup_steps else 1
        return Rates(steps, run.peak * rise * (1 - fall * (1 - self.settled.get("floor", 0))))
