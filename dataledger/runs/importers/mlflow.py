"""MLflow's two stores, a SQLite database and a folder, which are only read."""

import math
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from dataledger.errors import InputError
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.settings.runs import literal
from dataledger.store import sql_files

_STATUSES = {
    **dict.fromkeys(("RUNNING", "1"), "interrupted"),
    **dict.fromkeys(("SCHEDULED", "2"), "planned"),
    **dict.fromkeys(("FAILED", "4", "KILLED", "5"), "failed"),
}
_UNENDED = "A run that MLflow has as RUNNING is `interrupted` here, until it is imported again."


def _run(name: str, status: str, start: int | None, end: int | None) -> Imported:
    seconds = (end - start) / 1000 if start and end and end > start else None
    outcome = _STATUSES.get(status)
    notes = [_UNENDED] if outcome == "interrupted" else []
    return Imported(name, {"seconds": seconds, "status": outcome, "config": {}}, notes=notes)


def _database(path: Path) -> list[Imported]:
    """It holds an infinite value as the largest float."""
    ask = sql_files.statements("mlflow")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            found = {key: _run(*facts).at(path) for key, *facts in db.execute(ask["runs"])}
            for key, run in found.items():
                params = db.execute(ask["params"], [key])
                run.settings["config"] = {name: literal(text) for name, text in params}
                for step, name, value, is_nan in db.execute(ask["metrics"], [key]):
                    scale = math.inf if abs(value) == sys.float_info.max else 1
                    run.add(step, name, math.nan if is_nan else value * scale)
    except sqlite3.Error as error:
        raise InputError(f"{path} is SQLite, but not an MLflow store ({error}).") from None
    return list(found.values())


def _texts(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in paths}


def _meta(folder: Path) -> dict[str, str]:
    path = folder / "meta.yaml"
    text = path.read_text("utf-8") if path.is_file() else ""
    return dict(re.findall(r"^(\w+): '?(.*?)'?$", text, re.MULTILINE))


def _run_folder(folder: Path) -> list[Imported]:
    """The folder's run, unless it was deleted or the folder is a model's or a trace's."""
    meta = _meta(folder)
    is_run = meta and "model_id" not in meta and (folder / "metrics").is_dir()
    if not is_run or meta.get("lifecycle_stage") == "deleted":
        return []
    times = (meta.get(key, "") for key in ("start_time", "end_time"))
    name = _texts(folder / "tags").get("mlflow.runName") or meta.get("run_name") or folder.name
    run = _run(name, meta.get("status", ""), *(int(t) if t.isdecimal() else None for t in times))
    run.settings["config"] = {key: literal(text) for key, text in _texts(folder / "params").items()}
    for metric, text in _texts(folder / "metrics").items():
        for number, line in enumerate(text.splitlines(), 1):
            try:
                if line.strip():
                    _, value, step, *_ = [*line.split(), "0"]  # The oldest stores have no step.
                    run.add(int(step), metric, float(value))
            except ValueError:
                place = f"{folder / 'metrics' / metric}: line {number}"
                raise InputError(f"{place} is not a time, a value and a step.") from None
    return [run.at(folder)]


def read(file: LogFile) -> list[Imported] | None:
    return _database(file.path) if file.magic.startswith(b"SQLite format 3") else None


def read_folder(folder: LogFile) -> list[Imported] | None:
    """A run, an experiment, or a folder with a database."""
    if (database := folder.path / "mlflow.db").is_file():
        return _database(database)
    if not _meta(folder.path):
        return None
    return [
        run for each in (folder.path, *sorted(folder.path.iterdir())) for run in _run_folder(each)
    ]
