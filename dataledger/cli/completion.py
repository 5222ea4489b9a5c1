"""Shell completion of a ledger's own names, read from its journal."""

from contextlib import suppress
from functools import partial

import click

from dataledger import lazy
from dataledger.errors import LedgerError

with lazy.imports():
    from dataledger import ledger
    from dataledger.model import events
    from dataledger.scaling import laws
    from dataledger.store import root, runs, sql_files


_KINDS = {
    **dict.fromkeys(("ref", "old", "new", "dataset"), "datasets"),
    **dict.fromkeys(("law", "laws", "base"), "laws"),
    "fit": "fits",
    "query": "queries",
}


def _names(folder: str | None, kind: str) -> list[str]:
    store = root.Store(ledger.Ledger(folder).path)
    fits = [event.name for event in store.journal.events(events.FitEvent)]
    return {
        "datasets": [event.name for event in store.journal.events(events.NameEvent)],
        "runs": list(runs.latest(store)),
        "fits": fits,
        "laws": [*laws.PUBLISHED, *fits],
        "queries": list(sql_files.texts("queries")),
    }[kind]


def _complete(kind: str, context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    with suppress(LedgerError, OSError):
        folder = context.params.get("folder") or context.find_root().params.get("folder")
        return sorted({name for name in _names(folder, kind) if name.startswith(typed)})
    return []


def offer_names(command: click.Command, *, of_runs: bool) -> None:
    """Complete the command's datasets, laws and queries; with `of_runs`, its NAME is a run's."""
    kinds = _KINDS | (dict.fromkeys(("name", "names"), "runs") if of_runs else {})
    for parameter in command.params:
        if kind := kinds.get(parameter.name or ""):
            parameter._custom_shell_complete = partial(_complete, kind)
