"""The Hugging Face Trainer's trainer_state.json."""

from collections.abc import Mapping
from typing import Any

from dataledger.runs.importers.imported import Imported
from dataledger.runs.metric_names import canonical


def metrics_of(entry: Mapping[str, Any]) -> dict[str, float]:
    """A log entry's numbers. The closing entry's `train_loss` is a mean over the run: no point."""
    numbers = {k: v for k, v in entry.items() if isinstance(v, int | float) and k != "step"}
    return {} if "train_runtime" in entry else {canonical(k): v for k, v in numbers.items()}


def read(state: dict[str, Any]) -> Imported:
    config = {key: state[key] for key in ("train_batch_size", "total_flos") if state.get(key)}
    run = Imported(settings={"steps": state.get("global_step"), "config": config})
    run.settings["planned_steps"] = state.get("max_steps") or None
    run.settings["tokens"] = state.get("num_input_tokens_seen") or None
    for entry in state["log_history"]:
        if "train_runtime" in entry:
            config["mean_train_loss"] = entry.get("train_loss")
            run.settings["seconds"] = entry["train_runtime"] or None
        for name, value in metrics_of(entry).items():
            run.add(entry["step"], name, value)
    if "train_batch_size" in config:
        run.notes.append(
            "train_batch_size is one device's sequences, not B; it is kept in `config`."
        )
    return run
