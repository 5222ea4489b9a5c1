"""A ledger folder: its format version, its content-addressed files and its locks."""

import copy
import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dataledger.errors import LedgerError, OvertakenError, ReadOnlyError, UsageError, option
from dataledger.model.events import HOLDING_TEXT, Event, RevisionEvent, TakedownEvent
from dataledger.model.manifest import Manifest
from dataledger.storage import files
from dataledger.store.journal import Journal, StagedJournal
from dataledger.store.manifests import Manifests

FORMAT_VERSION = 3
SET_INDEXES = "set-indexes"
"""The folder of the benchmarks' indexes. No event needs them, so `gc` and a takedown clear it."""


class Store:
    """One ledger on disk. Nothing is created until something is written."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.format_path = self.root / "format.json"
        self.journal = Journal(self.root / "journal", self._upgrade)
        self.manifests = Manifests(self.get)
        self.committed = self
        """The ledger without what a transaction has staged."""
        self._unstored: dict[str, bytes] = {}
        if self.exists:
            self.identity()

    @property
    def exists(self) -> bool:
        return self.format_path.exists()

    @property
    def writable(self) -> bool:
        """False for a user who may only read the ledger, and on a read-only disk."""
        folders = (self.root, self.journal.folder)
        return all(os.access(folder, os.W_OK) for folder in folders if folder.exists())

    def require_writable(self) -> None:
        if not self.writable:
            raise ReadOnlyError.at(self.root)

    def identity(self) -> str:
        """The ledger's random id, once its format is known to be one that this release reads."""
        path = self.format_path
        try:
            stated = json.loads(path.read_bytes())
            if stated["format_version"] <= FORMAT_VERSION:
                return str(stated["id"])
        except (ValueError, KeyError, TypeError):
            raise LedgerError(f"{path} is damaged. Restore it from a copy.") from None
        raise LedgerError(
            f"The ledger at {self.root} has format version {stated['format_version']}, newer than "
            f"this release reads ({FORMAT_VERSION}). Upgrade dataledger."
        )

    def require(self) -> None:
        if not self.exists:
            raise LedgerError(
                f"There is no ledger at {self.root}. Start one with `dataledger ingest`, or point "
                f"to yours with {option('--ledger')} or $DATALEDGER_HOME."
            )

    def _create(self) -> None:
        names = [path.name for path in self.root.glob("[!.]*")]
        if set(names) - {"lost+found"} and not self.exists:
            raise LedgerError(
                f"{self.root} holds other files and is not a ledger. Give a new or empty folder."
            )
        stated = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex}
        files.put_if_absent(self.format_path, files.canonical(stated))

    def _upgrade(self) -> None:
        """Keep older releases from misreading the next commit. Nothing else changes."""
        stated = json.loads(self.format_path.read_bytes())
        if stated["format_version"] < FORMAT_VERSION:
            upgraded = files.canonical(stated | {"format_version": FORMAT_VERSION})
            files.overwrite(self.format_path, upgraded, flush=True)
            files.sync(self.root)

    def addresses(self) -> set[str]:
        """Each --store that holds shards of this ledger."""
        names = {event.manifest for event in self.journal.events(RevisionEvent)}
        return {address for name in names for address in self.manifests.addresses(name)}

    def manifest(self, name: str) -> Manifest:
        return self.manifests.get(name)

    def folders(self) -> list[Path]:
        """The ledger folder, and each --store on a disk."""
        return [self.root, *(Path(each) for each in self.addresses() if each.startswith("/"))]

    def refuse_inside(self, path: Path) -> None:
        """For a file that a command is to write."""
        if any(path.resolve().is_relative_to(folder) for folder in self.folders()):
            raise UsageError(f"{path} is inside the ledger or its store. Write it elsewhere.")

    def lock_path(self, name: str) -> Path:
        return self.root / "locks" / name

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surrounds storing files and committing them, so that `gc` keeps off them meanwhile.

        A user who may only read can enter too, and is refused at a commit.
        """
        if not self.exists:
            self.require_writable()
            self._create()
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self.lock_path("writers"), shared=True))
            except OSError:
                if self.writable:  # A reader may be unable to make the lock.
                    raise
            yield

    @contextmanager
    def transaction(self) -> Iterator["Store"]:
        """The ledger as one command changes it: all its commits land in one record, or none.

        The command sees its own events meanwhile, and others do not. One within another joins it.
        """
        if isinstance(self.journal, StagedJournal):
            yield self
            return
        takedowns = len(self.journal.events(TakedownEvent))

        def check(events: Sequence[Event]) -> None:
            is_overtaken = len(self.journal.events(TakedownEvent)) > takedowns
            if is_overtaken and any(isinstance(event, HOLDING_TEXT) for event in events):
                raise OvertakenError(
                    "A takedown was committed while this command ran, and it may have read the"
                    " erased text. Nothing was changed. Run it again."
                )

        with self.writing():
            changing = copy.copy(self)
            changing.journal = staged = StagedJournal(self.journal)
            yield changing
            staged.land(check)

    def put(self, kind: str, data: bytes, extension: str) -> str:
        """Store bytes under their hash. Returns the file's name, relative to the ledger.

        For a user who may only read, the bytes stay in memory, where `get` finds them.
        """
        name = f"{kind}/{files.sha256(data)}.{extension}"
        if not self.writable:
            self._unstored[name] = data
            return name
        with files.draft(self.root / kind) as path:
            path.write_bytes(data)
            files.publish(path, self.root / name)
        return name

    def get(self, name: str) -> bytes:
        """The bytes of a stored file, checked against its name."""
        if name in self._unstored:
            return self._unstored[name]
        path = self.root / name
        if not path.exists() or files.sha256(data := path.read_bytes()) != path.stem:
            raise LedgerError(f"{path} is missing or damaged. Restore it from a copy.")
        return data
