"""The home page, and the page of one revision."""

from flask import Blueprint

from dataledger.model.constants import HELD_OUT
from dataledger.model.events import NameEvent, RunEvent
from dataledger.store import revisions
from dataledger.views import data
from dataledger.views.records import statement
from dataledger.views.viewer.context import commands, page, resolved, sql, store

pages = Blueprint("datasets", __name__)


@pages.get("/")
def home() -> str:
    rows = sql().ask("summary.datasets") if store().exists else []
    latest = [row for row in rows if row["is_latest"]]
    return page(
        "home",
        "Datasets",
        datasets=latest,
        every=rows,
        root=store().root,
        has_runs=bool(store().journal.events(RunEvent)),
    )


@pages.get("/datasets/<ref>")
def dataset(ref: str) -> str:
    found = resolved(ref)
    lineage = data.summaries(store(), sql(), found)
    has_held_out = any(lineage[-1].stages[split]["documents"] for split in HELD_OUT)
    names = {event.revision: event.name for event in reversed(store().journal.events(NameEvent))}
    counting = f"SELECT count(*) AS runs FROM ({statement('runs')})"
    return page(
        "dataset",
        found.name,
        summary=lineage[-1],
        funnel=(funnel := data.funnel(store(), sql(), lineage)),
        cut_tokens=data.cut_tokens(lineage, funnel),
        ingest=lineage[0],
        is_held=lambda revision: revisions.holds(store(), revision),
        ancestors=revisions.lineage(store(), found.revision),
        names=names,
        children=sql().rows("FROM internal.datasets WHERE parent = ?", [found.revision]),
        scores=list(revisions.score_events(store(), found.revision)),
        audits=sql().ask("report.audits", revision=found.revision),
        audit_command=commands().audit(found, has_held_out=has_held_out),
        runs=sql().rows(counting, {"search": "", "revision": found.revision})[0]["runs"],
    )
