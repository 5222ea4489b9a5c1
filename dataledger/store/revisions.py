"""Revisions as the journal knows them: references, manifests, names and token counts."""

import itertools
import logging
import re

import msgspec

from dataledger.errors import LedgerError, OvertakenError, UsageError, option
from dataledger.model.constants import HELD_OUT, REMOVED, SHORT_ID, SPAN_WINDOW, SPLITS
from dataledger.model.events import (
    AccessEvent,
    CountEvent,
    Event,
    NameEvent,
    RestoreEvent,
    RetireEvent,
    RevisionEvent,
    ScoresEvent,
    SpansEvent,
    TakedownEvent,
)
from dataledger.model.manifest import Manifest, Ref, RefLike, Shard, spelled
from dataledger.model.profile import StageCost
from dataledger.store.root import Store

log = logging.getLogger(__name__)
_SHORTEST_PREFIX = 4


def is_printable(name: str) -> bool:
    """Whether a name has something to see, and no control character."""
    return bool(name.strip()) and not re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", name)


def check_name(name: str) -> None:
    if name != name.strip() or not is_printable(name) or re.search("[@:=]", name):
        raise UsageError(
            f"{name!r} cannot name a dataset: use printable text with no @, : or = in it and no "
            "space at either end."
        )


def resolve(store: Store, given: RefLike) -> Ref:
    """`name`, `name@idprefix` or an id prefix, any of which may end in `:split`."""
    store.require()
    ref = spelled(given)
    rest, _, split = ref.partition(":")
    split = {"val": "validation", "valid": "validation"}.get(split.lower(), split.lower())
    if split and split not in SPLITS:
        raise UsageError(f"{ref!r} names no split. The splits are {', '.join(SPLITS)}.")
    name, at, prefix = rest.partition("@")
    everything = store.journal.events(NameEvent)
    found = [event for event in everything if event.name == name]
    if at:
        named = [*found, *(event for event in everything if home_name(event.name) == name)]
        found = [event for event in named if event.revision.startswith(prefix.lower())]
    elif found:
        found = found[-1:]
    elif len(name) >= _SHORTEST_PREFIX:
        found = [event for event in everything if event.revision.startswith(name.lower())]
    if len(ids := {event.revision[:SHORT_ID] for event in found}) > 1:
        raise LedgerError(f"{ref!r} could be {' or '.join(sorted(ids))}. Give more of the id.")
    if not found:
        names = ", ".join(sorted({event.name for event in everything})) or "none yet"
        raise LedgerError(f"No dataset matches {ref!r}. The datasets are: {names}.")
    return Ref(found[0].revision, found[0].name, split or None)


def manifest_file(store: Store, revision: str) -> str:
    return store.journal.events(RevisionEvent, revision=revision)[-1].manifest


def manifest(store: Store, revision: str) -> Manifest:
    return store.manifest(manifest_file(store, revision))


def profile(store: Store, revision: str) -> list[StageCost]:
    file = store.journal.events(RevisionEvent, revision=revision)[-1].profile
    return msgspec.json.decode(store.get(file), type=list[StageCost]) if file else []


def lineage(store: Store, revision: str) -> list[Manifest]:
    """The manifests from the first ingest to the revision's own."""
    found = [manifest(store, revision)]
    while parent := found[-1].parent:
        found.append(manifest(store, parent))
    return found[::-1]


def is_retired(store: Store, revision: str) -> bool:
    """Whether the revision's shards were given up, and neither taken back nor written again."""
    file, events = manifest_file(store, revision), store.journal.events
    return len(events(RetireEvent, manifest=file)) > len(events(RestoreEvent, manifest=file))


def holds(store: Store, revision: str) -> bool:
    """Whether the ledger has the revision's documents."""
    known = store.journal.events(RevisionEvent, revision=revision)
    return bool(known) and not is_retired(store, revision)


def shards(store: Store, ref: Ref, *, removed: bool = False) -> list[Shard]:
    """The shards of the reference's split, or of all three."""
    if is_retired(store, ref.revision):
        if taken_down(store, ref.revision):
            raise LedgerError(f"{ref} was retired by a takedown. Its name now means its successor.")
        if store.journal.events(RetireEvent, revision=ref.revision)[-1].absent:
            raise LedgerError(
                f"{ref} was pulled without its documents. `dataledger pull"
                " --with-data` brings them."
            )
        raise LedgerError(
            f"{ref} is retired. Until `gc`, `retire --undo` brings it back; after, ingest it again."
        )
    wanted = (ref.split,) if ref.split else (*SPLITS, REMOVED) if removed else SPLITS
    return [shard for shard in manifest(store, ref.revision).shards if shard.split in wanted]


def holdout(store: Store, given: RefLike) -> Ref:
    ref = resolve(store, given)
    refuse_mixture(store, ref, option("--holdout"))
    if ref.split:
        raise UsageError(
            f"{option('--holdout')} takes validation and test together: name {ref.name} alone."
        )
    if not any(shard.split in HELD_OUT for shard in shards(store, ref)):
        raise LedgerError(
            f"{ref} has no validation or test document to serve as {option('--holdout')}."
        )
    return ref


def give_name(store: Store, name: str, revision: str, *, in_place_of: str | None = None) -> Ref:
    """Make a revision the latest of a name.

    With `in_place_of`, the name must still mean that revision: an append must not undo another.
    """

    def events() -> list[Event]:
        latest = [event.revision for event in store.journal.events(NameEvent, name=name)][-1:]
        if latest == [revision]:
            return []
        if in_place_of and latest != [in_place_of]:
            raise OvertakenError(f"{name!r} got a new revision meanwhile. Run the command again.")
        return [NameEvent(name, revision)]

    store.journal.commit(events)
    return Ref(revision, name)


def counted(
    store: Store, revision: str, tokenizer_revision: str | None = None
) -> CountEvent | None:
    """A revision's token count under a tokenizer, by default the one it was first counted with."""
    counts = store.journal.events(CountEvent, revision=revision)
    return next((c for c in counts if tokenizer_revision in (None, c.tokenizer.revision)), None)


def log_access(store: Store, uses: list[AccessEvent]) -> None:
    if store.writable:
        store.journal.commit(lambda: uses)
    else:
        log.warning("You may only read this ledger, so this access was not logged.")


def novel_tokens(store: Store, revision: str, tokenizer_revision: str) -> int | None:
    """D less the repeated tokens: by the usual window if that was measured, else by the newest."""
    events = store.journal.events(SpansEvent, revision=revision)
    own = [event for event in events if event.tokenizer.revision == tokenizer_revision]
    usual = [event for event in own if event.window == SPAN_WINDOW]
    return (usual or own)[-1].novel_tokens if own else None


def home_name(name: str) -> str:
    """A name without the mark that `pull` adds after a clash."""
    return name.partition("~")[0]


def score_events(store: Store, revision: str, until: str | None = None) -> dict[str, ScoresEvent]:
    """The nearest event of each score that the revision or an ancestor has.

    With `until`, as they stood when that revision was made.
    """
    if not store.journal.events(ScoresEvent):
        return {}
    every = (event for entry in store.journal.entries() for event in entry.events)
    earlier = itertools.takewhile(
        lambda e: not (isinstance(e, RevisionEvent) and e.revision == until), every
    )
    depths = {each.revision: depth for depth, each in enumerate(lineage(store, revision))}
    own = [e for e in earlier if isinstance(e, ScoresEvent) and e.revision in depths]
    return {name: e for e in sorted(own, key=lambda e: depths[e.revision]) for name in e.names}


def taken_down(store: Store, revision: str) -> bool:
    """Whether a takedown in this ledger retired it."""
    return any(
        revision in e.successors and not e.origin_record
        for e in store.journal.events(TakedownEvent)
    )


def refuse_mixture(store: Store, ref: Ref, what: str) -> None:
    if plan := manifest(store, ref.revision).mixture:
        raise UsageError(
            f"{ref} is a mixture, and {what} takes a dataset. Its parts are:"
            f" {', '.join(dict.fromkeys(part.dataset for part in plan.parts))}."
        )
