"""A run's accuracies: from its table's columns, from its log, and from results files."""

import math
from collections.abc import Iterator

from dataledger.model import tasks
from dataledger.model.run import Curves, RunAccuracy, RunFacts
from dataledger.model.values import Row


def _stated(facts: RunFacts, curves: Curves) -> Iterator[RunAccuracy]:
    for name, curve in curves.items():
        step = next(reversed(curve))
        yield RunAccuracy(name, curve[step], step)
    for name, value in (facts.config or {}).items():
        if type(value) in (int, float):
            yield RunAccuracy(name, value)
    yield from facts.accuracies or ()


def accuracy_rows(run: str, facts: RunFacts, curves: Curves) -> Iterator[Row]:
    """Of several scores on one task, that of the latest checkpoint."""
    by_step = sorted(_stated(facts, curves), key=lambda s: math.inf if s.step is None else s.step)
    for score in {score.name: score for score in by_step}.values():
        if (task := tasks.task_of(score.name)) and math.isfinite(score.value):
            yield {
                "run": run,
                "name": score.name,
                "task": task,
                "value": score.value,
                "step": score.step,
                "chance": tasks.chance_of(task),
                "set_pattern": tasks.pattern_of(tasks.benchmark_of(task)),
            }
