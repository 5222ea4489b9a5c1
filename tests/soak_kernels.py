"""Importing this loads LLVM and the commands, once for all the processes that the soak forks."""

import importlib

from dataledger.cli import main
from dataledger.text import batch, minhash

for module in ("ingest.ingest", "decontaminating", "derive.deriving", "takedown.takedown"):
    importlib.import_module(f"dataledger.revisions.{module}")
importlib.import_module("dataledger.export.export")
assert main.commands
minhash.of_texts(batch.Texts.of(["one"]))
