"""LLaMA-Factory's trainer_log.jsonl: a line for each of the Trainer's entries."""

from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.metric_names import metrics_of_trainer

_NOT_METRICS = ("current_steps", "total_steps", "percentage")


def read(file: LogFile) -> list[Imported] | None:
    if not (file.is_json and '"current_steps"' in file.head):
        return None
    run, table = Imported(), file.table
    for _, cells in table.lines:
        entry = {name: table.extra(cell) for name, cell in cells.items()}
        run.settings["planned_steps"] = entry["total_steps"] or None
        metrics = metrics_of_trainer({k: v for k, v in entry.items() if k not in _NOT_METRICS})
        for name, value in metrics.items():
            run.add(entry["current_steps"], name, value)
    return [run]
