"""The Hugging Face Trainer's trainer_state.json, and an output folder of checkpoints."""

from collections.abc import Mapping

from dataledger import readers
from dataledger.model.values import Json
from dataledger.readers.discovery import local_source
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.metric_names import metrics_of_trainer

_NAME = "trainer_state.json"


def _run(state: Mapping[str, Json]) -> Imported:
    config = {key: state[key] for key in ("train_batch_size", "total_flos") if state.get(key)}
    run = Imported(settings={"steps": state.get("global_step"), "config": config})
    run.settings["planned_steps"] = state.get("max_steps") or None
    run.settings["tokens"] = state.get("num_input_tokens_seen") or None
    step = 0
    for entry in state["log_history"]:
        step = entry.get("step", step)
        if "train_runtime" in entry:
            run.settings["seconds"] = entry["train_runtime"] or None
        if "train_runtime" in entry and "train_loss" in entry:
            config["mean_train_loss"] = entry["train_loss"]
        for name, value in metrics_of_trainer(entry).items():
            run.add(step, name, value)
    if "train_batch_size" in config:
        run.notes.append(
            "train_batch_size is one device's sequences, not B; it is kept in `config`."
        )
    return run


def _state(file: LogFile) -> Imported:
    [state] = readers.records(local_source(file.path, "json"), file.options)
    return _run(state)


def read(file: LogFile) -> list[Imported] | None:
    is_state = file.head.startswith("{") and '"log_history"' in file.head
    return [_state(file)] if is_state else None


def read_folder(folder: LogFile) -> list[Imported] | None:
    """Each checkpoint has the whole log up to its step, so the last one is the run."""
    own = folder.path / _NAME
    paths = [*folder.path.glob(_NAME), *sorted(folder.path.glob(f"checkpoint-*/{_NAME}"))]
    if not paths:
        return None
    states = (_state(LogFile(path, folder.encoding, folder.mapping)) for path in paths)
    return [max(states, key=lambda run: run.last_step).at(own)]
