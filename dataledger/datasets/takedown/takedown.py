"""A takedown: find, commit the successors in one record, and then erase what nothing needs.

A kill before the commit changes nothing, and one after it leaves only the erasing to do.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from dataledger.datasets import counting
from dataledger.datasets.commit import revision_event
from dataledger.datasets.inheritance import inherit
from dataledger.datasets.takedown import successors
from dataledger.datasets.takedown.excerpts import erased_files
from dataledger.datasets.takedown.finding import Targets, find, held_manifests, whole_shards
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.events import (
    Event,
    ExportEvent,
    NameEvent,
    RetireEvent,
    RevisionEvent,
    TakedownEvent,
)
from dataledger.model.manifest import Manifest
from dataledger.model.results import Takedown
from dataledger.model.values import storable
from dataledger.query import session
from dataledger.storage import files
from dataledger.store import revisions, runs
from dataledger.store.catalogue import generations
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.store.tables import put_table
from dataledger.store.upkeep.collection import collect


def _impact(store: Store, targets: Targets, affected: list[Manifest]) -> Takedown:
    ids, named = {manifest.revision for manifest in affected}, store.journal.events(NameEvent)
    exports = (event.path for event in store.journal.events(ExportEvent) if event.revision in ids)
    return Takedown(
        documents=len(targets.doc_ids),
        matched=targets.matched,
        examples=targets.examples,
        revisions=[
            {
                "revision": manifest.revision,
                "names": sorted({e.name for e in named if e.revision == manifest.revision}),
                "records": sum(targets.by_shard.get(key, 0) for key in whole_shards([manifest])),
                "successor": None,
            }
            for manifest in affected
        ],
        exports=list(dict.fromkeys(exports)),
        runs=[
            name for name, event in runs.latest(store).items() if ids & set(event.facts.revisions)
        ],
        done=False,
    )


def _successors(
    store: Store, targets: Targets, affected: list[Manifest], takedown_id: str, execution: Execution
) -> tuple[dict[str, str | None], list[Event]]:
    """A file is rewritten once for each tokenizer that its revisions were made with."""
    made, events = dict[str, str | None](), list[Event]()
    ordered = sorted(affected, key=lambda m: (bool(m.mixture), m.tokenizer.revision))
    for _, group in itertools.groupby(ordered, lambda m: (bool(m.mixture), m.tokenizer.revision)):
        manifests = list(group)
        shards = [s for key, s in whole_shards(manifests).items() if key in targets.by_shard]
        pin = manifests[0].tokenizer
        with counting.counting_pass(store, shards, pin, execution, successors.__name__) as (
            executor,
            counter,
        ):
            tasks = [(counter, shard, targets.doc_ids, takedown_id) for shard in shards]
            done = executor.map("write shards", successors.rewrite, tasks)
            rewritten = {shard.sha256: own for shard, own in zip(shards, done, strict=True)}
            for before in manifests:
                written = successors.contents(executor, store, counter, before, rewritten)
                after = successors.successor(before, written, takedown_id, made, executor, counter)
                made[before.revision] = after.revision if after else None
                events.append(
                    RetireEvent(before.revision, revisions.manifest_file(store, before.revision))
                )
                if after:
                    count = counting.count_event(store, after, after.tokenizer, written.tally)
                    events += [revision_event(store, after), count]
    return made, events


def _names(store: Store, made: Mapping[str, str | None]) -> Iterator[NameEvent]:
    """Each successor under its revision's names, and every name left meaning its latest."""
    history = defaultdict[str, dict[str, None]](dict)
    for event in store.journal.events(NameEvent):
        history[event.name].pop(event.revision, None)
        history[event.name][event.revision] = None
    for name, (*earlier, latest) in history.items():
        older = [new for old in earlier if (new := made.get(old))]
        if older or made.get(latest):
            yield from (NameEvent(name, new) for new in (*older, made.get(latest) or latest))


def _commit(
    store: Store, where: str, reason: str, execution: Execution, confirmed: bool
) -> Takedown | None:
    """None if the condition matches nothing."""
    with store.writing(), session(store) as sql:
        known = len(store.journal.events(RevisionEvent))
        if not (targets := find(store, sql, where, execution)):
            return None
        affected = [
            m for m in held_manifests(store) if targets.by_shard.keys() & whole_shards([m]).keys()
        ]
        impact = _impact(store, targets, affected)
        if not confirmed:
            return impact
        takedown_id = files.sha256(files.canonical(targets.doc_ids))[:16]
        made, events = _successors(store, targets, affected, takedown_id, execution)
        replaced = erased_files(store, sql, where, targets, set(made))
        record = TakedownEvent(
            takedown_id=takedown_id,
            condition_sha256=_hashed(where),
            reason=storable(reason),
            documents=impact.documents,
            successors=made,
            runs=impact.runs,
            exports=impact.exports,
            replaced=replaced,
            files=[put_table(store, targets.entries)],
        )

        def everything() -> list[Event]:
            if len(store.journal.events(RevisionEvent)) != known:
                raise LedgerError(
                    "A revision was made meanwhile, so nothing was changed. Run it again."
                )
            return [*events, *_names(store, made), record]

        store.journal.commit(everything)
    return replace(
        impact, revisions=[row | {"successor": made[row["revision"]]} for row in impact.revisions]
    )


def _hashed(where: str) -> str:
    return files.sha256(where.encode(errors="replace"))


def _erase(store: Store, condition: str) -> list[str]:
    """Returns what there is to say of any shard that could not be erased."""
    with files.locked(store.lock_path("writers")):
        pass  # Commands that were writing have ended, so their scratch is dead.
    collect(store, dry_run=False, wait=True)
    generations.forget_older(store)
    events = store.journal.events(TakedownEvent, condition_sha256=condition)
    retired = [revisions.manifest(store, each) for event in events for each in event.successors]
    needed, shard_files = whole_shards(held_manifests(store)), ShardFiles.of(store)
    left = [
        s
        for key, s in whole_shards(retired).items()
        if key not in needed and shard_files.home(s).size(s.name)
    ]
    return [
        "Another copy of this ledger still needs"
        f" {shard_files.home(shard).shown(shard.name)}. Run the takedown there too."
        for shard in left
    ]


def take_down(
    store: Store, where: str, reason: str, execution: Execution, *, confirmed: bool
) -> Takedown:
    store.require()
    store.require_writable()
    found, condition = _commit(store, where, reason, execution, confirmed), _hashed(where)
    if not found:
        if not store.journal.events(TakedownEvent, condition_sha256=condition):
            raise LedgerError(
                "The condition matches no document and no removed record. Retired revisions are not"
                " searched: `dataledger gc` frees those."
            )
        found = Takedown(
            documents=0, matched=0, examples=[], revisions=[], exports=[], runs=[], done=False
        )
    if not confirmed:
        return found
    known = len(store.journal.events(RevisionEvent))
    notes = _erase(store, condition)
    if len(store.journal.events(RevisionEvent)) != known and _commit(
        store, where, reason, execution, True
    ):
        notes = _erase(store, condition)  # An ingest that began before the commit had it too.
    for event in store.journal.events(
        TakedownEvent, condition_sha256=condition, origin_record=None
    ):
        for old, new in event.successors.items():
            if new and revisions.holds(store, new):
                inherit(
                    store, revisions.resolve(store, old), revisions.resolve(store, new), execution
                )
    generations.refresh(store)
    return replace(found, done=True, examples=[], notes=notes)
