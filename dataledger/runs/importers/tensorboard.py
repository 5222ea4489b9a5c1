"""TensorBoard's event files."""

import re
from collections.abc import Iterable
from pathlib import Path

from dataledger.errors import InputError
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.lightning import count_updates
from dataledger.runs.importers.log_file import LogFile

_OTHER_AXIS = re.compile(
    r"(?i)[ _-]vs[ _-](samples|tokens)\b|(samples|tokens)-vs-|\((tokens|samples)\)"
)
"""Megatron logs each value again with samples or tokens in place of the step."""


def _events(paths: Iterable[Path]) -> Imported:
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
    if repeats := [tag for tag in run.curves if _OTHER_AXIS.search(tag)]:
        if len(repeats) == len(run.curves):
            raise InputError("its tags count samples or tokens, and none counts steps")
        run.curves = {tag: curve for tag, curve in run.curves.items() if tag not in repeats}
        run.notes.append(f"Left out, since their axis is not the step: {', '.join(repeats[:8])}.")
    if "iter" in run.curves and (steps := run.curves.pop("step", None)):  # LitGPT's axis is `iter`.
        rate = steps[max(steps)] / (max(steps) + 1)
        curves = run.curves.items()
        run.curves = {n: {round((at + 1) * rate): v for at, v in own.items()} for n, own in curves}
        return run
    is_lightning = bool(run.curves.pop("hp_metric", None)) or "epoch" in run.curves
    return count_updates(run) if is_lightning else run


def read(file: LogFile) -> list[Imported] | None:
    return [_events([file.path])] if b"brain.Event:" in file.magic else None


def read_folder(folder: LogFile) -> list[Imported] | None:
    paths = sorted(folder.path.glob("*tfevents*"))
    return [_events(paths)] if paths else None
