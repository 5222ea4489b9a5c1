"""Tables: a run a row, or with a step column a point a row (Lightning's and W&B's among them)."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataledger import readers
from dataledger.errors import InputError, UsageError
from dataledger.readers import delimited
from dataledger.runs import metric_names
from dataledger.runs.importers import numbers
from dataledger.runs.importers.imported import Imported
from dataledger.runs.metric_names import squeezed
from dataledger.runs.settings import SETTINGS

log = logging.getLogger(__name__)
_SPELLINGS = {
    "run": "run runname name runid model modelname id",
    "step": "trainerglobalstep trainglobalstep globalstep step iter iteration",
    "params": "params n parameters nparams numparams numparameters modelsize paramcount size",
    "params_total": "paramstotal totalparams ntotal totalparameters",
    "params_non_embedding": "paramsnonembedding nonembeddingparams paramsnoembed nonembedparams",
    "tokens": (
        "tokens processedtokens trainingtokens traintokens tokensprocessed ntokens numtokens"
        " totaltokens"
    ),
    "unique_tokens": "uniquetokens u d datasetsize datasettokens",
    "flops": "flops c compute trainingflops trainingflop flop",
    "batch_tokens": "batchtokens b batchsizeintokens tokensperstep",
    "steps": "steps s numsteps trainsteps totalsteps",
    "val_loss": "valloss validationloss evalloss validloss finalvalloss lossval",
    "train_loss": "trainloss trainingloss losstrain",
    "loss": "loss finalloss l",
    "context_length": "contextlength seqlen seqlength sequencelength blocksize nctx",
    "learning_rate": "learningrate lr learningratepeak peaklr",
    "seconds": "seconds runtime",
    "dataset": "dataset",
    "n_layer": "nlayer nlayers numlayers",
    "d_model": "dmodel nembd hiddensize",
    "n_head": "nhead nheads",
}
_UNREAD = ("model_config", "config_file", "devices", "accumulation", "batch_sequences")
ROLES = {name: [squeezed(name)] for name in SETTINGS if name not in _UNREAD}
ROLES |= {role: spellings.split() for role, spellings in _SPELLINGS.items()}
_SHAPE = ("n_layer", "d_model", "n_head")
_LOSSES = ("loss", "val_loss", "train_loss", "test_loss")
_WORDS = {"run", "dataset", "architecture"} | {
    n for n, s in SETTINGS.items() if len(s.metavar) > 1 or n == "tokenizer"
}
_UNIT = re.compile(
    r"(.+?)\s*(?:[(\[](?:in )?(k|m|b|t|millions?|billions?|nats)[)\]]|_(k|m|b|millions|billions))",
    re.I,
)
_UNIT_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12, "n": 0}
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


def _flat(record: readers.Record) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        nested = isinstance(value, dict) and name in ("config", "summary", "metrics", "params")
        yield from value.items() if nested else [(name, value)]


def assigned(columns: list[str], chosen: dict[str, str]) -> dict[str, tuple[str, int]]:
    """Each role's column, and the power of ten that its header names, as in `tokens (B)`."""
    spelled: dict[str, tuple[str, int]] = {}
    for column in reversed(columns):
        if unit := _UNIT.fullmatch(column):
            spelled[squeezed(unit[1])] = column, _UNIT_POWERS[(unit[2] or unit[3])[0].lower()]
    spelled |= {squeezed(column): (column, 0) for column in reversed(columns)}
    powers = {column: power for column, power in spelled.values() if power}
    roles = {role: (own, powers.get(own, 0)) for role, own in chosen.items() if role in ROLES}
    for role, spellings in ROLES.items():
        free = (
            spelled[s] for s in spellings if s in spelled and spelled[s][0] not in chosen.values()
        )
        if role not in roles and (found := next(free, None)):
            roles[role] = found
    only_d = squeezed(roles.get("unique_tokens", ("",))[0]) == "d" and "unique_tokens" not in chosen
    if only_d and "tokens" not in roles and not {"batch_tokens", "steps"} <= roles.keys():
        roles["tokens"] = roles.pop("unique_tokens")  # As in the papers, where no data is repeated.
    if "loss" in roles:
        sized = "step" not in roles or any(role.startswith("params") for role in roles)
        meant = "val_loss" if sized and "val_loss" not in roles else "train_loss"
        roles.setdefault(meant, roles.pop("loss"))
    return roles


@dataclass(frozen=True)
class _Table:
    uri: str
    roles: dict[str, tuple[str, int]]
    mark: str | None

    def value(self, line: Line, role: str) -> Any:
        column, power = self.roles.get(role, ("", 0))
        if numbers.is_blank(cell := line[1].get(column)) or role not in self.roles:
            return None
        if role in _WORDS:
            return cell.strip() if isinstance(cell, str) else cell
        try:
            found = numbers.number(
                cell, self.mark, power, small=role in (*_LOSSES, "learning_rate")
            )
            if role not in _LOSSES and found != found:
                return None
            if role.startswith(("params", "tokens", "unique")) and 0 < found < 100:
                raise ValueError(
                    f"{cell!r} is too small; write it like 70B, or head it '{column} (B)'"
                )
            if role not in _LOSSES and not 0 <= found < float("inf"):
                raise ValueError(f"{cell!r} is out of range")
            return found
        except ValueError as error:
            raise InputError(f"{self.uri}: {line[0]}, column {column!r}: {error}.") from None

    def extra(self, cell: Any) -> Any:
        """A cell outside the roles: a number if it reads as one."""
        try:
            plain = isinstance(cell, str) and not re.search(r"[a-df-z%]|^0\d", cell.strip(), re.I)
            return numbers.number(cell, self.mark) if plain else cell.strip()
        except (ValueError, AttributeError):
            return cell

    def run(self, line: Line, leave: set[str]) -> Imported:
        """The run that a line describes, leaving out the columns that are curves."""
        used = {column for column, _ in self.roles.values()} | leave
        found = {
            role: self.value(line, role) for role, (c, _) in self.roles.items() if c not in leave
        }
        found = {role: value for role, value in found.items() if value is not None}
        for kind in ("total", "non_embedding"):
            if (size := found.pop(f"params_{kind}", None)) and "params" not in found:
                found |= {"params": size, "params_kind": kind}
            elif size:
                used.discard(self.roles[f"params_{kind}"][0])
        if shape := {name: found.pop(name) for name in _SHAPE if name in found}:
            found["architecture"] = shape
        if "flops" in found and "tokens" in found:
            used.discard(self.roles["flops"][0])
        extras = {
            c: self.extra(v)
            for c, v in line[1].items()
            if c not in used and not numbers.is_blank(v)
        }
        name = found.pop("run", None)
        return Imported(None if name is None else str(name), {**found, "config": extras})

    def points(self, lines: list[Line], column: str) -> dict[int, float] | None:
        """A column as a curve; None if it is text."""
        role = next((role for role, (own, _) in self.roles.items() if own == column), None)
        must_be_numeric = role not in (None, *_WORDS) or "loss" in column.lower()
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
                    raise InputError(
                        f"{self.uri}: {line[0]}, column {column!r}: {error}."
                    ) from None
                return None
        return {step: float(value) for step, value in curve.items()}


def _rows(table: _Table, lines: list[Line]) -> Iterator[Imported]:
    for line in lines:
        run = table.run(line, set())
        if run.settings.keys() - _WORDS - {"config"}:
            yield run
        else:
            log.warning("%s: %s has no size and no loss, and is not read.", table.uri, line[0])


def _curves(table: _Table, lines: list[Line]) -> Imported:
    """A column that never changes is a setting, unless it is a loss or counts tokens."""
    columns = list(dict.fromkeys(column for _, record in lines for column in record))
    names = {column: role for role, (column, _) in table.roles.items()}
    curves = {}
    for column in (c for c in columns if names.get(c) not in ("step", *_WORDS)):
        points = table.points(lines, column)
        always = names.get(column) in (*_LOSSES, "tokens") or "loss" in column.lower()
        if points and (always or len(set(points.values())) > 1):
            curves[column] = points
    filled = {c: v for _, record in lines for c, v in record.items() if not numbers.is_blank(v)}
    run = table.run((lines[-1][0], filled), {*curves, table.roles["step"][0]})
    run.curves = {
        names[c] if names.get(c) in (*_LOSSES, "tokens") else c: p for c, p in curves.items()
    }
    per_step = {tokens / step for step, tokens in run.curves.get("tokens", {}).items() if step}
    if len(per_step) == 1 and (batch := per_step.pop()).is_integer() and batch:
        run.settings.setdefault("batch_tokens", batch)
    return run


def _chart(table: _Table, lines: list[Line], columns: list[str]) -> list[Imported]:
    """A W&B chart export: a column `run - metric` for each run, side by side."""
    found: dict[str, Imported] = {}
    note = "Step is W&B's own counter, which may not be the optimizer's; --steps gives S."
    for column in (c for c in columns if " - " in c and not c.endswith(("__MIN", "__MAX"))):
        name, _, metric = column.rpartition(" - ")
        run = found.setdefault(name, Imported(name, notes=[note] * ("Step" in columns)))
        if points := table.points(lines, column):
            run.curves[metric] = points
    return list(found.values())


def read(source: readers.Source, chosen: dict[str, str], encoding: str) -> list[Imported]:
    """`chosen` maps a role or a metric's name to the table's own name for it."""
    lines, separator = _lines(source, readers.Options(encoding, (*chosen.values(), *_HEADER_HINTS)))
    columns = list(dict.fromkeys(column for _, record in lines for column in record))
    if not lines:
        return []
    for name, own in chosen.items():
        if own not in columns:
            raise UsageError(
                f"--map {name}={own}: {source.uri} has only {', '.join(columns[:40])}."
            )
    roles = assigned(columns, chosen)
    cells = (cell for _, record in lines for c, cell in record.items() if not _is_word(roles, c))
    table = _Table(source.uri, roles, numbers.decimal_mark(cells, separator))
    first = next((cell for cell in lines[-1][1].values() if not numbers.is_blank(cell)), "")
    if squeezed(str(first)) in _SUMMARIES:
        log.warning(
            "%s: %s is a summary row, and is not read as a run.", source.uri, lines.pop()[0]
        )
    if "step" not in roles:
        if not roles.keys() & {
            "params",
            "params_total",
            "params_non_embedding",
            "tokens",
            *_LOSSES,
        }:
            raise InputError(
                f"{source.uri}: no column is known as params, tokens or a loss. Name them, as in "
                f"--map params=COLUMN. The columns are: {', '.join(columns[:40])}."
            )
        return list(_rows(table, lines))
    if any(column.endswith("__MIN") for column in columns):
        return _chart(table, lines, columns)
    groups: defaultdict[Any, list[Line]] = defaultdict(list)
    for line in lines:
        key = [table.value(line, role) for role in ("run", "params", "params_total", "seed")]
        groups[key[0] if "run" in roles else tuple(key)].append(line)
    found = [_curves(table, group) for group in groups.values()]
    for run in found:
        losses = [name for name in run.curves if metric_names.is_evaluation_loss(name)]
        if losses and "val_loss" not in {*map(metric_names.canonical, losses), *chosen}:
            run.curves["val_loss"], run.settings["eval_set"] = run.curves[losses[0]], losses[0]
            run.notes.append(f"val_loss is {losses[0]}; --map val_loss=COLUMN chooses another.")
    return found


def _is_word(roles: dict[str, tuple[str, int]], column: str) -> bool:
    return any(own == column and role in _WORDS for role, (own, _) in roles.items())
