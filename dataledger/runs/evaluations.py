"""Add an evaluation's scores to the run whose model it scored."""

from collections.abc import Collection, Sequence

from dataledger.model.events import RunEvent
from dataledger.model.run import RunAccuracy


def run_of(model: str, runs: Collection[str]) -> str:
    """The run that has the name of the most of a model's path; else the path's last piece."""
    named = [name for name in runs if f"/{name}/" in f"/{model}/"]
    return max(named, key=lambda name: (len(name), model.rfind(name)), default=model.split("/")[-1])


def with_scores(event: RunEvent, old: RunEvent | None, scores: Sequence[RunAccuracy]) -> RunEvent:
    """A run keeps the scores that it had, also when its own log is imported again."""
    earlier = old.facts.accuracies if old else None
    merged = {(score.name, score.step): score for score in (*(earlier or ()), *scores)}
    return RunEvent(
        event.run, event.facts.but(accuracies=list(merged.values()) or None), files=event.files
    )
