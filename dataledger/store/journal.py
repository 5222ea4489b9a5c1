"""Numbered, immutable, hash-chained records. Taking the next number is the only commit point."""

import getpass
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar, cast

import msgspec

from dataledger.errors import LedgerError, ReadOnlyError
from dataledger.model.events import (
    CountEvent,
    Event,
    RevisionEvent,
    TakedownEvent,
    WindowsEvent,
    after_takedown,
    decoded,
    encoded,
)
from dataledger.model.values import JsonObject
from dataledger.storage.files import canonical, put_if_absent, sha256

E = TypeVar("E", bound=Event)
_catching_up = threading.Lock()


@dataclass(frozen=True)
class Entry:
    """A journal record: the events of one change, which land together or not at all."""

    number: int
    time: str
    user: str
    events: list[Event]
    previous: str | None
    sha256: str


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run under a uid that has no name.
        return f"uid {os.getuid()}"


def _sealed(body: JsonObject) -> bytes:
    """A record holds its own checksum too, since nothing yet follows the newest one."""
    return canonical({**body, "checksum": sha256(canonical(body))}) + b"\n"


def _readable(events: Sequence[Event]) -> list[JsonObject]:
    """The events as they are stored, once it is certain that they can be read back."""
    stored = [encoded(event) for event in events]
    try:
        msgspec.convert(json.loads(canonical(stored)), list[Event], strict=False)
    except ValueError as error:
        raise LedgerError(
            f"A value cannot be recorded ({error}), so nothing was changed."
        ) from None
    return stored


def _matching(events: list[E], values: Mapping[str, object]) -> list[E]:
    return [e for e in events if all(getattr(e, name) == value for name, value in values.items())]


class Journal:
    """Reads each record once, and catches up with other processes on every query.

    `upgrade` is called before a commit that a ledger of an older format cannot hold.
    """

    def __init__(self, folder: Path, upgrade: Callable[[], None] = lambda: None) -> None:
        self.folder, self._upgrade = folder, upgrade
        self.commits = 0
        """How many records this object has appended."""
        self.staged: list[Event] = []
        """What a transaction has decided on, and not yet committed."""
        self._entries: list[Entry] = []
        self._events: defaultdict[type, list[Event]] = defaultdict(list)
        self._by_revision: defaultdict[tuple[type, object], list[Event]] = defaultdict(list)

    def path(self, number: int) -> Path:
        return self.folder / f"{number:010d}.json"

    def last_number(self) -> int:
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208
        return max((int(name[:10]) for name in names if name[:10].isdigit()), default=0)

    def read(self, number: int) -> Entry:
        """One record, checked against its own checksum."""
        try:
            data = self.path(number).read_bytes()
            body = json.loads(data)
            del body["checksum"]
            if _sealed(body) == data and body["number"] == number:
                return Entry(**body | {"events": self._decoded(body)}, sha256=sha256(data))
            fault = "is damaged"
        except FileNotFoundError:
            fault = "is missing"
        except (ValueError, KeyError, TypeError):
            fault = "is damaged"
        raise LedgerError(f"Journal record {self.path(number)} {fault}. Restore it from a copy.")

    def stored_events(self, number: int) -> list[JsonObject]:
        return list(json.loads(self.path(number).read_bytes())["events"])

    def _decoded(self, body: JsonObject) -> list[Event]:
        try:
            return decoded(body["events"])
        except msgspec.ValidationError as error:
            raise LedgerError(
                f"Journal record {self.path(body['number'])} is from a newer release ({error})."
                " Upgrade dataledger."
            ) from None

    def entries(self) -> list[Entry]:
        """Every record, oldest first."""
        with _catching_up:
            return self._caught_up()

    def _caught_up(self) -> list[Entry]:
        known = 0 if self._entries else self.last_number()
        while (number := len(self._entries) + 1) <= known or self.path(number).exists():
            entry = self.read(number)
            if entry.previous != (self._entries[-1].sha256 if self._entries else None):
                raise LedgerError(
                    f"Journal record {self.path(number)} does not follow the one before it. "
                    "Restore the journal from a copy."
                )
            self._entries.append(entry)
            for event in entry.events:
                self._events[type(event)].append(event)
                self._by_revision[type(event), getattr(event, "revision", None)].append(event)
            for takedown in [each for each in entry.events if isinstance(each, TakedownEvent)]:
                self._replace_files(takedown.replaced)
        return self._entries

    def _replace_files(self, replaced: Mapping[str, str]) -> None:
        held = (entry.events for entry in self._entries)
        for events in (*held, *self._events.values(), *self._by_revision.values()):
            events[:] = [after_takedown(event, replaced) for event in events]

    def events(self, kind: type[E], **matching: object) -> list[E]:
        """The events of one kind with the given values, oldest first."""
        self.entries()
        own = self._by_revision.get((kind, matching.get("revision")), [])
        found = cast(list[E], own if "revision" in matching else self._events[kind])
        return _matching(found, matching)

    def staged_entry(self, number: int) -> Entry:
        return Entry(number, now(), _user(), self.staged, None, "")

    def require_writable(self) -> None:
        if self.folder.exists() and not os.access(self.folder, os.W_OK):
            raise ReadOnlyError.at(self.folder.parent)

    def commit(self, decide: Callable[[], Sequence[Event]]) -> bool:
        """Append what `decide` returns, asking again if another process commits first.

        So `decide` may check the journal and rely on what it sees. False if it returns nothing.
        """
        while True:
            entries = self.entries()
            number, previous = len(entries) + 1, entries[-1].sha256 if entries else None
            if not (events := decide()):
                return False
            self.require_writable()
            stored = _readable(events)
            if any(
                isinstance(event, RevisionEvent | CountEvent | WindowsEvent) for event in events
            ):
                self._upgrade()
            body = {"number": number, "previous": previous, "time": now(), "user": _user()}
            if put_if_absent(self.path(number), _sealed(body | {"events": stored})):
                self.commits += 1
                return True


class StagedJournal(Journal):
    """A journal with the events that one command has decided on, and not yet committed.

    Its `commit` only stages. `land` then asks each decision again, and appends them as one record.
    """

    def __init__(self, base: Journal) -> None:
        super().__init__(base.folder)
        self._base = base
        self._decisions: list[Callable[[], Sequence[Event]]] = []

    def entries(self) -> list[Entry]:
        committed = self._base.entries()
        return [*committed, self.staged_entry(len(committed) + 1)]

    def events(self, kind: type[E], **matching: object) -> list[E]:
        own = [event for event in self.staged if isinstance(event, kind)]
        return [*self._base.events(kind, **matching), *_matching(own, matching)]

    def commit(self, decide: Callable[[], Sequence[Event]]) -> bool:
        if events := decide():
            self.require_writable()
        self._decisions.append(decide)
        self.staged += events
        return bool(events)

    def land(self, check: Callable[[Sequence[Event]], None]) -> None:
        """`check` may refuse the events, given what others have committed meanwhile."""

        def everything() -> list[Event]:
            self.staged = []
            for decide in self._decisions:
                self.staged += decide()
            check(self.staged)
            return self.staged

        self._base.commit(everything)
