"""The command line: parse, call the library, print."""

from dataledger.cli import audit, datasets, export, ingest, report, runs, scaling, sql, upkeep  # noqa: F401 - Importing a module adds its commands.
from dataledger.cli.base import main

__all__ = ["main"]
