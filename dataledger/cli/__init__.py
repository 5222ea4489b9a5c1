"""The command line: parse, call the library, print."""

from dataledger.cli import (  # noqa: F401 - Importing a module adds its commands.
    audit,
    datasets,
    export,
    ingest,
    report,
    runs,
    scaling,
    spans,
    sql,
    upkeep,
)
from dataledger.cli.base import main

__all__ = ["main"]
