"""The SQL box."""

import re

import duckdb
from flask import Blueprint, request

from dataledger import quantities
from dataledger.errors import LedgerError
from dataledger.model.events import RevisionEvent
from dataledger.model.manifest import Ref
from dataledger.query import named_queries
from dataledger.query.reading import Answer, only_reading, parameters
from dataledger.query.traps import notes_on
from dataledger.store import revisions, sql_files
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import asked, gate, page, sql, store, viewer

pages = Blueprint("queries", __name__)
_MOST_ROWS, _MOST_CHARACTERS = 200, 500


def _cell(value: object, is_exact: bool) -> str:
    if isinstance(value, float) and not is_exact:
        return quantities.figures(value)
    text = "NULL" if value is None else f"{value:,}" if type(value) is int else str(value)
    most = marks.MOST_SHOWN // 10 if is_exact else _MOST_CHARACTERS
    return text if len(text) <= most else f"{text[:most]}…"


def _admit(answer: Answer, query: str) -> None:
    """Pass the splits of the datasets that a query names, or else of all, through the gate."""
    gate().purpose = "a query in the viewer, which may have read it"
    datasets = sql().rows("SELECT name, revision, is_latest FROM internal.named WHERE NOT retired")
    latest = [row for row in datasets if row["is_latest"]]
    named = [row for row in latest if re.search(rf"'{re.escape(row['name'])}[':]", query)]
    named += [row for row in datasets if re.search(f"['@]{row['revision'][:4]}", query)]
    for row in named or latest:
        lineage = revisions.lineage(store(), row["revision"])
        for split in sorted(answer.splits):
            if any(each.stages[split]["documents"] for each in lineage):
                gate().admit_split(Ref(row["revision"], row["name"], split))
    for row in sql().rows("FROM audits WHERE clean < items") if answer.reads_items else ():
        gate().admit_set(row["eval_set"], row["eval_sha256"])


@pages.get("/sql")
def box() -> str:
    store().require()
    text = sql_files.texts("queries").get(asked("query"), asked("query"))
    values = {name: request.args.get(f"${name}", "") for name in parameters(text)}
    answer, failure = Answer([], [], set(), False), None
    if text and all(values.values()):
        try:
            answer = only_reading(sql(), text, values, _MOST_ROWS + 1)
        except (LedgerError, duckdb.Error) as error:
            failure = str(error)
    if answer.rows and (answer.splits or answer.reads_items):
        _admit(answer, " ".join([text, *map(sql_files.literal, values.values())]))
    held = len({event.revision for event in store().journal.events(RevisionEvent)})
    return page(
        "sql",
        "SQL",
        query=text,
        values=values,
        columns=answer.columns,
        rows=[[_cell(v, bool(asked("exact"))) for v in row] for row in answer.rows[:_MOST_ROWS]],
        has_more=len(answer.rows) > _MOST_ROWS,
        failure=failure,
        notes=notes_on(text, values, held),
        schema=viewer().remembered("schema", lambda: sql().ask("viewer.schema")),
        named=named_queries(),
    )
