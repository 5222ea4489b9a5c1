"""Give up a revision's shards, or take them back."""

import logging
from typing import TypedDict

from dataledger.errors import LedgerError
from dataledger.store import revisions, runs
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref, Shard
from dataledger.store.shards import Shelf

log = logging.getLogger(__name__)


class Retirement(TypedDict):
    """`names` all mean the revision now, and `runs` trained on it."""

    revision: str
    names: list[str]
    runs: list[str]
    retired: bool


def concerned(store: Store, ref: Ref) -> Retirement:
    """What retiring a revision would touch."""
    latest = {event["name"]: event["revision"] for event in store.journal.events("name")}
    mixtures = {name: e["facts"].get("datasets", ()) for name, e in runs.latest(store).items()}
    return Retirement(
        revision=ref.revision,
        names=sorted(name for name, revision in latest.items() if revision == ref.revision),
        runs=[
            n for n, used in mixtures.items() if any(d["revision"] == ref.revision for d in used)
        ],
        retired=revisions.is_retired(store, ref.revision),
    )


def _event(store: Store, kind: str, ref: Ref) -> Event:
    manifest = store.journal.events("revision", revision=ref.revision)[-1]["manifest"]
    return {"kind": kind, "revision": ref.revision, "manifest": manifest}


def retire(store: Store, ref: Ref, *, force: bool) -> Retirement:
    def events() -> list[Event]:
        found = concerned(store, ref)
        if found["retired"]:
            return []
        if found["runs"] and not force:
            raise LedgerError(
                f"These runs use {ref}: {', '.join(found['runs'][:10])}. Pass --force to retire it"
                " all the same."
            )
        return [_event(store, "retire", ref)]

    with store.writing():
        store.journal.commit(events)
    done = concerned(store, ref)
    if len(done["names"]) > 1:
        log.warning("%s are one revision, so all of them are retired.", ", ".join(done["names"]))
    return done


def restore(store: Store, ref: Ref) -> Retirement:
    """Undo a retirement, if `gc` has freed none of the shards."""
    shelf = Shelf.of(store)
    with store.writing():
        shards = [Shard(**each) for each in revisions.manifest(store, ref.revision)["shards"]]
        if any(shelf.home(shard).size(shard.name) != shard.bytes for shard in shards):
            raise LedgerError(f"`gc` has freed shards of {ref}. Ingest or derive it again.")
        restoring = [_event(store, "restore", ref)]
        store.journal.commit(lambda: restoring if concerned(store, ref)["retired"] else [])
    return concerned(store, ref)
