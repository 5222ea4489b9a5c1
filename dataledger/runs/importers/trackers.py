"""TensorBoard's event files, and MLflow's two stores, which are only read."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from dataledger.errors import InputError
from dataledger.runs.importers.imported import Imported
from dataledger.runs.settings import literal
from dataledger.store import sql_files

_MLFLOW_FAILED = ("FAILED", "KILLED", "4", "5")


def is_event_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"brain.Event:" in file.read(64)


def read_events(paths: Iterable[Path]) -> Imported:
    """One run's files, oldest first, so that a resumed step replaces the one before it."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("Reading event files needs TensorBoard: pip install tensorboard") from None
    run = Imported()
    for path in paths:
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                array = make_ndarray(value.tensor) if value.HasField("tensor") else None
                if array is not None and array.size == 1 and array.dtype.kind in "fiu":
                    run.add(event.step, value.tag, array.item())
    return run


def _mlflow_run(name: str, status: str, start: int | None, end: int | None) -> Imported:
    seconds = (end - start) / 1000 if start and end and end > start else None
    outcome = "failed" if status in _MLFLOW_FAILED else None
    return Imported(name, {"seconds": seconds, "status": outcome, "config": {}})


def read_mlflow_database(path: Path) -> list[Imported]:
    ask = sql_files.statements("mlflow")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            found = {key: _mlflow_run(*facts) for key, *facts in db.execute(ask["runs"])}
            for key, run in found.items():
                run.settings["config"] = {
                    k: literal(v) for k, v in db.execute(ask["params"], [key])
                }
                for step, name, value, is_nan in db.execute(ask["metrics"], [key]):
                    run.add(step, name, float("nan") if is_nan else value)
    except sqlite3.Error as error:
        raise InputError(f"{path} is SQLite, but not an MLflow store ({error}).") from None
    return list(found.values())


def is_mlflow_run(folder: Path) -> bool:
    return (folder / "meta.yaml").is_file() and (folder / "metrics").is_dir()


def read_mlflow_folder(folder: Path) -> list[Imported]:
    """The folder's run, unless it was deleted."""

    def texts(kind: str) -> dict[str, str]:
        paths = (path for path in sorted((folder / kind).rglob("*")) if path.is_file())
        return {str(path.relative_to(folder / kind)): path.read_text("utf-8") for path in paths}

    meta = dict(
        re.findall(r"^(\w+): '?(.*?)'?$", (folder / "meta.yaml").read_text("utf-8"), re.MULTILINE)
    )
    times = (
        int(meta[key]) if meta.get(key, "").isdecimal() else None
        for key in ("start_time", "end_time")
    )
    run = _mlflow_run(
        texts("tags").get("mlflow.runName", folder.name), meta.get("status", ""), *times
    )
    run.settings["config"] = {name: literal(text) for name, text in texts("params").items()}
    for name, text in texts("metrics").items():
        for _, value, step, *_ in map(str.split, text.splitlines()):
            run.add(int(step), name, float(value))
    return [] if meta.get("lifecycle_stage") == "deleted" else [run]
