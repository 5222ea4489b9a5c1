"""Lightning's metrics.csv, and its logs exported from W&B. It logs the tenth update as step 9."""

import math
import re

from dataledger.runs.importers import tables
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile

_BY_EVALUATION_BATCH = re.compile(r"(?:val|test|eval).*_step(?:/.*)?")
_SHIFTED = "Lightning counts steps from 0; 1 is added, so that a step is the updates done."


def _without_evaluation_batches(run: Imported) -> None:
    """A metric like val_loss_step is logged by the count of validation batches, not of steps."""
    if others := [name for name in run.curves if _BY_EVALUATION_BATCH.fullmatch(name)]:
        run.notes.append(f"Left out, since their axis is not the step: {', '.join(others[:8])}.")
        run.curves = {name: curve for name, curve in run.curves.items() if name not in others}
        epochs = run.curves.pop("epoch", {})
        steps = {step for curve in run.curves.values() for step in curve}
        run.curves["epoch"] = {step: epoch for step, epoch in epochs.items() if step in steps}


def count_updates(run: Imported) -> Imported:
    """Add one to each step if the longest curve was logged at n - 1, 2n - 1 and so on."""
    _without_evaluation_batches(run)
    steps = run.logged_steps
    if steps and steps[0] + 1 == math.gcd(*(step + 1 for step in steps)):
        is_every_update = steps[:2] == [0, 1]
        if steps[0] or is_every_update:
            curves = run.curves.items()
            run.curves = {name: {s + 1: v for s, v in curve.items()} for name, curve in curves}
            run.notes.append(_SHIFTED)
    return run


def read(file: LogFile) -> list[Imported] | None:
    if not file.head or file.is_plain_text or file.is_json:
        return None
    columns = file.table.columns
    marks = ("_step", "_epoch", "total_tokens")
    is_its_csv = "step" in columns and (
        file.path.name == "metrics.csv"
        or "epoch" in columns
        or any(c.endswith(marks) for c in columns)
    )
    is_exported = "trainer/global_step" in columns and not any("__MIN" in c for c in columns)
    if "run" in file.table.roles or not (is_its_csv or is_exported):
        return None
    return [count_updates(run) for run in tables.read(file)]


def read_folder(folder: LogFile) -> list[Imported] | None:
    file = LogFile(folder.path / "metrics.csv", folder.encoding, folder.mapping)
    if not file.path.is_file():
        return None
    return [run.at(file.path) for run in read(file) or tables.read(file)]
