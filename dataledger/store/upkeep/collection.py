"""Free the files that nothing needs."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress

from dataledger.model.manifest import DataFile
from dataledger.model.results import Collection
from dataledger.storage import files
from dataledger.storage.folder import Folder
from dataledger.store import holders
from dataledger.store.catalogue import generations
from dataledger.store.root import SET_INDEXES, Store
from dataledger.store.scratch import STORE_NOTE, job_lock
from dataledger.store.shards import ShardFiles
from dataledger.store.upkeep.integrity import StoredFile, needed_files

log = logging.getLogger(__name__)
_KINDS = ("shards", "index", "manifests", "tokenizers", "tables", "evalsets", "metrics", "fits")


def _needed(store: Store) -> set[StoredFile]:
    events = [event for entry in store.journal.entries() for event in entry.events]
    return needed_files(store, events, damaged_ok=False)


def _unneeded_in(
    folder: Folder, kind: str, needed: set[StoredFile]
) -> Iterator[tuple[Folder, str, int]]:
    for name, size in (folder / kind).listing().items():
        if (folder, f"{kind}/{name}") not in needed:
            yield folder, f"{kind}/{name}", size


def _unneeded(
    store: Store, addresses: set[str], spared: set[StoredFile]
) -> Iterator[tuple[Folder, str, int]]:
    """A shard in a --store stays while any copy of the ledger needs it, or may."""
    needed = _needed(store) | spared
    for kind in (*_KINDS, SET_INDEXES):
        yield from _unneeded_in(ShardFiles.of(store).folder, kind, needed)
    for address in sorted(addresses | store.addresses()):
        copies, unreachable = holders.other_copies(store, address)
        with ExitStack() as locks:
            paths = {copy.lock_path("writers") for copy in copies}
            idle = [locks.enter_context(files.locked(path, wait=False)) for path in paths]
            if unreachable:
                log.warning(
                    "A copy of this ledger on another machine uses the store, so nothing there is"
                    " freed. If that copy is gone, delete %s.",
                    unreachable[0],
                )
            elif all(idle):
                shared = needed.union(*map(_needed, copies))
                for kind in ("shards", "index"):
                    yield from _unneeded_in(Folder(address), kind, shared)


def collect(
    store: Store, *, dry_run: bool, wait: bool = False, spared: Iterable[DataFile] = ()
) -> Collection:
    """A job's scratch goes if its lock is free; stored files go only while nothing is writing.

    The `spared` files stay though nothing needs them.
    """
    store.require()
    store.require_writable()
    generations.announce(store)
    sizes: list[int] = []
    addresses = set()
    for job in (path.name for path in (store.root / "scratch").glob("*")):
        with files.locked(job_lock(store, job), wait=False) as dead:
            folders = [ShardFiles.of(store).folder / "scratch" / job]
            with suppress(FileNotFoundError):
                if address := folders[0].read(STORE_NOTE).decode():
                    addresses.add(address)
                    folders.insert(0, Folder(address) / "scratch" / job)
            if dead:
                for folder in folders:
                    sizes += folder.listing().values()
                    if not dry_run:
                        folder.clear()
    with files.locked(store.lock_path("writers"), wait=wait) as idle:
        if idle:
            kept = {(ShardFiles.of(store).folder_of(file), file.name) for file in spared}
            for folder, name, size in _unneeded(store, addresses, kept):
                sizes.append(size)
                if not dry_run:
                    folder.delete(name)
    return {"files": len(sizes), "bytes": sum(sizes), "busy": not idle, "dry_run": dry_run}
