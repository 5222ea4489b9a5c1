"""Check that every stored byte, and every registered file, is what the journal says it is."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from dataledger.errors import LedgerError
from dataledger.model.events import (
    Event,
    MovedEvent,
    RestoreEvent,
    RetireEvent,
    RevisionEvent,
    TakedownEvent,
    after_takedown,
)
from dataledger.model.results import Verification
from dataledger.model.user_files import Mark, Move
from dataledger.readers.finding import located
from dataledger.storage.folder import Folder, file_sha256
from dataledger.store.catalogue import generations
from dataledger.store.root import Store
from dataledger.store.user_files import marks_of

StoredFile = tuple[Folder, str]


def _chain(store: Store, problems: list[str]) -> list[Event]:
    """The events of the sound records. Unlike reading the journal, this goes on past a fault."""
    events: list[Event] = []
    catalogued = generations.current(store)
    last = max(store.journal.last_number(), catalogued.stamp.number if catalogued else 0)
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
        for event in entry.events:
            if isinstance(event, TakedownEvent):
                events = [after_takedown(earlier, event.replaced) for earlier in events]
        events += entry.events
        previous, comparable = entry.sha256, True
    return events


def _retired(events: list[Event]) -> set[str]:
    last = {e.manifest: e for e in events if isinstance(e, RetireEvent | RestoreEvent)}
    return {manifest for manifest, event in last.items() if isinstance(event, RetireEvent)}


def needed_files(store: Store, events: list[Event], *, damaged_ok: bool) -> set[StoredFile]:
    """The files that the events name, and the shards of each revision that is not retired."""
    root, retired = Folder(str(store.root)), _retired(events)
    needed = {(root, name) for event in events for name in event.files}
    manifests: set[str] = set()
    for name in {event.manifest for event in events if isinstance(event, RevisionEvent)}:
        try:
            for file in store.manifests.needed(name, manifests):
                manifests.add(file)
            held = [] if name in retired else store.manifest(name).data_files
        except LedgerError:
            if damaged_ok:
                continue
            raise
        needed |= {(Folder(file.location) if file.location else root, file.name) for file in held}
    return needed | {(root, name) for name in manifests}


def _check(stored: StoredFile) -> tuple[int, str | None]:
    folder, name = stored
    try:
        with folder.open(name) as file:
            sound = file_sha256(file) == PurePosixPath(name).stem
            return file.size(), None if sound else f"{folder.shown(name)} is damaged."
    except FileNotFoundError:
        return 0, f"{folder.shown(name)} is missing."
    except OSError as error:
        return 0, f"{folder.shown(name)} cannot be read: {error}"


def _registered(store: Store, events: list[Event]) -> list[Mark]:
    """The user's files that the revisions rest on."""
    files = []
    for name in {e.manifest for e in events if isinstance(e, RevisionEvent)} - _retired(events):
        with suppress(LedgerError):  # A damaged manifest is named among the ledger's own files.
            files += store.manifest(name).user_files
    return marks_of(files)


def _check_registered(moves: list[Move], mark: Mark) -> tuple[int, str | None]:
    try:
        return located(mark, moves, thorough=True).size, None
    except LedgerError as error:
        return 0, error.message
    except OSError as error:
        return 0, f"{mark.uri} cannot be read: {error}"


def verify(store: Store, revision: str | None = None) -> Verification:
    """Check the journal's chain, and the files of one revision or of the whole ledger."""
    store.require()
    generations.announce(store)
    problems: list[str] = []
    every = _chain(store, problems)
    events = [e for e in every if revision in (None, getattr(e, "revision", None))]
    moves = [move for event in every if isinstance(event, MovedEvent) for move in event.moves]
    with ThreadPoolExecutor() as threads:
        checked = list(threads.map(_check, needed_files(store, events, damaged_ok=True)))
        checked += threads.map(partial(_check_registered, moves), _registered(store, events))
    problems += sorted({problem for _, problem in checked if problem})
    size = sum(size for size, _ in checked)
    return Verification(store.journal.last_number(), len(checked), size, problems, not problems)
