"""Gather the report's contents, and write the page."""

import base64
import hashlib

from markupsafe import Markup

from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.forecast import plans
from dataledger.model.manifest import Ref
from dataledger.model.results import Report
from dataledger.model.scaling import Law, Plan
from dataledger.query import Session
from dataledger.scaling import accounting, planning
from dataledger.scaling.planning import Budget
from dataledger.scaling.recommending import Cluster
from dataledger.settings.scaling import ReportSettings
from dataledger.storage import files
from dataledger.store import revisions
from dataledger.store.journal import now
from dataledger.store.root import Store
from dataledger.views import plotting, verdict
from dataledger.views.commands import Commands
from dataledger.views.data import Dataset, dataset
from dataledger.views.held_out import Gate
from dataledger.views.pages import environment
from dataledger.views.training import Training, training

_TOKENS_A_PARAMETER, _NEXT_RUN = 20, 10


def _budget(data: Dataset | None, study: Training) -> tuple[float, str]:
    """A budget to show the laws at when the user gave none, and what it is."""
    if data and (tokens := data.summary.unique_tokens):
        why = f"one epoch at {_TOKENS_A_PARAMETER} tokens a parameter, Chinchilla's approach 1"
        return accounting.flops(tokens / _TOKENS_A_PARAMETER, tokens), why
    largest = max((point["flops"] or 0 for point in study.points), default=0)
    return _NEXT_RUN * largest, f"{_NEXT_RUN} times the largest run"


def _plan(store: Store, data: Dataset | None, flops: float, law: Law | None) -> Plan | None:
    """The fit that the report shows leads the plan."""
    measured = None
    if data and data.summary.unique_tokens:
        ref = Ref(data.summary.revision, data.summary.name)
        measured = plans.measured(store, str(ref), None, Execution())
    if flops < 1e3:
        return None
    budget = Budget(flops, unique_tokens=measured.unique_tokens if measured else None)
    leader = law.name if law and planning.can_plan(law, budget) else None
    return plans.plan(store, budget, (), measured, Cluster(), leader=leader)


def write(store: Store, sql: Session, spec: ReportSettings) -> Report:
    store.refuse_inside(spec.out)
    asked = revisions.resolve(store, spec.dataset) if spec.dataset else None
    gate, commands = Gate(f"evidence in the report {spec.out}"), Commands(store)
    data, study = dataset(store, sql, spec.dataset, gate), training(store, sql, spec.fit, asked)
    if not (data or study.points or study.others):
        raise LedgerError("The ledger has no dataset and no run, so there is nothing to report.")
    flops, assumed = (spec.flops, None) if spec.flops else _budget(data, study)
    plan = _plan(store, data, flops, study.law)
    points = verdict.points(data, None if assumed else plan, commands)
    ready = all(point.level != verdict.BLOCKS for point in points)
    name = data.summary.name if data else None
    headline = verdict.headline(name, points, spec.flops)
    report = Report(
        path=spec.out,
        dataset=name,
        ready=ready,
        points=points,
        headline=headline,
        size_checked=bool(data and spec.flops),
    )
    script = plotting.script()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment().get_template("page.html")
    page = template.render(
        report=report,
        data=data,
        study=study,
        plan=plan,
        assumed=assumed,
        lacks_data=verdict.lacks_data(plan),
        time=now(),
        gate=gate,
        script=Markup(script),
        script_digest=digest,
    )
    with files.draft(spec.out.parent) as draft:
        draft.write_text(page, "utf-8")
        gate.record(store, [])
        draft.replace(spec.out)
    return report
