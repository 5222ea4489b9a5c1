"""The SQL box."""

import re

import duckdb
from flask import Blueprint, request

from dataledger import quantities
from dataledger.errors import LedgerError
from dataledger.model.events import RevisionEvent
from dataledger.query import named_queries
from dataledger.query.sandbox import only_reading
from dataledger.query.traps import notes_on
from dataledger.store import sql_files
from dataledger.views.viewer.context import asked, page, sql, store

pages = Blueprint("queries", __name__)
_MOST_ROWS, _MOST_CHARACTERS = 200, 500


def _cell(value: object) -> str:
    if isinstance(value, float):
        return quantities.figures(value)
    text = "NULL" if value is None else f"{value:,}" if type(value) is int else str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


@pages.get("/sql")
def box() -> str:
    store().require()
    query, columns, rows, failure = asked("query"), [], [], None
    named = sql_files.texts("queries")
    text = named.get(query, query)
    wanted = dict.fromkeys(re.findall(r"\$([a-z_]+)\b", re.sub("'[^']*'", "", text)))
    values = {name: request.args.get(f"${name}", "") for name in wanted}
    if text and all(values.values()):
        try:
            found = only_reading(sql(), text, values, _MOST_ROWS + 1)
            columns, rows = found.columns, [list(map(_cell, row)) for row in found.rows]
        except (LedgerError, duckdb.Error) as error:
            failure = str(error)
    held = len({event.revision for event in store().journal.events(RevisionEvent)})
    return page(
        "sql",
        "SQL",
        query=text,
        values=values,
        columns=columns,
        rows=rows[:_MOST_ROWS],
        has_more=len(rows) > _MOST_ROWS,
        failure=failure,
        notes=notes_on(text, values, held),
        schema=sql().ask("viewer.schema"),
        named=named_queries(),
    )
