"""Importing this loads Numba and the commands, once for all the processes that the soak forks."""

import importlib

from dataledger.cli import main
from dataledger.text import batch, minhash

for module in ("ingest.ingest", "auditing", "selection", "export.export", "takedown.takedown"):
    importlib.import_module(f"dataledger.revisions.{module}")
assert main.commands
minhash.of_texts(batch.Texts.of(["one"]))
