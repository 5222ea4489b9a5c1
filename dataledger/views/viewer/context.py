"""What a page has while it answers a request."""

import math
import re
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jinja2
from flask import current_app, g, request

from dataledger.errors import UsageError
from dataledger.model.events import AccessEvent, RestoreEvent, RetireEvent, RevisionEvent
from dataledger.model.manifest import Ref
from dataledger.query import Session
from dataledger.query.sandbox import Sandbox
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.views.commands import Commands
from dataledger.views.held_out import Gate
from dataledger.views.records import Records, named

T = TypeVar("T")
PAGE_ROWS = 50
_MOST_REMEMBERED = 48
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


@dataclass
class Viewer:
    """`logged` has the reads of held-out text that are on record, so that a reload adds none."""

    store: Store
    sandbox: Sandbox
    pages: jinja2.Environment
    token: str
    logged: list[AccessEvent] = field(default_factory=list)
    _remembered: dict[Hashable, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """What takes a while to find of revisions, and holds until one goes or comes back."""
        made, events = self.store.journal.events(RevisionEvent), self.store.journal.events
        remade = len(made) - len({event.revision for event in made})
        key = (key, remade, len(events(RetireEvent)), len(events(RestoreEvent)))
        with self._lock:
            found: T | None = self._remembered.get(key)
        found = make() if found is None else found
        with self._lock:
            self._remembered.pop(key, None)
            self._remembered[key] = found
            if len(self._remembered) > _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        return found


def viewer() -> Viewer:
    found: Viewer = current_app.extensions["viewer"]
    return found


def store() -> Store:
    return viewer().store


def commands() -> Commands:
    return Commands(store())


def sql() -> Session:
    if "sql" not in g:
        g.sql = viewer().sandbox.session()
    opened: Session = g.sql
    return opened


def gate() -> Gate:
    """A search is not put on record, since it may quote what is later taken down."""
    record = f": {asked('id')[:200]}" if asked("id") else ""
    own: Gate = g.setdefault("gate", Gate(f"read in the viewer{record}"))
    return own


def resolved(given: str) -> Ref:
    ref = revisions.resolve(store(), given).of(None)
    return named(store(), ref.revision) if given == ref.revision else ref


def records_of(ref: Ref) -> Records:
    return viewer().remembered(("records", ref), lambda: Records(store(), ref))


def page(name: str, /, title: str, **values: object) -> str:
    """Whatever passed the gate is put on record, and named at the top of the page."""
    gate().record(store(), viewer().logged)
    common = {"held_out": gate().names, "is_logged": store().writable, "token": viewer().token}
    return (
        viewer().pages.get_template(f"viewer/{name}.html").render(title=title, **common, **values)
    )


def asked(name: str) -> str:
    """The last value, so that a button overrules a field of its form."""
    return ["", *request.args.getlist(name)][-1].strip()


def asked_number(name: str, label: str) -> float | None:
    """2,000 is two thousand, and 0,5 is a half."""
    if not (text := asked(name)):
        return None
    plain = text.replace(",", "" if _THOUSANDS.fullmatch(text) else ".").replace("−", "-")
    with suppress(ValueError):
        if math.isfinite(number := float(plain)):
            return number
    raise UsageError(f"{label} must be a finite number, such as 0.5 or 2000, not {text!r}.")


def asked_whole(name: str) -> int | None:
    digits = asked(name).replace(",", "")
    return min(int(digits), 2**40) if re.fullmatch("[0-9]{1,30}", digits) else None


def offset() -> int:
    return asked_whole("offset") or 0
