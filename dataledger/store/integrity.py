"""Check that every stored byte is what the journal says it is."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath

from dataledger.errors import LedgerError
from dataledger.store import catalogue
from dataledger.store.area import Area, file_sha256
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Shard
from dataledger.store.shards import Shelf

StoredFile = tuple[Area, str]


@dataclass(frozen=True)
class Verification:
    """How much was checked, and a line naming each file that is not as it should be."""

    records: int
    files: int
    bytes: int
    problems: list[str]
    ok: bool


def _chain(store: Store, problems: list[str]) -> list[Event]:
    """The events of the sound records. Unlike reading the journal, this goes on past a fault."""
    events: list[Event] = []
    catalogued = catalogue.current(store)
    last = max(store.journal.last_number(), catalogued[1]["number"] if catalogued else 0)
    previous: str | None = None
    comparable = True
    for number in range(1, last + 1):
        try:
            entry = store.journal.read(number)
        except LedgerError as error:
            problems.append(str(error))
            comparable = False
            continue
        if comparable and entry.previous != previous:
            before = store.journal.path(number - 1)
            problems.append(f"{store.journal.path(number)} does not follow {before}.")
        events += entry.events
        previous, comparable = entry.sha256, True
    return events


def needed_files(store: Store, events: list[Event], *, damaged_ok: bool) -> set[StoredFile]:
    """The files that the events name, and the shards of each revision that is not retired."""
    shelf = Shelf.of(store)
    needed = {(shelf.area, name) for event in events for name in event.get("files", ())}
    last = {e["manifest"]: e["kind"] for e in events if e["kind"] in ("retire", "restore")}
    retired = {manifest for manifest, kind in last.items() if kind == "retire"}
    for name in {event["manifest"] for event in events if event["kind"] == "revision"} - retired:
        try:
            shards = [Shard(**entry) for entry in json.loads(store.get(name))["shards"]]
        except LedgerError:
            if damaged_ok:
                continue
            raise
        needed |= {(Area(shelf.home(shard).address), f"shards/{shard.name}") for shard in shards}
    return needed


def _check(stored: StoredFile) -> tuple[int, str | None]:
    area, name = stored
    try:
        with area.open(name) as file:
            sound = file_sha256(file) == PurePosixPath(name).stem
            return file.size(), None if sound else f"{area.shown(name)} is damaged."
    except FileNotFoundError:
        return 0, f"{area.shown(name)} is missing."
    except OSError as error:
        return 0, f"{area.shown(name)} cannot be read: {error}"


def verify(store: Store, revision: str | None = None) -> Verification:
    """Check the journal's chain, and the files of one revision or of the whole ledger."""
    store.require()
    catalogue.announce(store)
    problems: list[str] = []
    events = [e for e in _chain(store, problems) if revision in (None, e.get("revision"))]
    needed = needed_files(store, events, damaged_ok=True)
    with ThreadPoolExecutor() as threads:
        checked = list(threads.map(_check, needed))
    problems += sorted(problem for _, problem in checked if problem)
    size = sum(size for size, _ in checked)
    return Verification(store.journal.last_number(), len(needed), size, problems, not problems)
