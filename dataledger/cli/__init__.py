"""The command line: parse, call the library, print."""

from dataledger.cli import audit, datasets, ingest, sql, upkeep
from dataledger.cli.base import main

__all__ = ["audit", "datasets", "ingest", "main", "sql", "upkeep"]
