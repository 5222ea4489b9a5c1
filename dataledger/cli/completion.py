"""Shell completion of a ledger's own names, read from its journal."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import click

from dataledger.errors import LedgerError
from dataledger.ledger import Ledger
from dataledger.model.events import FitEvent, NameEvent
from dataledger.scaling.laws import PUBLISHED
from dataledger.store import runs, sql_files
from dataledger.store.root import Store

Names = Callable[[Store], Iterable[str]]


def _datasets(store: Store) -> list[str]:
    return [event.name for event in store.journal.events(NameEvent)]


def _fits(store: Store) -> list[str]:
    return [event.name for event in store.journal.events(FitEvent)]


_BY_PARAMETER: dict[str, Names] = {
    **dict.fromkeys(("ref", "old", "new", "dataset"), _datasets),
    **dict.fromkeys(("law", "laws", "base"), lambda store: [*PUBLISHED, *_fits(store)]),
    "fit": _fits,
    "query": lambda _: sql_files.texts("queries"),
}


def _complete(names: Names, context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    with suppress(LedgerError, OSError):
        folder = context.params.get("folder") or context.find_root().params.get("folder")
        return sorted({n for n in names(Store(Ledger(folder).path)) if n.startswith(typed)})
    return []


def offer_names(command: click.Command, *, of_runs: bool) -> None:
    """Complete the command's datasets, laws and queries; with `of_runs`, its NAME is a run's."""
    known = _BY_PARAMETER | (dict.fromkeys(("name", "names"), runs.latest) if of_runs else {})
    for parameter in command.params:
        if names := known.get(parameter.name or ""):
            parameter._custom_shell_complete = partial(_complete, names)
