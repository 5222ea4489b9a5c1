"""What the Hugging Face Trainer prints: dictionaries with no step, between progress bars."""

import re

from dataledger.errors import InputError
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.importers.log_formats import NUMBER
from dataledger.runs.importers.text_logs import lines_of
from dataledger.runs.metric_names import metrics_of_trainer

_DICT = re.compile(r"\{'(?:loss|eval_\w*loss|train_runtime)': .*'epoch': .*\}")
_ITEM = re.compile(rf"'([^']+)': '?({NUMBER})'?[,}}]")
_BAR = re.compile(r" *\d+%\|[^|]*\| (\d+)/(\d+) \[[^\]]*(?:it/s|s/it)\]")
"""A progress bar with no label, which counts either the steps or an evaluation's batches."""
Entry = dict[str, float]


def _planned(file: LogFile) -> int:
    """The total of the bar of steps, which is the one that is drawn again after a train loss."""
    planned, last, follows_loss = 0, 0, False
    for line in lines_of(file):
        if bar := _BAR.match(line):
            last = int(bar[2])
            planned, follows_loss = last if follows_loss else planned, False
        follows_loss |= "{'loss': " in line
    return planned or last


def _entries(file: LogFile, planned: int) -> list[tuple[int | None, Entry]]:
    """Each printed dictionary, with the step that the next progress bar shows."""
    entries: list[tuple[int | None, Entry]] = []
    waiting: list[Entry] = []
    step = None
    for line in lines_of(file):
        if (bar := _BAR.match(line)) and int(bar[2]) == planned:
            step = int(bar[1])
            entries += [(step, entry) for entry in waiting]
            waiting = []
        if found := _DICT.search(line):
            waiting.append({name: float(text) for name, text in _ITEM.findall(found[0])})
    return entries + [(step, entry) for entry in waiting]


def _steps_an_epoch(closing: Entry) -> float:
    """The closing entry has the run's seconds and its steps a second, to a few digits."""
    if not (closing.get("train_steps_per_second") and closing.get("epoch")):
        raise InputError(
            "the Trainer prints no steps, and this has neither its progress bar nor its last line."
            " Import its trainer_state.json"
        )
    return round(closing["train_runtime"] * closing["train_steps_per_second"]) / closing["epoch"]


def read(file: LogFile) -> list[Imported] | None:
    if not (file.is_plain_text and any(map(_DICT.search, lines_of(file)))):
        return None
    entries = _entries(file, planned := _planned(file))
    run = Imported(settings={"planned_steps": planned or None})
    rate = 0 if planned else _steps_an_epoch(entries[-1][1])
    if rate:
        run.notes.append("The Trainer printed no steps; they are worked out from its epochs.")
    for known, entry in entries:
        step = round(entry["epoch"] * rate) if known is None else known
        if "train_runtime" in entry and "train_loss" in entry:
            run.settings |= {"steps": step, "seconds": entry["train_runtime"]}
        for name, value in metrics_of_trainer(entry).items():
            run.add(step, name, value)
    return [run]
