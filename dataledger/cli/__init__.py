"""The command line: parse, call the library, print."""

from dataledger.cli import datasets, ingest, sql, upkeep
from dataledger.cli.base import main

__all__ = ["datasets", "ingest", "main", "sql", "upkeep"]
