"""Any other table: a run a row, or with a step column a point a row."""

import logging
from collections import defaultdict
from collections.abc import Iterator

from dataledger.errors import InputError, UsageError, option
from dataledger.readers import numbers
from dataledger.runs.importers.columns import LOSSES, WORDS
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.importers.table import Line, Table

log = logging.getLogger(__name__)
_OF_A_RUN = {"params", "params_total", "params_non_embedding", "tokens", *LOSSES}


def _rows(table: Table, lines: list[Line]) -> Iterator[Imported]:
    for line in lines:
        run = table.run(line, set())
        if run.settings.keys() - WORDS - {"config"}:
            yield run
        else:
            log.warning("%s: %s has no size and no loss, and is not read.", table.uri, line[0])


def _curves(table: Table, lines: list[Line]) -> Imported:
    """A column that never changes is a setting, unless it is a loss or counts tokens."""
    columns = list(dict.fromkeys(column for _, record in lines for column in record))
    names = {column: role for role, (column, _) in table.roles.items()}
    curves = {}
    for column in (c for c in columns if names.get(c) not in ("step", *WORDS)):
        points = table.points(lines, column)
        always = names.get(column) in (*LOSSES, "tokens") or "loss" in column.lower()
        if points and (always or len(set(points.values())) > 1):
            curves[column] = points
    filled = {c: v for _, record in lines for c, v in record.items() if not numbers.is_blank(v)}
    run = table.run((lines[-1][0], filled), {*curves, table.roles["step"][0]})
    run.curves = {
        names[c] if names.get(c) in (*LOSSES, "tokens") else c: p for c, p in curves.items()
    }
    return run


def read(file: LogFile) -> list[Imported]:
    table = file.table
    if not table.lines:
        return []
    listed = ", ".join(table.columns[:40])
    for name, own in file.mapping.items():
        if own not in table.columns:
            raise UsageError(f"{option('--map')} {name}={own}: {table.uri} has only {listed}.")
    if "step" not in table.roles:
        if not table.roles.keys() & _OF_A_RUN:
            raise InputError(
                f"{table.uri}: no column is known as params, tokens or a loss. Name them, as in "
                f"{option('--map')} params=COLUMN. The columns are: {listed}."
            )
        return list(_rows(table, table.lines))
    groups: defaultdict[object, list[Line]] = defaultdict(list)
    for line in table.lines:
        key = [table.value(line, role) for role in ("run", "params", "params_total", "seed")]
        groups[key[0] if "run" in table.roles else tuple(key)].append(line)
    found = [_curves(table, group) for group in groups.values()]
    for run in found:
        run.choose_validation(file.mapping)
    return found
