"""A revision as a source of documents, whatever kind of revision it is.

Exports, runs, plans and diffs ask it what it holds. A new kind is a new subclass, which `of` gives.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dataledger.model.constants import REMOVED, SPLITS
from dataledger.model.events import CountEvent
from dataledger.model.manifest import Counts, Manifest, MixturePlan, Ref, Shard
from dataledger.model.values import JsonObject
from dataledger.store import revisions
from dataledger.store.root import Store


class Holding(NamedTuple):
    """The train of one dataset, as a revision holds it. `train` is None until it is counted.

    `weight` is its share of the revision's tokens, and `drawn` the share of `train` that is used.
    """

    name: str
    revision: str
    weight: float
    drawn: float
    train: Counts | None
    unique_tokens_kind: str


class Quota(NamedTuple):
    """How many tokens a part gives to a split, in how many passes over its documents."""

    part: str
    tokens: int
    passes: float


@dataclass(frozen=True)
class Revision:
    """One whose documents lie in its own shards, and count once each."""

    store: Store
    ref: Ref
    manifest: Manifest

    def shards(self) -> list[Shard]:
        return revisions.shards(self.store, self.ref)

    def duplicates(self) -> list[Shard]:
        """The shards of what D leaves out, and a trainer that reads the user's files meets."""
        return []

    def lineages(self) -> list[list[Manifest]]:
        """For each dataset that it holds, the manifests from the first ingest on."""
        sources = dict.fromkeys(each.revision for each in self.holdings(None))
        return [revisions.lineage(self.store, each) for each in sources]

    def holdings(self, count: CountEvent | None) -> list[Holding]:
        train, kind = count.stages[SPLITS[0]] if count else None, self.manifest.unique_tokens_kind
        return [Holding(self.ref.name, self.ref.revision, 1, 1, train, kind)]

    def quotas(self, split: str, available: Mapping[str, int]) -> list[Quota]:
        """What to draw of the tokens that each part has in a split. With none, take all once."""
        return []

    def settings(self) -> JsonObject:
        """All that made it, as a diff compares it."""
        return self.manifest.recipe | {"derivation": self.manifest.derivation}


@dataclass(frozen=True)
class Registered(Revision):
    """One whose documents lie in the user's files, from which nothing was removed."""

    def duplicates(self) -> list[Shard]:
        return [shard for shard in self.manifest.shards if shard.split == REMOVED and shard.files]


@dataclass(frozen=True)
class Mixture(Revision):
    """Weighted parts of other revisions, whose shards it shares."""

    plan: MixturePlan

    def duplicates(self) -> list[Shard]:
        """A trainer may blend the files of whole parts. It can have a slice only by an export."""
        whole = (Ref(part.revision, part.dataset) for part in self.plan.parts if not part.where)
        held = (ref for ref in whole if revisions.holds(self.store, ref.revision))
        return [shard for ref in held for shard in of(self.store, ref).duplicates()]

    def holdings(self, count: CountEvent | None) -> list[Holding]:
        counts = count.parts if count else {}
        return [
            Holding(p.name, p.revision, p.weight, min(p.epochs, 1), counts.get(p.name), "measured")
            for p in self.plan.parts
        ]

    def quotas(self, split: str, available: Mapping[str, int]) -> list[Quota]:
        """A held-out split is the largest that keeps the weights and repeats nothing."""
        parts = sorted(self.plan.parts, key=lambda p: (p.tokens, p.revision, p.where or ""))
        if split == SPLITS[0]:
            return [Quota(part.name, part.tokens, part.epochs) for part in parts]
        parts = [part for part in parts if available.get(part.name)]
        total = min((available[part.name] / part.weight for part in parts), default=0)
        return [Quota(part.name, round(total * part.weight), 1) for part in parts]

    def settings(self) -> JsonObject:
        settings = super().settings() | {"tokens": self.plan.tokens}
        for part in self.plan.parts:
            settings[f"{part.name}: revision"] = part.revision
            settings[f"{part.name}: slice"] = part.where
            settings[f"{part.name}: weight"] = part.weight
            settings[f"{part.name}: tokens"] = part.tokens
        return settings


def of(store: Store, ref: Ref) -> Revision:
    manifest = revisions.manifest(store, ref.revision)
    if manifest.mixture:
        return Mixture(store, ref, manifest, manifest.mixture)
    return (Registered if manifest.is_registered else Revision)(store, ref, manifest)
