"""Where the files of registered revisions are, and whether they are still the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from dataledger.model.events import Event, MovedEvent, RevisionEvent
from dataledger.model.manifest import Manifest
from dataledger.model.user_files import Mark, Move, UserFile
from dataledger.readers.finding import FileGoneError, located, move_of
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles


def marks_of(files: Iterable[UserFile]) -> list[Mark]:
    return list(dict.fromkeys(mark for file in files for mark in file.marks()))


def problems(store: Store, files: Iterable[UserFile]) -> Iterator[str]:
    """A sentence for each file that is missing, or whose size or time shows that it has changed."""
    moves = ShardFiles.of(store).moves
    for mark in marks_of(files):
        try:
            located(mark, moves)
        except FileGoneError as error:
            yield error.message


def _manifests(store: Store) -> Iterator[Manifest]:
    return (store.manifest(event.manifest) for event in store.journal.events(RevisionEvent))


def note_places(store: Store, found: Iterable[UserFile]) -> None:
    """Record where some files are now, if the ledger knows them by another place or time."""
    by_hash = defaultdict[str, list[Mark]](list)
    for mark in marks_of(found):
        by_hash[mark.sha256].append(mark)
    latest: dict[tuple[str, str, str], int] = {}
    for old in marks_of(file for manifest in _manifests(store) for file in manifest.user_files):
        same, name = by_hash.get(old.sha256, []), PurePosixPath(old.uri).name
        if same and old not in same:
            new = max(same, key=lambda m: (m.uri == old.uri, PurePosixPath(m.uri).name == name))
            move = move_of(old, new)
            key = move.old, move.new, move.query
            latest[key] = max(latest.get(key, 0), move.checked)

    def events() -> list[Event]:
        known = ShardFiles.of(store).moves
        moves = [Move(*key, checked) for key, checked in latest.items()]
        return [MovedEvent(moves)] if set(moves) - set(known) else []

    store.journal.commit(events)
