"""A draft is a revision whose files are written. Every way to make a revision ends in one.

A command adds its drafts to its transaction, and one journal record commits them with their names.
"""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version

import msgspec

from dataledger.engine.executor import Executor
from dataledger.model.constants import NO_RECORDS
from dataledger.model.events import Event, RevisionEvent
from dataledger.model.manifest import Derivation, Lineage, Manifest, Pin, Ref
from dataledger.model.profile import StageCost
from dataledger.staging.counting import count_event, stages
from dataledger.staging.identity import Records, identify
from dataledger.staging.score_tables import scores_event
from dataledger.staging.write import Written
from dataledger.storage.folder import Folder
from dataledger.store import revisions
from dataledger.store.band_index import BandIndex
from dataledger.store.journal import now
from dataledger.store.root import FORMAT_VERSION, Store
from dataledger.version import __version__

_TOOLS = ("duckdb", "numba", "py3langid", "pyarrow", "tokenizers", "unicodedata2", "xxhash")


@dataclass(frozen=True)
class Draft:
    """`written` is counted under `tokenizer`, and its score files lie in `scratch`.

    `job` hashes what was asked, so that asking again needs no work.
    """

    lineage: Lineage
    written: Written
    tokenizer: Pin
    scratch: Folder
    index: BandIndex = field(default_factory=BandIndex)
    job: str | None = None
    costs: Sequence[StageCost] = ()

    @cached_property
    def manifest(self) -> Manifest:
        tally = self.written.tally
        counts = stages(tally)
        by_fate = tally.group_by("fate").aggregate([("documents", "sum")]).sort_by("fate")
        fates = zip(by_fate["fate"].to_pylist(), by_fate["documents_sum"].to_pylist(), strict=True)
        tools = {"dataledger": __version__, "python": platform.python_version()}
        return Manifest(
            **msgspec.structs.asdict(self.lineage),
            format_version=FORMAT_VERSION,
            created_at=now(),
            documents=counts["deduplicated"]["documents"],
            removed={fate: count for fate, count in fates if fate not in (*counts, *NO_RECORDS)},
            tokenizer=self.tokenizer,
            stages=counts,
            shards=self.written.shards,
            tools=tools | {name: version(name) for name in _TOOLS},
            index=list(self.index.files),
            unindexed=list(self.index.unindexed) if self.index.files else [],
        )

    def _events(self, store: Store) -> list[Event]:
        manifest = self.manifest
        base = revisions.manifest_file(store, manifest.parent) if manifest.parent else None
        file = store.put("manifests", store.manifests.encoded(manifest, base), "json")
        profile = (
            store.put("tables", msgspec.json.encode(self.costs), "json") if self.costs else None
        )
        files = [file, *filter(None, [profile])]
        events: list[Event] = [
            RevisionEvent(manifest.revision, file, self.job, profile, files=files)
        ]
        if names := self.written.score_files:
            events.append(scores_event(store, manifest.revision, map(self.scratch.table, names)))
        return events

    def add_to(self, store: Store) -> str:
        """Add whatever of the revision and its count the ledger lacks. Returns its id."""
        revision, pin = self.manifest.revision, self.tokenizer
        stored = self._events(store)
        count = count_event(store, self.manifest, pin, self.written.tally)

        def lacking() -> list[Event]:
            is_counted = revisions.counted(store, revision, pin.revision)
            held = revisions.holds(store, revision)
            return [*([] if held else stored), *([] if is_counted else [count])]

        store.journal.commit(lacking)
        return revision

    def add_as(self, store: Store, name: str, *, in_place_of: str | None = None) -> Ref:
        """Add it as the latest of a name: see `revisions.give_name`."""
        return revisions.give_name(store, name, self.add_to(store), in_place_of=in_place_of)


def child_lineage(
    executor: Executor,
    scratch: Folder,
    parent: Manifest,
    derivation: Derivation,
    records: Sequence[Records],
) -> Lineage:
    """That of a revision which is made of its parent's documents alone."""
    header = {"parent": parent.revision, "derivation": derivation}
    identity = identify(executor, scratch, header, records)
    holdout = {"holdout": derivation["holdout"]} if "holdout" in derivation else {}
    return Lineage(
        revision=identity.revision,
        content_digest=identity.content_digest,
        parent=parent.revision,
        operation="derive",
        recipe=parent.recipe | holdout,
        deduplication=msgspec.structs.replace(parent.deduplication, clusters=[]),
        inputs=parent.inputs,
        text_fields=parent.text_fields,
        pii=parent.pii,
        opt_outs=parent.opt_outs,
        derivation=derivation,
    )
