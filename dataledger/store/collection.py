"""Retire revisions, and free the files that nothing needs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dataledger.errors import LedgerError
from dataledger.store import files, revisions, runs
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.integrity import needed_files
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref
from dataledger.store.scratch import STORE_NOTE, job_lock
from dataledger.store.shards import Shelf

_KINDS = ("shards", "manifests", "tokenizers", "tables", "evalsets", "metrics", "fits")


def retire(store: Store, ref: Ref, *, force: bool) -> dict[str, Any]:
    def users() -> list[str]:
        mixtures = (
            (name, e["facts"].get("datasets", ())) for name, e in runs.latest(store).items()
        )
        return [name for name, used in mixtures if any(d["revision"] == ref.revision for d in used)]

    def events() -> list[Event]:
        if revisions.is_retired(store, ref.revision):
            return []
        if users() and not force:
            raise LedgerError(
                f"These runs use {ref}: {', '.join(users()[:10])}. Pass --force to retire it all"
                " the same."
            )
        manifest = store.journal.events("revision", revision=ref.revision)[-1]["manifest"]
        return [{"kind": "retire", "revision": ref.revision, "manifest": manifest}]

    with store.writing():
        store.journal.commit(events)
    return {"revision": ref.revision, "runs": users()}


def _unneeded(store: Store, addresses: set[str]) -> Iterator[tuple[Area, str, int]]:
    events = [event for entry in store.journal.entries() for event in entry.events]
    needed, home = needed_files(store, events, damaged_ok=False), Shelf.of(store).area
    for revision in {event["revision"] for event in events if event["kind"] == "revision"}:
        addresses |= {shard["store"] for shard in revisions.manifest(store, revision)["shards"]}
    places = [(home, kind) for kind in _KINDS] + [(Area(a), "shards") for a in addresses if a]
    for area, kind in places:
        for name, size in (area / kind).listing().items():
            if (area, f"{kind}/{name}") not in needed:
                yield area, f"{kind}/{name}", size


def collect(store: Store, *, dry_run: bool) -> dict[str, Any]:
    """A job's scratch goes if its lock is free; stored files go only while nothing is writing."""
    store.require()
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
