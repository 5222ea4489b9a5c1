"""Runs that begin with another run's weights."""

from collections.abc import Iterator, Mapping

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.events import RunEvent
from dataledger.model.run import RunFacts
from dataledger.store import runs
from dataledger.store.root import Store


def _ancestry(latest: Mapping[str, RunEvent], name: str | None) -> Iterator[str]:
    while name is not None:
        yield name
        name = latest[name].facts.parent_run if name in latest else None


def with_parent(store: Store, name: str, facts: RunFacts, given: str) -> RunFacts:
    """The facts of a run that began at `given`, which is RUN or RUN@STEP."""
    latest, flag = runs.latest(store), option("--init-from")
    parent, _, step = (
        (given, "", "") if given in latest or "@" not in given else given.rpartition("@")
    )
    before = runs.find(store, parent).facts
    if before.archived:
        raise LedgerError(f"Run {parent!r} is archived, so no run can begin with it.")
    if name in _ancestry(latest, parent):
        raise UsageError(f"{flag} {parent} would make {name!r} a stage of itself.")
    number = quantities.count(step, f"The step of {flag}", least=0) if step else None
    if number and before.status == "finished" and not before.parent_run:
        logged = runs.replay(runs.log_bytes(store, latest[parent])).curves.values()
        if 0 < (last := max([before.steps or 0, *map(max, logged)])) < number:
            raise UsageError(f"{flag}: {parent!r} took only {last:,} steps.")
    return facts.but(parent_run=parent, parent_step=number)


def refuse_if_continued(store: Store, name: str, leaving: set[str]) -> None:
    """A stage's facts must stay in the relations for as long as a run that rests on it does."""
    for event in runs.latest(store).values():
        if event.facts.parent_run == name and not event.facts.archived and event.run not in leaving:
            raise LedgerError(f"Run {event.run!r} began with {name!r}. Archive that one too.")
