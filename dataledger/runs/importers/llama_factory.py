"""LLaMA-Factory's trainer_log.jsonl: a line for each of the Trainer's entries."""

from dataledger import readers
from dataledger.readers.discovery import local_source
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.metric_names import metrics_of_trainer

_NOT_METRICS = ("current_steps", "total_steps", "percentage")


def read(file: LogFile) -> list[Imported] | None:
    if not file.head.startswith('{"current_steps"'):
        return None
    run = Imported()
    for entry in readers.records(local_source(file.path, "jsonl"), file.options):
        step = entry["current_steps"]
        run.settings["planned_steps"] = entry["total_steps"] or None
        metrics = metrics_of_trainer({k: v for k, v in entry.items() if k not in _NOT_METRICS})
        for name, value in metrics.items():
            run.add(step, name, value)
    return [run]
