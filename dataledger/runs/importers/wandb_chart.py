"""A W&B chart export: a column `run - metric` for each run, side by side."""

from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.lightning import count_updates
from dataledger.runs.importers.log_file import LogFile

_OWN_COUNTER = "Step is W&B's own counter, which may not be the optimizer's; --steps gives S."


def read(file: LogFile) -> list[Imported] | None:
    table = file.table
    if "step" not in table.roles or not any(name.endswith("__MIN") for name in table.columns):
        return None
    found: dict[str, Imported] = {}
    for column in (c for c in table.columns if " - " in c and not c.endswith(("__MIN", "__MAX"))):
        name, _, metric = column.rpartition(" - ")
        notes = [_OWN_COUNTER] if "Step" in table.columns else []
        run = found.setdefault(name, Imported(name, notes=notes))
        if points := table.points(table.lines, column):
            run.curves[metric] = points
    if "trainer/global_step" in table.columns:
        return [count_updates(run) for run in found.values()]
    return list(found.values())
