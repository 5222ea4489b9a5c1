"""A table with a row for each value, as the ledger's own `metrics` is: run, step, name, value."""

from dataledger.readers import numbers
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.metric_names import squeezed


def read(file: LogFile) -> list[Imported] | None:
    table = file.table
    own = {squeezed(column): column for column in table.columns}
    metric = next((own[name] for name in ("metric", "key", "tag", "name") if name in own), None)
    if not (metric and "value" in own and "step" in table.roles):
        return None
    run_column = next((own[name] for name in ("run", "runname", "runid") if name in own), None)
    used = (metric, own["value"], table.roles["step"][0], run_column)
    left = [column for column in table.columns if column not in used]
    notes = [f"Left out of {table.uri}: {', '.join(left)}."] if left else []
    found: dict[str | None, Imported] = {}
    for line in table.lines:
        name, cell = str(line[1][run_column]) if run_column else None, line[1].get(own["value"])
        run = found.setdefault(name, Imported(name, notes=list(notes)))
        if numbers.is_blank(cell):
            continue
        if (step := table.value(line, "step")) is None:
            raise table.fault(line, table.roles["step"][0], "the step is missing")
        try:
            run.add(round(step), str(line[1][metric]), numbers.number(cell, table.mark, small=True))
        except ValueError as error:
            raise table.fault(line, own["value"], error) from None
    for run in found.values():
        run.names_are_final = own.keys() == {"run", "step", "name", "value"} and bool(
            run.curves.keys() & {"train_loss", "val_loss"}
        )
    return list(found.values())
