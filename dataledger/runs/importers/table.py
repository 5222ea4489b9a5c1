"""A table as people save it, with its columns' roles and its way of writing numbers."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dataledger import readers
from dataledger.errors import InputError, UsageError
from dataledger.model.tasks import task_of
from dataledger.model.values import Json
from dataledger.readers import delimited, numbers
from dataledger.runs.importers.columns import LOSSES, SHAPE, WORDS, assigned
from dataledger.runs.importers.imported import Imported
from dataledger.runs.metric_names import squeezed
from dataledger.settings.runs import SETTINGS

log = logging.getLogger(__name__)
_HEADER_HINTS = (
    "run",
    "step",
    "_step",
    "params",
    "params_total",
    "tokens",
    "loss",
    "val_loss",
    "n",
    "name",
)
_SUMMARIES = ("total", "totals", "sum", "mean", "average", "grandtotal")
Line = tuple[str, readers.Record]


def _lines(source: readers.Source, options: readers.Options) -> tuple[list[Line], str | None]:
    """Each record with its place, and the separator if the file has one."""
    if source.reader != "delimited":
        numbered = enumerate(readers.records(source, options), 1)
        return [(f"record {n}", dict(_flat(record))) for n, record in numbered], None
    layout, lines = delimited.layout_of(source, options), []
    for line, record in delimited.numbered(source, options, layout):
        if isinstance(record, readers.Fault):
            raise record.error(source)
        lines.append((f"line {line}", record))
    return lines, layout.separator


def _flat(record: readers.Record) -> Iterator[tuple[str, Json]]:
    for name, value in record.items():
        nested = isinstance(value, dict) and name in ("config", "summary", "metrics", "params")
        is_own = "unique_tokens_kind" in record
        yield from value.items() if nested and not is_own else [(name, value)]


@dataclass(frozen=True)
class Table:
    uri: str
    lines: list[Line]
    columns: list[str]
    roles: dict[str, tuple[str, int]]
    mark: str | None

    def fault(self, line: Line, column: str, cause: object) -> InputError:
        return InputError(f"{self.uri}: {line[0]}, column {column!r}: {str(cause).rstrip('.')}.")

    def setting(self, line: Line, column: str, name: str, value: Json) -> Json:
        """The value, once it is known to be one that the setting takes."""
        try:
            SETTINGS[name].convert(value, "the value")
        except (UsageError, TypeError, ValueError) as error:
            raise self.fault(line, column, error) from None
        return value

    def value(self, line: Line, role: str) -> Json:
        column, power = self.roles.get(role, ("", 0))
        if numbers.is_blank(cell := line[1].get(column)) or role not in self.roles:
            return None
        if role in WORDS:
            return cell.strip() if isinstance(cell, str) else cell
        try:
            found = numbers.number(cell, self.mark, power, small=role in (*LOSSES, "learning_rate"))
            if role not in LOSSES and found != found:
                return None
            if role.startswith(("params", "tokens", "unique")) and 0 < found < 100:
                raise ValueError(
                    f"{cell!r} is too small; write it like 70B, or head it '{column} (B)'"
                )
            if role not in LOSSES and not 0 <= found < float("inf"):
                raise ValueError(f"{cell!r} is out of range")
            return found
        except ValueError as error:
            raise self.fault(line, column, error) from None

    def extra(self, cell: Json) -> Json:
        """A cell outside the roles: a number if it reads as one."""
        try:
            plain = isinstance(cell, str) and not re.search(r"[a-df-z%]|^0\d", cell.strip(), re.I)
            return numbers.number(cell, self.mark) if plain else cell.strip()
        except (ValueError, AttributeError):
            return cell

    def share(self, line: Line, column: str) -> Json:
        """An accuracy, which may be written with a percent sign."""
        cell = line[1][column]
        is_percent = isinstance(cell, str) and cell.strip().endswith("%")
        value = self.extra(cell.strip().removesuffix("%") if is_percent else cell)
        if type(value) not in (int, float):
            return cell
        if value > 1 and not is_percent:
            cause = f"{cell} looks like a percentage. Write a share from 0 to 1, or add a % sign"
            raise self.fault(line, column, cause)
        return value / 100 if is_percent else value

    def run(self, line: Line, leave: set[str]) -> Imported:
        """The run that a line describes, leaving out the columns that are curves."""
        used = {column for column, _ in self.roles.values()} | leave
        found = {
            role: self.value(line, role) for role, (c, _) in self.roles.items() if c not in leave
        }
        found = {role: value for role, value in found.items() if value is not None}
        for role in found.keys() & SETTINGS.keys():
            self.setting(line, self.roles[role][0], role, found[role])
        for kind in ("total", "non_embedding"):
            if (size := found.pop(f"params_{kind}", None)) and "params" not in found:
                found |= {"params": size, "params_kind": kind}
            elif size:
                used.discard(self.roles[f"params_{kind}"][0])
        if shape := {name: found.pop(name) for name in SHAPE if name in found}:
            found["architecture"] = shape
        if "flops" in found and "tokens" in found:
            used.discard(self.roles["flops"][0])
        extras = {
            c: self.share(line, c) if task_of(c) else self.extra(v)
            for c, v in line[1].items()
            if c not in used and not numbers.is_blank(v)
        }
        name = found.pop("run", None)
        return Imported(None if name is None else str(name), {**found, "config": extras})

    def points(self, lines: list[Line], column: str) -> dict[int, float] | None:
        """A column as a curve; None if it is text."""
        role = next((role for role, (own, _) in self.roles.items() if own == column), None)
        must_be_numeric = role not in (None, *WORDS) or "loss" in column.lower()
        curve = {}
        for line in (line for line in lines if not numbers.is_blank(line[1].get(column))):
            if (step := self.value(line, "step")) is None:
                raise InputError(f"{self.uri}: {line[0]} has a value in {column!r}, but no step.")
            try:
                power = self.roles[role][1] if role else 0
                curve[round(step)] = numbers.number(
                    line[1][column], self.mark, power, small="loss" in column.lower()
                )
            except ValueError as error:
                if must_be_numeric:
                    raise self.fault(line, column, error) from None
                return None
        return {step: float(value) for step, value in curve.items()}


def read_table(source: readers.Source, chosen: dict[str, str], encoding: str) -> Table:
    """`chosen` maps a role or a metric's name to the table's own name for it."""
    lines, separator = _lines(source, readers.Options(encoding, (*chosen.values(), *_HEADER_HINTS)))
    columns = list(dict.fromkeys(column for _, record in lines for column in record))
    roles = assigned(columns, {name: own for name, own in chosen.items() if own in columns})
    worded = {own for role, (own, _) in roles.items() if role in WORDS}
    cells = (cell for _, record in lines for c, cell in record.items() if c not in worded)
    mark = numbers.decimal_mark(cells, separator)
    last = (cell for _, record in lines[-1:] for cell in record.values())
    first = next((cell for cell in last if not numbers.is_blank(cell)), "")
    if squeezed(str(first)) in _SUMMARIES and "config_sha256" not in columns and len(lines) > 1:
        log.warning(
            "%s: %s is a summary row, and is not read as a run.", source.uri, lines.pop()[0]
        )
    return Table(source.uri, lines, columns, roles, mark)
