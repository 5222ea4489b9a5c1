"""A takedown: find, commit the successors in one record, and then erase what nothing needs.

A kill before the commit changes nothing, and one after it leaves only the erasing to do.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dataledger.errors import LedgerError, OvertakenError, UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import (
    HOLDING_TEXT,
    Event,
    ExportEvent,
    NameEvent,
    RetireEvent,
    TakedownEvent,
)
from dataledger.model.manifest import Manifest
from dataledger.model.results import Takedown
from dataledger.model.values import storable
from dataledger.query import session
from dataledger.revisions.inheritance import inherit
from dataledger.revisions.takedown import successors
from dataledger.revisions.takedown.excerpts import Erasure, erasure_of
from dataledger.revisions.takedown.finding import Targets, find, manifests, whole_shards
from dataledger.staging import counting
from dataledger.storage import files
from dataledger.store import revisions, runs
from dataledger.store.catalogue import generations
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.store.sql_files import literal
from dataledger.store.tables import put_table
from dataledger.store.upkeep.collection import collect
from dataledger.store.upkeep.retirement import is_intact
from dataledger.text.hosts import domain_named, url_pattern

_TRIES = 3
"""A takedown starts again if another command stores some text meanwhile."""


class Request(NamedTuple):
    """`where` covers the `domains`, which also stand against pages that come later."""

    where: str
    reason: str
    domains: list[str]


def request_of(where: str | None, reason: str | None, domains: Iterable[str]) -> Request:
    named, where, reason = (
        sorted(set(map(domain_named, domains))),
        (where or "").strip(),
        reason or "",
    )
    if bool(named) == bool(where) or not reason.strip():
        raise UsageError(
            f"A takedown needs a {option('--reason')}, and either a condition"
            f" ({option('--where')}) or a {option('--domain')}."
        )
    return Request(where or f"regexp_matches(url, {literal(url_pattern(named))})", reason, named)


def _impact(store: Store, targets: Targets, affected: list[Manifest], erasure: Erasure) -> Takedown:
    ids, named = {manifest.revision for manifest in affected}, store.journal.events(NameEvent)
    exports = (event.path for event in store.journal.events(ExportEvent) if event.revision in ids)
    return Takedown(
        documents=targets.documents,
        tables=len(erasure.copies),
        matched=targets.matched,
        examples=targets.examples,
        files=targets.files,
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


def _is_searchable(store: Store, manifest: Manifest) -> bool:
    return revisions.holds(store, manifest.revision) or is_intact(store, manifest)


def _retire(store: Store, revision: str) -> None:
    event = RetireEvent(revision, revisions.manifest_file(store, revision))
    store.journal.commit(lambda: [event] if revisions.holds(store, revision) else [])


def _successors(
    store: Store, targets: Targets, affected: list[Manifest], takedown_id: str, execution: Execution
) -> dict[str, str | None]:
    """Add each revision's successor, and retire it. Returns the successors, by those revisions.

    A file is rewritten once for each tokenizer that its revisions were made with. The
    successor of a retired revision is retired too. One that `gc` has begun to free has none.
    """
    made: dict[str, str | None] = dict.fromkeys(each.revision for each in affected)
    whole = (manifest for manifest in affected if _is_searchable(store, manifest))
    ordered = sorted(whole, key=lambda m: (bool(m.mixture), m.tokenizer.revision))
    for _, group in itertools.groupby(ordered, lambda m: (bool(m.mixture), m.tokenizer.revision)):
        befores = list(group)
        shards = [s for key, s in whole_shards(befores).items() if key in targets.by_shard]
        pin = befores[0].tokenizer
        with counting.counting_pass(store, shards, pin, execution, successors.__name__) as (
            executor,
            counter,
        ):
            tasks = [
                partial(successors.rewrite, counter, shard, targets.records, takedown_id)
                for shard in shards
            ]
            done = executor.map("write shards", tasks)
            rewritten = {shard.sha256: own for shard, own in zip(shards, done, strict=True)}
            for before in befores:
                written = successors.contents(executor, store, counter, before, rewritten)
                after = successors.successor(before, written, takedown_id, made, executor, counter)
                was_held = revisions.holds(store, before.revision)
                if after:
                    made[before.revision] = after.add_to(store)
                if retired := before.revision if was_held else made[before.revision]:
                    _retire(store, retired)
    return made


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


def _texts_stored(store: Store) -> int:
    return sum(len(store.journal.events(kind)) for kind in HOLDING_TEXT)


def _commit(
    ledger: Store, request: Request, execution: Execution, confirmed: bool
) -> Takedown | None:
    """None if the condition matches nothing, and no domain is new."""
    (where, reason, domains), known = request, _texts_stored(ledger)
    refused = {domain for event in ledger.journal.events(TakedownEvent) for domain in event.domains}
    with ledger.transaction() as store, session(store) as sql:
        targets = find(store, sql, where, execution)
        affected = [m for m in manifests(store) if targets.by_shard.keys() & whole_shards([m])]
        # Whether a freed revision had the document cannot be told, so its passages go too.
        freed = [m for m in manifests(store) if targets.records and not _is_searchable(store, m)]
        erasure = erasure_of(store, sql, where, targets, {m.revision for m in (*affected, *freed)})
        if not (targets.records or erasure.copies or set(domains) - refused):
            return None
        impact = replace(_impact(store, targets, affected, erasure), domains=domains)
        if not confirmed:
            return impact
        takedown_id = files.sha256(
            files.canonical(targets.records or sorted(erasure.copies) or domains)
        )[:16]
        made = _successors(store, targets, affected, takedown_id, execution)
        record = TakedownEvent(
            takedown_id=takedown_id,
            condition_sha256=_hashed(where),
            reason=storable(reason),
            documents=impact.documents,
            successors=made,
            runs=impact.runs,
            exports=impact.exports,
            domains=domains,
            replaced=erasure.stored(store),
            files=[put_table(store, targets.entries), put_table(store, erasure.entries())],
        )

        names = list(_names(store, made))

        def unless_overtaken() -> list[Event]:
            if _texts_stored(ledger) != known:
                raise OvertakenError(
                    "Other commands kept storing text meanwhile, so nothing was changed."
                    " Run it again."
                )
            return [*names, record]

        store.journal.commit(unless_overtaken)
        for old, new in made.items():
            if new and revisions.holds(store, new):
                inherit(
                    store, revisions.resolve(store, old), revisions.resolve(store, new), execution
                )
    return replace(
        impact, revisions=[row | {"successor": made[row["revision"]]} for row in impact.revisions]
    )


def _hashed(where: str) -> str:
    return files.sha256(where.encode(errors="replace"))


def _erase(store: Store, condition: str) -> list[str]:
    """Returns what there is to say of any shard that could not be erased."""
    with files.locked(store.lock_path("writers")):
        pass  # Commands that were writing have ended, so their scratch is dead.
    untouched = [file for manifest in manifests(store) for file in manifest.data_files]
    collect(store, dry_run=False, wait=True, spared=untouched)
    generations.forget_older(store)
    events = store.journal.events(TakedownEvent, condition_sha256=condition)
    retired = [revisions.manifest(store, each) for event in events for each in event.successors]
    needed, shard_files = whole_shards(manifests(store)), ShardFiles.of(store)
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


def take_down(store: Store, request: Request, execution: Execution, *, confirmed: bool) -> Takedown:
    store.require()
    store.require_writable()
    for _ in range(_TRIES - 1):
        with suppress(OvertakenError):
            found = _commit(store, request, execution, confirmed)
            break
    else:
        found = _commit(store, request, execution, confirmed)
    condition = _hashed(request.where)
    if not found:
        if not (request.domains or store.journal.events(TakedownEvent, condition_sha256=condition)):
            raise LedgerError(
                "The condition matches no document, removed record or stored excerpt. Where `gc`"
                " has freed a revision, its audits' excerpts can be matched only by text, doc_id or"
                " source_id."
            )
        found = Takedown(
            documents=0, matched=0, examples=[], revisions=[], exports=[], runs=[], done=False
        )
    if not confirmed:
        return found
    return replace(found, done=True, examples=[], notes=_erase(store, condition))
