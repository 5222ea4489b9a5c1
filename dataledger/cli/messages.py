"""The one place where warnings and errors become messages."""

import errno
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from dataledger.cli import output
from dataledger.errors import LedgerError, with_flags


def _fitted(message: str) -> str:
    """In a log a message stays one line, to be searched for."""
    return output.wrapped(message) if sys.stderr.isatty() else message


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(_fitted(output.safe(f"Warning: {record.getMessage()}")), file=sys.stderr)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full, or a quota is reached ({error}). The ledger is intact. Free some "
            "space (`dataledger gc` may), and run the command again."
        )
    if isinstance(error, UnicodeError):
        return f"An argument or a file name is not valid text in this locale ({error})."
    return with_flags(error.message) if isinstance(error, LedgerError) else str(error)


@contextmanager
def reported(context: click.Context) -> Iterator[None]:
    logger, handler = logging.getLogger("dataledger"), _Warnings()
    logger.addHandler(handler)
    try:
        yield
    except BrokenPipeError:
        raise
    except (LedgerError, OSError, UnicodeError) as error:
        click.echo(_fitted(output.safe(f"Error: {_explained(error)}", lines=True)), err=True)
        context.exit(getattr(error, "exit_code", 1))
    finally:
        logger.removeHandler(handler)
