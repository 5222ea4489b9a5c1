"""The command line: parse, call the library, print."""

from dataledger.cli.root import main

__all__ = ["main"]
