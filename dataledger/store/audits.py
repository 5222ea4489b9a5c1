"""What is known of a revision's leaks."""

from dataledger.model.constants import HELD_OUT, SPLITS
from dataledger.model.events import AuditEvent, NameEvent
from dataledger.model.manifest import Manifest
from dataledger.model.results import SplitAudit
from dataledger.store import revisions
from dataledger.store.revisions import home_name
from dataledger.store.root import Store


def standing(store: Store, revision: str) -> list[AuditEvent]:
    """The audits of a revision's train split.

    One gives way to one by a later rule, or with --paraphrase.
    """
    made = store.journal.events(AuditEvent, revision=revision, split="train")
    newest = {audit.eval_set: audit.rule for audit in made}
    fuller = {(audit.eval_set, audit.eval_sha256) for audit in made if audit.paraphrase_model}
    return [
        audit
        for audit in made
        if audit.rule == newest[audit.eval_set]
        and (audit.paraphrase_model or (audit.eval_set, audit.eval_sha256) not in fuller)
    ]


def own_split(store: Store, audit: AuditEvent) -> str | None:
    """The split of the audited revision that the set is, under any name that the revision had.

    It is "part" for one part of a mixture's split, which format 2 audited beside the whole.
    """
    names = {home_name(e.name) for e in store.journal.events(NameEvent, revision=audit.revision)}
    name, _, split = audit.eval_set.rpartition(":")
    name, _, prefix = name.partition("@")
    if split in HELD_OUT and name not in names and home_name(name.rpartition("/")[0]) in names:
        return "part" if revisions.manifest(store, audit.revision).mixture else None
    is_own = split in HELD_OUT and home_name(name) in names and audit.revision.startswith(prefix)
    return split if is_own else None


def _as_cleaned(store: Store, manifest: Manifest, split: str) -> SplitAudit | None:
    """What an audit would find, if an ingest cleaned this very split and train has only shrunk."""
    shards = [shard.sha256 for shard in manifest.shards if shard.split == split]
    while (how := manifest.derivation) and "stored" not in how:
        if "spans" in how or any(step.kind == "rewrite" for step in manifest.steps):
            return None
        manifest = revisions.manifest(store, str(manifest.parent))
    if not manifest.cleaned_splits or shards != [
        s.sha256 for s in manifest.shards if s.split == split
    ]:
        return None
    items, unchecked = manifest.stages[split]["documents"], manifest.cleaned_splits[split]
    return {"items": items, "leaked": 0, "partial": 0, "unchecked": unchecked}


def of_own_splits(store: Store, manifest: Manifest) -> dict[str, SplitAudit | None]:
    """What an audit or the ingest found in each held-out split; None if it is unchecked."""
    held_out = (split for split in SPLITS[1:] if manifest.stages[split]["documents"])
    found = {split: _as_cleaned(store, manifest, split) for split in held_out}
    for audit in standing(store, manifest.revision):
        if (split := own_split(store, audit)) and split in found:
            found[split] = SplitAudit(
                items=audit.items,
                leaked=audit.leaked,
                partial=audit.partial,
                unchecked=audit.unchecked,
            )
    return found
