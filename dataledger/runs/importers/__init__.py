"""Other tools' records of runs, a module a kind, each told by its content.

An importer has `read(file)` and perhaps `read_folder(folder)`. Each returns the runs, or None if
that is not its kind. The first in IMPORTERS that answers has the file or the folder.
"""

IMPORTERS = (
    "mlflow",
    "trainer_state",
    "lm_eval",
    "llama_factory",
    "lightning",
    "tensorboard",
    "printed_dicts",
    "text_logs",
    "ledger_runs",
    "long_metrics",
    "wandb_chart",
    "tables",
)
