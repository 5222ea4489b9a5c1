"""Gather the report's contents, and write the page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from dataledger import __version__, quantities
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.forecast import plans
from dataledger.query import Session
from dataledger.report import charts, verdict
from dataledger.report.data import Dataset, dataset
from dataledger.report.drawing import visible
from dataledger.report.training import Training, training
from dataledger.scaling import accounting, forms, predicting
from dataledger.scaling.planning import Budget
from dataledger.store import files, revisions
from dataledger.store.folder import Store
from dataledger.store.journal import now

_TOKENS_A_PARAMETER, _NEXT_RUN = 20, 10


@dataclass(frozen=True)
class Request:
    out: Path
    dataset: str | None
    fit: str | None
    flops: float | None


@dataclass(frozen=True)
class Report:
    """`ready` is whether nothing that was checked blocks a run; `points` say what that was."""

    path: Path
    dataset: str | None
    ready: bool
    points: list[verdict.Point]
    headline: str
    size_checked: bool


def _budget(data: Dataset | None, study: Training) -> tuple[float, str]:
    """A budget to show the laws at when the user gave none, and what it is."""
    if data and (tokens := data.summary.unique_tokens):
        why = f"one epoch at {_TOKENS_A_PARAMETER} tokens a parameter, Chinchilla's approach 1"
        return accounting.flops(tokens / _TOKENS_A_PARAMETER, tokens), why
    largest = max((point["flops"] for point in study.points), default=0)
    return _NEXT_RUN * largest, f"{_NEXT_RUN} times the largest run"


def _plan(store: Store, data: Dataset | None, flops: float) -> plans.Plan | None:
    measured = None
    if data and data.summary.unique_tokens:
        ref = revisions.Ref(data.summary.revision, data.summary.name)
        measured = plans.measured(store, str(ref), None, Execution())
    return plans.plan(store, Budget(flops), (), measured, None) if flops >= 1e3 else None


def _template() -> jinja2.Template:
    def finalize(value: Any) -> Any:
        return visible(value) if type(value) is str else "" if value is None else value

    def number(value: Any, form: str = ",") -> str:
        return "–" if value is None else format(value, form)

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
    )
    pages.filters |= {"n": number, "short": quantities.short, "beyond": predicting.beyond}
    pages.globals |= {"charts": charts, "forms": forms, "version": __version__}
    return pages.get_template("page.html")


def write(store: Store, sql: Session, request: Request) -> Report:
    store.refuse_inside(request.out)
    data, study = dataset(store, sql, request.dataset), training(store, sql, request.fit)
    if not (data or study.points or study.others):
        raise LedgerError("The ledger has no dataset and no run, so there is nothing to report.")
    flops, assumed = (request.flops, None) if request.flops else _budget(data, study)
    plan = _plan(store, data, flops)
    points = verdict.points(data, None if assumed else plan)
    ready = all(point.level != verdict.BLOCKS for point in points)
    name = data.summary.name if data else None
    headline = verdict.headline(name, points, request.flops)
    report = Report(request.out, name, ready, points, headline, bool(data and request.flops))
    contents = {"data": data, "study": study, "plan": plan, "assumed": assumed, "time": now()}
    with files.draft(request.out.parent) as draft:
        draft.write_text(_template().render(report=report, **contents), "utf-8")
        draft.replace(request.out)
    shown = [audit for audit in data.audits if audit["hits"]] if data else []
    purpose = f"evidence in the report {request.out}"
    revisions.log_access(
        store, [revisions.access(a["eval_set"], purpose, None, a["eval_sha256"]) for a in shown]
    )
    return report
