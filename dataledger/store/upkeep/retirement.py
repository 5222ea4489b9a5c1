"""Give up a revision's shards, or take them back."""

import logging

from dataledger.errors import LedgerError, option
from dataledger.model.events import Event, NameEvent, RestoreEvent, RetireEvent
from dataledger.model.manifest import Manifest, Ref
from dataledger.model.results import Retirement
from dataledger.store import revisions, runs, user_files
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles

log = logging.getLogger(__name__)


def concerned(store: Store, ref: Ref) -> Retirement:
    """What retiring a revision would touch."""
    latest = {event.name: event.revision for event in store.journal.events(NameEvent)}
    return Retirement(
        revision=ref.revision,
        names=sorted(name for name, revision in latest.items() if revision == ref.revision),
        runs=[name for name, e in runs.latest(store).items() if ref.revision in e.facts.revisions],
        retired=revisions.is_retired(store, ref.revision),
    )


def retire(store: Store, ref: Ref, *, force: bool) -> Retirement:
    def events() -> list[Event]:
        found = concerned(store, ref)
        if found["retired"]:
            return []
        if found["runs"] and not force:
            raise LedgerError(
                f"These runs use {ref}: {', '.join(found['runs'][:10])}. Pass"
                f" {option('--force', True)} to retire it all the same."
            )
        return [RetireEvent(ref.revision, revisions.manifest_file(store, ref.revision))]

    with store.writing():
        store.journal.commit(events)
    done = concerned(store, ref)
    if len(done["names"]) > 1:
        log.warning("%s are one revision, so all of them are retired.", ", ".join(done["names"]))
    return done


def is_intact(store: Store, manifest: Manifest) -> bool:
    """Whether all of a revision's files are still there."""
    shard_files = ShardFiles.of(store)
    found = (shard_files.folder_of(f).size(f.name) is not None for f in manifest.data_files)
    if any(user_files.problems(store, manifest.user_files)):
        return False
    return all(found) and all(shard_files.home(s).size(s.name) == s.bytes for s in manifest.shards)


def restore(store: Store, ref: Ref) -> Retirement:
    """Undo a retirement, if `gc` has freed none of the shards."""
    with store.writing():
        manifest = revisions.manifest(store, ref.revision)
        if revisions.taken_down(store, ref.revision):
            raise LedgerError(f"{ref} was retired by a takedown, which cannot be undone.")
        for problem in user_files.problems(store, manifest.user_files):
            raise LedgerError(problem)
        if not is_intact(store, manifest):
            raise LedgerError(f"`gc` has freed shards of {ref}. Ingest or derive it again.")
        restoring = [RestoreEvent(ref.revision, revisions.manifest_file(store, ref.revision))]
        store.journal.commit(lambda: restoring if concerned(store, ref)["retired"] else [])
    return concerned(store, ref)
