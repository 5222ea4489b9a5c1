"""Revisions as the journal knows them: references, manifests, names and token counts."""

import json
import logging
import re
from dataclasses import dataclass
from typing import Any

from dataledger.errors import LedgerError, UsageError
from dataledger.recipe import SPLITS
from dataledger.store.folder import Store
from dataledger.store.journal import Event

log = logging.getLogger(__name__)
Manifest = dict[str, Any]
REMOVED = "removed"
"""In place of a split: a shard of removed records."""
SHORT_ID = 12
_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Ref:
    """What a REF points at."""

    revision: str
    name: str
    split: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision[:SHORT_ID]}" + (f":{self.split}" if self.split else "")


@dataclass(frozen=True)
class Shard:
    """A manifest's entry for a shard. `store` is None for one inside the ledger folder."""

    sha256: str
    split: str
    rows: int
    bytes: int
    text_bytes: int
    store: str | None = None

    @property
    def name(self) -> str:
        return f"{self.sha256}.parquet"


def check_name(name: str) -> None:
    if name != name.strip() or not is_printable(name) or re.search("[@:=]", name):
        raise UsageError(
            f"{name!r} cannot name a dataset: use printable text with no @, : or = in it and no "
            "space at either end."
        )


def resolve(store: Store, ref: str) -> Ref:
    """`name`, `name@idprefix` or an id prefix, any of which may end in `:split`."""
    store.require()
    rest, _, split = ref.partition(":")
    split = {"val": "validation", "valid": "validation"}.get(split.lower(), split.lower())
    if split and split not in SPLITS:
        raise UsageError(f"{ref!r} names no split. The splits are {', '.join(SPLITS)}.")
    name, at, prefix = rest.partition("@")
    everything = store.journal.events("name")
    found = [event for event in everything if event["name"] == name]
    if at:
        found = [event for event in found if event["revision"].startswith(prefix.lower())]
    elif found:
        found = found[-1:]
    elif len(name) >= _SHORTEST_PREFIX:
        found = [event for event in everything if event["revision"].startswith(name.lower())]
    if len(ids := {event["revision"][:SHORT_ID] for event in found}) > 1:
        raise LedgerError(f"{ref!r} could be {' or '.join(sorted(ids))}. Give more of the id.")
    if not found:
        names = ", ".join(sorted({event["name"] for event in everything})) or "none yet"
        raise LedgerError(f"No dataset matches {ref!r}. The datasets are: {names}.")
    return Ref(found[0]["revision"], found[0]["name"], split or None)


def manifest(store: Store, revision: str) -> Manifest:
    stored = store.journal.events("revision", revision=revision)[-1]
    return dict(json.loads(store.get(stored["manifest"])))


def lineage(store: Store, revision: str) -> list[Manifest]:
    """The manifests from the first ingest to the revision's own."""
    found = [manifest(store, revision)]
    while parent := found[-1]["parent"]:
        found.append(manifest(store, parent))
    return found[::-1]


def is_retired(store: Store, revision: str) -> bool:
    """Whether the revision's shards were given up, and not written again since."""
    stored = store.journal.events("revision", revision=revision)[-1]
    retired, restored = (
        len(store.journal.events(kind, manifest=stored["manifest"]))
        for kind in ("retire", "restore")
    )
    return retired > restored


def holds(store: Store, revision: str) -> bool:
    """Whether the ledger has the revision's documents."""
    known = store.journal.events("revision", revision=revision)
    return bool(known) and not is_retired(store, revision)


def shards(store: Store, ref: Ref, *, removed: bool = False) -> list[Shard]:
    """The manifest's entries for the shards of the reference's split, or of all three."""
    if is_retired(store, ref.revision):
        raise LedgerError(
            f"{ref} is retired. Until `gc`, `retire --undo` brings it back; after, ingest it again."
        )
    wanted = (ref.split,) if ref.split else (*SPLITS, *((REMOVED,) if removed else ()))
    return [Shard(**s) for s in manifest(store, ref.revision)["shards"] if s["split"] in wanted]


def naming(store: Store, name: str, revision: str) -> list[Event]:
    """The event that makes `revision` the latest of `name`, unless it already is."""
    named = store.journal.events("name", name=name)
    if named and named[-1]["revision"] == revision:
        return []
    return [{"kind": "name", "name": name, "revision": revision}]


def counted(store: Store, revision: str, tokenizer_revision: str | None = None) -> Event | None:
    """A revision's token count under a tokenizer, by default the one it was first counted with."""
    counts = store.journal.events("count", revision=revision)
    return next(
        (c for c in counts if tokenizer_revision in (None, c["tokenizer"]["revision"])), None
    )


def unique_tokens_kind(stated: Manifest) -> str:
    """A count is of unique tokens only if duplicates were looked for."""
    return "not_deduplicated" if stated["deduplication"]["mode"] == "off" else "measured"


def access(name: str, purpose: str, ref: Ref | None = None, sha256: str | None = None) -> Event:
    """The event that logs a use of an evaluation set, or of the held-out split `ref`."""
    revision = ref.revision if ref else None
    return {
        "kind": "access",
        "eval_set": name,
        "purpose": purpose,
        "revision": revision,
        "sha256": sha256,
    }


def log_access(store: Store, uses: list[Event]) -> None:
    if store.writable:
        store.journal.commit(lambda: uses)
    else:
        log.warning("You may only read this ledger, so this access was not logged.")


def is_printable(name: str) -> bool:
    """Whether a name has something to see, and no control character."""
    return bool(name.strip()) and not re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", name)
