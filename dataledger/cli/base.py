"""The root command, the options that commands share, and the one place errors become messages."""

import errno
import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

import click

from dataledger.cli import completion, output
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import ENGINES, Execution, tune_process
from dataledger.model.values import Json, JsonObject
from dataledger.version import __version__

FOUND_SOMETHING = 3
Decorator = Callable[[Callable[..., Any]], Any]
_EXECUTION = [field.name for field in fields(Execution)]


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(output.safe(f"Warning: {record.getMessage()}"), file=sys.stderr)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full, or a quota is reached ({error}). The ledger is intact. Free some "
            "space (`dataledger gc` may), and run the command again."
        )
    if isinstance(error, UnicodeError):
        return f"An argument or a file name is not valid text in this locale ({error})."
    return error.for_command_line if isinstance(error, LedgerError) else str(error)


class _Root(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("dataledger"), _Warnings()
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (LedgerError, OSError, UnicodeError) as error:
            click.echo(output.safe(f"Error: {_explained(error)}", lines=True), err=True)
            ctx.exit(getattr(error, "exit_code", 1))
        finally:
            logger.removeHandler(handler)


def _ledger_option() -> Decorator:
    return click.option(
        "--ledger",
        "folder",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="The ledger folder.  [default: $DATALEDGER_HOME, else ./.dataledger]",
    )


def _json_option() -> Decorator:
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


@click.group(
    cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="dataledger")
@_ledger_option()
@_json_option()
def main(folder: str | None, as_json: bool) -> None:
    """Measure pre-training data, and join it to runs and scaling laws in SQL.

    \b
    Example:
      dataledger ingest corpus/ --name web

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_DATALEDGER_COMPLETE=bash_source dataledger)"
    """
    tune_process()


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator."""
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


parallel = options(
    click.option("--workers", type=int, metavar="N", help="Processes.  [default: one a core]"),
    click.option(
        "--memory-limit",
        metavar="SIZE",
        help="Memory for all processes together.  [default: 2GB, more with many workers]",
    ),
    click.option(
        "--engine",
        type=click.Choice(ENGINES, False),
        help=f"This machine, or the Ray cluster at $RAY_ADDRESS.  [default: {Execution.engine}]",
    ),
)


def pairs(given: Iterable[str], flag: str) -> dict[str, str]:
    """KEY=VALUE arguments."""
    split = [each.partition("=") for each in given]
    if wrong := [key for key, sign, _ in split if not (key and sign)]:
        raise UsageError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}.")
    return {key.strip(): value for key, _, value in split}


def given(**values: Json) -> JsonObject:
    """The options that the user set, so that the library's defaults serve for the rest."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def command(
    show: Callable[[Any], None] | None,
    *,
    found: Callable[[Any], bool] | None = None,
    group: click.Group = main,
    name: str | None = None,
) -> Decorator:
    """A command that takes a Ledger and returns a result, which `show` or --json prints.

    It exits with 3 if `found` says so of the result. With no `show` it prints for itself, and is
    given `as_json`.
    """

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def run(folder: str | None, as_json: bool, **values: Json) -> None:
            from dataledger.ledger import Ledger

            root = click.get_current_context().find_root()
            as_json = as_json or root.params["as_json"]
            with ExitStack() as stack:
                settings = given(**{key: values.pop(key) for key in _EXECUTION if key in values})
                execution = Execution(**settings, progress=output.progress(stack))
                ledger = Ledger(folder or root.params["folder"], execution)
                result = function(ledger, **values, **({} if show else {"as_json": as_json}))
            if show:
                (output.print_json if as_json else show)(result)
            if found and found(result):
                root.exit(FOUND_SOMETHING)

        text, _, example = inspect.cleandoc(function.__doc__ or "").partition("\nExample:")
        made = group.command(name, help=text, epilog=f"\b\nExample:{example}")(run)
        options(_json_option(), _ledger_option())(made)
        completion.offer_names(made, of_runs=group is not main)
        return made

    return decorate
