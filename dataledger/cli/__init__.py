"""The command line: parse, call the library, print."""

from dataledger.cli import audit, datasets, export, ingest, runs, scaling, sql, upkeep
from dataledger.cli.base import main

__all__ = ["audit", "datasets", "export", "ingest", "main", "runs", "scaling", "sql", "upkeep"]
