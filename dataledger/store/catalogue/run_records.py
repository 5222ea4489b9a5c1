"""All that the ledger holds of a run, read together: its facts, its log and what its ranks saw."""

from dataclasses import dataclass

from dataledger.consumption.summary import Consumption, Planned, consumption
from dataledger.model.events import ExportEvent, PredictionEvent, RunEvent
from dataledger.model.run import LIVE, RunFacts
from dataledger.store import revisions, runs, seen
from dataledger.store.catalogue.run_totals import Totals, totals_of
from dataledger.store.root import Store
from dataledger.store.runs import Log


@dataclass(frozen=True)
class Stage:
    """A run of a lineage, of which the lineage has the first `tokens`, up to its `step`."""

    record: "RunRecord"
    step: int | None
    tokens: int | None


@dataclass(frozen=True)
class RunRecord:
    """`earlier` has the stages before it, the first one first."""

    name: str
    facts: RunFacts
    log: Log
    consumption: Consumption | None
    totals: Totals
    earlier: list[Stage]
    predictions: list[PredictionEvent]

    def stages(self, step: int | None = None) -> list[Stage]:
        """Its lineage up to one of its steps, or to its last."""
        tokens = self.totals.tokens_after(step)
        return [*self.earlier, Stage(self, self.totals.last_step if step is None else step, tokens)]


def _planned(store: Store, facts: RunFacts, tokens: int) -> dict[str, Planned]:
    """A mixture's export has its repeats in one file, and Megatron shuffles its epochs together."""
    plan = revisions.manifest(store, facts.mixture.revision).mixture if facts.mixture else None
    epochs = {part.name: part.epochs for part in plan.parts} if plan else {}
    exports = store.journal.events(ExportEvent, export_id=facts.export)
    is_megatron = any(event.format == "megatron" for event in exports)
    whole = max(tokens, (facts.batch_tokens or 0) * (facts.planned_steps or 0)) * is_megatron
    planned = {}
    for each in facts.datasets or ():
        weight, unique = each.weight or 0, each.unique_tokens or 1
        mixed = max(epochs.get(each.name, 0), whole * weight / unique)
        planned[each.name if plan else each.revision] = Planned(each.name, weight, unique, mixed)
    return planned


def _consumption(store: Store, event: RunEvent, log: Log) -> Consumption | None:
    facts = event.facts
    if not (kept := seen.trained_on(store, event, log)):
        return None
    file = None if facts.pending else seen.reference_file(store, facts)
    reference = (file, seen.reference(store, file)) if file else None
    return consumption(kept, facts.context_length, reference, _planned(store, facts, kept.tokens))


class RunRecords:
    """Reads the runs that others were started from only once."""

    def __init__(self, store: Store, latest: dict[str, RunEvent]) -> None:
        self._store, self._latest = store, latest
        self._parents: dict[str, RunRecord] = {}

    def _stages_before(self, facts: RunFacts) -> list[Stage]:
        if (name := facts.parent_run) is None or name not in self._latest:
            return []
        if name not in self._parents:
            self._parents[name] = self.read(name)
        return self._parents[name].stages(facts.parent_step)

    def read(self, name: str) -> RunRecord:
        store, event = self._store, self._latest[name]
        facts, log = event.facts, runs.replay(runs.log_bytes(store, event))
        if facts.status == LIVE and not runs.is_logging(store, runs.log_key(name)):
            facts = facts.but(status="interrupted")
        measured = _consumption(store, event, log)
        earlier = self._stages_before(facts)
        parent_step = earlier[-1].step if earlier else None
        inherited = sum(stage.tokens or 0 for stage in earlier)
        totals = totals_of(facts, log.curves, measured, parent_step, inherited)
        predictions = store.journal.events(PredictionEvent, run=name)
        return RunRecord(name, facts, log, measured, totals, earlier, predictions)
