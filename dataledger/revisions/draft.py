"""Commit: a revision's manifest, name and token count, in one journal record."""

import platform
from collections.abc import Sequence
from importlib.metadata import version

import msgspec

from dataledger.errors import LedgerError
from dataledger.model.constants import NO_RECORDS
from dataledger.model.events import Event, RevisionEvent
from dataledger.model.manifest import Lineage, Manifest, Pin
from dataledger.model.profile import StageCost
from dataledger.staging.counting import count_event, stages
from dataledger.staging.score_tables import scores_event
from dataledger.staging.write import Written
from dataledger.storage.folder import Folder
from dataledger.store import revisions
from dataledger.store.band_index import BandIndex
from dataledger.store.journal import now
from dataledger.store.root import FORMAT_VERSION, Store
from dataledger.version import __version__

_TOOLS = ("duckdb", "numba", "py3langid", "pyarrow", "tokenizers", "unicodedata2", "xxhash")


def manifest_of(
    lineage: Lineage, written: Written, pin: Pin, index: BandIndex | None = None
) -> Manifest:
    counts = stages(written.tally)
    by_fate = written.tally.group_by("fate").aggregate([("documents", "sum")]).sort_by("fate")
    fates = zip(by_fate["fate"].to_pylist(), by_fate["documents_sum"].to_pylist(), strict=True)
    tools = {"dataledger": __version__, "python": platform.python_version()}
    return Manifest(
        **msgspec.structs.asdict(lineage),
        format_version=FORMAT_VERSION,
        created_at=now(),
        documents=counts["deduplicated"]["documents"],
        removed={fate: count for fate, count in fates if fate not in (*counts, *NO_RECORDS)},
        tokenizer=pin,
        stages=counts,
        shards=written.shards,
        tools=tools | {name: version(name) for name in _TOOLS},
        index=list(index.files) if index else [],
        unindexed=list(index.unindexed) if index and index.files else [],
    )


def revision_event(
    store: Store, manifest: Manifest, job: str | None = None, costs: Sequence[StageCost] = ()
) -> RevisionEvent:
    base = revisions.manifest_file(store, manifest.parent) if manifest.parent else None
    file = store.put("manifests", store.manifests.encoded(manifest, base), "json")
    profile = store.put("tables", msgspec.json.encode(costs), "json") if costs else None
    files = [file, *filter(None, [profile])]
    return RevisionEvent(manifest.revision, file, job, profile, files=files)


def commit_revision(
    store: Store,
    name: str,
    manifest: Manifest,
    written: Written,
    scratch: Folder,
    *,
    job: str | None = None,
    extends: str | None = None,
    costs: Sequence[StageCost] = (),
) -> bool:
    """Add whatever of the revision, its name and its count the ledger lacks. False if nothing.

    With `extends`, the name must still mean that revision: an append must not undo another.
    """
    revision, pin = manifest.revision, manifest.tokenizer
    count = count_event(store, manifest, pin, written.tally)
    stored: list[Event] = [revision_event(store, manifest, job, costs)]
    if written.score_files:
        stored.append(scores_event(store, revision, map(scratch.table, written.score_files)))

    def lacking() -> list[Event]:
        if extends and revisions.resolve(store, name).revision not in (extends, revision):
            raise LedgerError(f"{name!r} got a new revision meanwhile. Run the command again.")
        return [
            *([] if revisions.holds(store, revision) else stored),
            *revisions.naming(store, name, revision),
            *([] if revisions.counted(store, revision, pin.revision) else [count]),
        ]

    return store.journal.commit(lacking)
