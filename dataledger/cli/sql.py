"""The sql command and its formats."""

from __future__ import annotations

import csv
import itertools
import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from dataledger import lazy
from dataledger.cli import output, spreadsheet
from dataledger.cli.base import command, pairs
from dataledger.errors import UsageError

with lazy.imports():
    from dataledger.query import sessions


if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.values import Json
    from dataledger.query import Result

_MOST_ROWS, _MOST_CHARACTERS = 1000, 200


def _table(result: Result) -> None:
    def shown(value: Json) -> Json:
        if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
            return f"{value[:_MOST_CHARACTERS]}..."
        return "NULL" if value is None else value

    output.table(
        result.columns, ([*map(shown, r)] for r in itertools.islice(result.rows, _MOST_ROWS))
    )
    if next(result.rows, None):
        click.echo(
            f"The first {_MOST_ROWS:,} rows; --format csv or json prints them all.", err=True
        )


def _csv(result: Result) -> None:
    def shown(value: Json) -> Json:
        if isinstance(value, str):
            return output.safe(value, lines=True) if terminal else value
        if isinstance(value, list | dict | bool):
            return output.to_json(value)
        return value.hex() if isinstance(value, bytes) else value

    terminal = sys.stdout.isatty()
    writer = csv.writer(_Lines())
    writer.writerows(map(shown, row) for row in itertools.chain([result.columns], result.rows))


class _Lines:
    """Ends rows with \\n. The csv module quotes a lone \\r only while it ends them with \\r\\n."""

    def write(self, row: str) -> None:
        sys.stdout.write(row[:-2] + "\n")


def _json(result: Result) -> None:
    nested = [
        name for name, kind in zip(result.columns, result.types, strict=True) if kind == "JSON"
    ]
    sys.stdout.write("[")
    for number, row in enumerate(result.rows):
        record = dict(zip(result.columns, row, strict=True))
        record |= {name: json.loads(record[name] or "null") for name in nested}
        sys.stdout.write((",\n " if number else "") + output.to_json(record))
    sys.stdout.write("]\n")


_FORMATS = {"table": _table, "csv": _csv, "json": _json}


@command(None)
@click.argument("query", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice([*_FORMATS, "xlsx"], False),
    default="table",
    help="A table cuts long text. CSV is exact, so a spreadsheet may run a cell that begins with ="
    " as a formula; xlsx keeps it text.",
)
@click.option("--out", type=click.Path(dir_okay=False), help="A file in place of standard output.")
@click.option("--param", "params", multiple=True, metavar="KEY=VALUE", help="A value for $KEY.")
def sql(
    ledger: Ledger,
    query: str | None,
    form: str,
    out: str | None,
    params: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run read-only SQL, or a named query, on the ledger.

    With no QUERY, list the named queries; `relations` and `columns` describe the schema. With -,
    read it from standard input.

    Example:
      dataledger sql "SELECT source, count(*) FROM docs('web') GROUP BY 1"
      dataledger sql "FROM removals WHERE revision = rev('web')"
      dataledger sql duplicate_clusters --param dataset=web
    """

    def show(result: Result) -> None:
        if out:
            ledger.refuse_inside(out)
        if form == "xlsx" and not as_json:
            if not out and sys.stdout.isatty():
                raise UsageError("--format xlsx needs --out FILE.")
            workbook = spreadsheet.workbook(result)
            with click.open_file(out or "-", "wb") as binary:
                binary.write(workbook)
        elif out:
            with click.open_file(out, "w", "utf-8", atomic=True) as file, redirect_stdout(file):
                _FORMATS["json" if as_json else form](result)
        else:
            _FORMATS["json" if as_json else form](result)

    if query is None:
        listed = sessions.named_queries()
        show(
            sessions.Result(list(listed[0]), ["TEXT"] * 3, (tuple(row.values()) for row in listed))
        )
        return
    text = sys.stdin.read() if query == "-" else query
    with ledger.stream(text, pairs(params, "--param")) as result:
        show(result)
    for note in ledger.sql_notes(text, pairs(params, "--param")):
        output.aside(f"Note: {note}")
