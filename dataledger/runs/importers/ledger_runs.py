"""Another ledger's `runs` relation, saved as a table."""

import json

from dataledger.readers import numbers
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.importers.table import Line, Table
from dataledger.settings.runs import SETTINGS, is_number

_MARKS = {"run", "processed_tokens", "unique_tokens_kind", "status"}
_CARRIED = ("tokenizer_revision", "eval_sha256", "params_total", "params_non_embedding")
_TEXTS = {name for name in SETTINGS if not is_number(name)}
_READ = {*SETTINGS, *_CARRIED, "run", "processed_tokens", "config", "revision", "dataset"}


def _run(table: Table, line: Line) -> Imported:
    cells = {name: cell for name, cell in line[1].items() if cell not in (None, "")}
    cells["tokens"] = (
        cells.get("processed_tokens") if cells.get("processed_tokens") != "0" else None
    )
    if cells["tokens"]:
        cells.pop("flops", None)
    if cells.get("status") == "running":
        cells["status"] = "interrupted"
    run = Imported(str(cells["run"]))
    for name in (name for name in (*SETTINGS, *_CARRIED, "config") if cells.get(name) is not None):
        value = cells[name]
        try:
            if name in ("config", "architecture"):
                value = dict(json.loads(value) if isinstance(value, str) else value)
            elif name not in (*_TEXTS, *_CARRIED[:2]):
                value = numbers.number(value, table.mark, small=name.endswith(("loss", "rate")))
        except (ValueError, TypeError) as error:
            raise table.fault(line, name, error) from None
        if name in _CARRIED:
            run.facts[name] = value
        elif name == "config":
            run.settings[name] = value
        elif value or name not in ("flops", "architecture"):
            run.settings[name] = table.setting(line, name, name, value)
    if "revision" in cells and "dataset" in cells:
        run.revision = f"{cells['dataset']}@{cells['revision']}"
    elif "dataset" in cells:
        run.notes.append("A mixture's parts are not in `runs`; its D is kept as declared.")
    return run


def read(file: LogFile) -> list[Imported] | None:
    table = file.table
    if not set(table.columns) >= _MARKS:
        return None
    found = [_run(table, line) for line in table.lines]
    if left := [column for column in table.columns if column not in _READ]:
        found[0].notes.append(f"Left out, and worked out again where known: {', '.join(left)}.")
    return found
