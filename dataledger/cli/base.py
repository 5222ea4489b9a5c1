"""What the commands share: their options, and the way from a function to a command."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from dataledger import lazy
from dataledger.cli import completion, output
from dataledger.cli.declared import parameters
from dataledger.cli.next_commands import NEXT
from dataledger.cli.progress import progress
from dataledger.cli.root import Decorator, json_option, ledger_option, main
from dataledger.errors import UnfinishedError, UsageError
from dataledger.execution import ENGINES, Execution
from dataledger.model.values import Json, JsonObject
from dataledger.settings.declaring import Settings

with lazy.imports():
    from dataledger import ledger as library


if TYPE_CHECKING:
    from dataledger.ledger import Ledger

FOUND_SOMETHING = 3

_EXECUTION = [field.name for field in fields(Execution)]


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator."""
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


def settings_of(kind: type[Settings]) -> Decorator:
    """A command's arguments and options, as its settings declare them."""
    return options(*parameters(kind.declared()))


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
        help="This machine, the Ray cluster at $RAY_ADDRESS, or this Slurm job's nodes."
        f"  [default: {Execution.engine}]",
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


@contextmanager
def _telling_what_was_recorded(ledger: "Ledger") -> Iterator[None]:
    """Exit code 1 says that the ledger is as it was, so a failure after a commit has another."""
    try:
        yield
    except OSError as error:
        if not ledger.commits or isinstance(error, BrokenPipeError):
            raise
        raise UnfinishedError.after(error) from None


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
            root = click.get_current_context().find_root()
            as_json = as_json or root.params["as_json"]
            with ExitStack() as reporting:
                with ExitStack() as stack:
                    settings = given(**{k: values.pop(k) for k in _EXECUTION if k in values})
                    execution = Execution(**settings, progress=progress(stack))
                    ledger = library.Ledger(folder or root.params["folder"], execution)
                    reporting.enter_context(_telling_what_was_recorded(ledger))
                    result = function(ledger, **values, **({} if show else {"as_json": as_json}))
                if show:
                    (output.print_json if as_json else show)(result)
                if show and not as_json and (likely := NEXT.get(str(made.name))):
                    output.say(f"Next: {likely(result)}", dim=True)
            if found and found(result):
                root.exit(FOUND_SOMETHING)

        text, _, example = inspect.cleandoc(function.__doc__ or "").partition("\nExample:")
        made = group.command(name, help=text, epilog=f"\b\nExample:{example}")(run)
        options(json_option(), ledger_option())(made)
        completion.offer_names(made, of_runs=group is not main)
        return made

    return decorate
