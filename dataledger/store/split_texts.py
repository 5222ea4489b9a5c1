"""The hash by which a held-out split is known: that of its texts, however they are sharded."""

from collections.abc import Sequence

from dataledger import lazy
from dataledger.model.events import SplitTextsEvent
from dataledger.model.manifest import Ref
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.store import shards


def texts_sha256(items: int, owners: Sequence[int], texts: Sequence[str]) -> str:
    """Of an evaluation set of `items`, of which `owners[i]` has `texts[i]`."""
    encoded = [text.encode() for text in texts]
    return sha256(canonical([items, list(owners), list(map(len, encoded))]) + b"".join(encoded))


def shards_sha256(store: Store, ref: Ref) -> str:
    """Runs that the first release recorded know their evaluation set by this."""
    shards = revisions.manifest(store, ref.revision).shards
    return sha256(canonical(sorted(s.key for s in shards if s.split == ref.split)))


def known(store: Store, ref: Ref) -> str | None:
    """The hash of the split's texts if it was measured. For a retired one, that of its shards."""
    shards = shards_sha256(store, ref)
    if events := store.journal.events(SplitTextsEvent, shards_sha256=shards):
        return events[0].sha256
    return None if revisions.holds(store, ref.revision) else shards


def measured(store: Store, ref: Ref) -> str:
    if found := known(store, ref):
        return found
    rows: list[tuple[str, str]] = []
    for shard in revisions.shards(store, ref):
        for _, table in shards.ShardFiles.of(store).read(shard, ["doc_id", "text"]):
            rows += zip(table["doc_id"].to_pylist(), table["text"].to_pylist(), strict=True)
    return texts_sha256(len(rows), range(len(rows)), [text for _, text in sorted(rows)])


def recorded(store: Store, ref: Ref) -> str:
    """As `measured`, and kept in the journal so that the logger need not read the split."""
    found, shards = measured(store, ref), shards_sha256(store, ref)
    event = SplitTextsEvent(shards, found)
    store.journal.commit(lambda: [] if known(store, ref) else [event])
    return found
