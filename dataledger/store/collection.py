"""Free the files that nothing needs."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TypedDict

from dataledger.store import catalogue, files, holders
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.integrity import StoredFile, needed_files
from dataledger.store.scratch import STORE_NOTE, job_lock
from dataledger.store.shards import Shelf

log = logging.getLogger(__name__)
_KINDS = ("shards", "manifests", "tokenizers", "tables", "evalsets", "metrics", "fits")


class Collection(TypedDict):
    """`busy` says that another command was writing, so that only dead scratch was cleared."""

    files: int
    bytes: int
    busy: bool
    dry_run: bool


def _needed(store: Store) -> set[StoredFile]:
    events = [event for entry in store.journal.entries() for event in entry.events]
    return needed_files(store, events, damaged_ok=False)


def _unneeded_in(area: Area, kind: str, needed: set[StoredFile]) -> Iterator[tuple[Area, str, int]]:
    for name, size in (area / kind).listing().items():
        if (area, f"{kind}/{name}") not in needed:
            yield area, f"{kind}/{name}", size


def _unneeded(store: Store, addresses: set[str]) -> Iterator[tuple[Area, str, int]]:
    """A shard in a --store stays while any copy of the ledger needs it, or may."""
    needed = _needed(store)
    for kind in _KINDS:
        yield from _unneeded_in(Shelf.of(store).area, kind, needed)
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
                yield from _unneeded_in(Area(address), "shards", shared)


def collect(store: Store, *, dry_run: bool) -> Collection:
    """A job's scratch goes if its lock is free; stored files go only while nothing is writing."""
    store.require()
    store.require_writable()
    catalogue.announce(store)
    sizes: list[int] = []
    addresses = set()
    for folder in (store.root / "scratch").glob("*"):
        with files.locked(job_lock(store, folder.name), wait=False) as dead:
            areas = [Shelf.of(store).area / "scratch" / folder.name]
            with suppress(FileNotFoundError):
                if address := areas[0].read(STORE_NOTE).decode():
                    addresses.add(address)
                    areas.insert(0, Area(address) / "scratch" / folder.name)
            for area in areas if dead else ():
                sizes += area.listing().values()
                if not dry_run:
                    area.clear()
    with files.locked(store.lock_path("writers"), wait=False) as idle:
        for area, name, size in _unneeded(store, addresses) if idle else ():
            sizes.append(size)
            if not dry_run:
                area.delete(name)
    return {"files": len(sizes), "bytes": sum(sizes), "busy": not idle, "dry_run": dry_run}
