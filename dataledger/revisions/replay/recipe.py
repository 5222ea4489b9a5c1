"""Write the recipe of a revision. Its own link is at the top, and the others are `[[earlier]]`."""

import re

import msgspec

from dataledger.model.events import AuditEvent, EvalSetEvent, NameEvent, ScoresEvent
from dataledger.model.manifest import Manifest, MixturePlan, Pin, Ref, StepRecord
from dataledger.model.values import Json, JsonObject
from dataledger.revisions.ingest.recipe_file import PER_INPUT
from dataledger.storage.files import canonical
from dataledger.store import revisions
from dataledger.store.revisions import score_events
from dataledger.store.root import Store


def _stated(value: Json) -> Json:
    """A value less its keys that hold nothing, since TOML has no null."""
    if isinstance(value, dict):
        return {key: _stated(own) for key, own in value.items() if own is not None}
    return list(map(_stated, value)) if isinstance(value, list | tuple) else value


def _table(entries: JsonObject) -> JsonObject:
    return {key: value for key, value in entries.items() if value not in (None, [])}


def _tokenizer(store: Store, pin: Pin) -> JsonObject:
    """One that is not from the hub is known by its hash, and by the ledger's copy of it."""
    if pin.hub_commit:
        return {"tokenizer": f"{pin.name}@{pin.hub_commit}"}
    if pin.name == "bytes":
        return {"tokenizer": pin.name}
    return {"tokenizer": pin.revision, "tokenizer_file": str(store.root / pin.file)}


def _ingest(store: Store, manifest: Manifest) -> JsonObject:
    """Inputs that have the same settings share a table."""
    top = _tokenizer(store, manifest.tokenizer) | manifest.recipe | {"algorithm": None}
    groups: dict[bytes, JsonObject] = {}
    inputs = sorted(manifest.own_inputs, key=lambda each: (each.uri, each.sha256))
    for each in map(msgspec.structs.asdict, inputs):
        own = {key: each[key] for key in PER_INPUT if each[key] and each[key] != top.get(key)}
        group = groups.setdefault(canonical(own), {"paths": [], "sha256": []} | own)
        group["paths"].append(each["uri"])
        group["sha256"].append(each["sha256"])
    return top | {"inputs": list(groups.values())}


def _dropped_sets(store: Store, manifest: Manifest) -> list[tuple[EvalSetEvent, AuditEvent]]:
    """The sets of an `audit --drop-to`, each with its audit of the revision that was made."""
    wanted, found = (manifest.derivation or {}).get("drop", ()), {}
    for audit in store.journal.events(AuditEvent, revision=manifest.revision):
        for each in store.journal.events(EvalSetEvent, sha256=audit.eval_sha256):
            key = each.questions_sha256 or each.sha256
            if key in wanted and key not in found:
                found[key] = each, audit
    return list(found.values())


def _as_ref(store: Store, each: EvalSetEvent) -> Ref | None:
    """The dataset that a set is, if it is one."""
    is_ref = re.fullmatch(r"[^@]+@[0-9a-f]{12}(:\w+)?", each.origin)
    return revisions.resolve(store, each.origin) if is_ref else None


def _against(store: Store, each: EvalSetEvent) -> JsonObject:
    if ref := _as_ref(store, each):
        return {"revision": ref.revision, "split": ref.split, "sha256": each.sha256}
    file = {"path": each.origin, "fields": each.fields, "encoding": each.encoding}
    return file | {"sha256": each.sha256}


def _derive(store: Store, manifest: Manifest) -> JsonObject:
    derivation: JsonObject = dict(manifest.derivation or {}) | {"rule": None, "steps": None}
    top = {}
    if counted_in := derivation.pop("tokenizer_revision", None):
        count = revisions.counted(store, str(manifest.parent), counted_in)
        top = _tokenizer(store, count.tokenizer if count else manifest.tokenizer)
    sets = _dropped_sets(store, manifest)
    for _, audit in sets:
        model = derivation.get("paraphrase_model") or audit.paraphrase_model
        derivation |= {"split": audit.split, "paraphrase_model": model}
    return top | {"derive": _table(derivation), "against": [_against(store, s) for s, _ in sets]}


def _mix(store: Store, manifest: Manifest, plan: MixturePlan) -> JsonObject:
    how = {
        "parts": [
            part.revision
            + (f"[{part.where}]" if part.where else "")
            + (f"={part.given_weight!r}" if part.given_weight else "")
            for part in plan.parts
        ],
        "tokens": plan.asked_tokens,
        "max_epochs": plan.max_epochs,
        "temperature": plan.temperature,
        "clean_splits": plan.clean_splits or None,
    }
    return _tokenizer(store, manifest.tokenizer) | {"mix": how}


def _step(record: StepRecord) -> JsonObject:
    return {
        "step": record.reference or record.name,
        "version": record.version,
        "sha256": record.sha256,
        "settings": record.settings or None,
        "files": record.files or None,
    }


def _scores(store: Store, manifest: Manifest) -> list[JsonObject]:
    """What `score` added to the lineage, if this link may read it: the newest of each name."""
    how, parts = manifest.derivation or {}, manifest.mixture.parts if manifest.mixture else []
    conditions = [how.get("where"), how.get("top"), *(part.where for part in parts)]
    spelled = " ".join(filter(None, [*conditions, *(step.source for step in manifest.steps)]))
    sources = [str(manifest.parent)] if how else [part.revision for part in parts]
    known = [
        pair for each in sources for pair in score_events(store, each, manifest.revision).items()
    ]
    wanted: list[ScoresEvent] = []
    for name, event in reversed(known):
        if (
            name.lower() in spelled.lower()
            and (event.steps or event.inputs)
            and event not in wanted
        ):
            wanted.insert(0, event)
            spelled += " ".join(step.source or "" for step in event.steps)
    return [
        {
            "revision": event.revision,
            "paths": list(event.inputs) or None,
            "sha256": list(event.inputs.values()) or None,
            "steps": list(map(_step, event.steps)) or None,
        }
        for event in wanted
    ]


def _needs(store: Store, manifest: Manifest) -> list[str]:
    """The revisions that must be there before this one is made."""
    audited = (_as_ref(store, each) for each, _ in _dropped_sets(store, manifest))
    needed = [manifest.holdout, *(ref.revision for ref in audited if ref), manifest.parent]
    needed += [other.partition(":")[0] for other in (manifest.derivation or {}).get("minus", ())]
    needed += [part.revision for part in manifest.mixture.parts] if manifest.mixture else []
    return [revision for revision in needed if revision]


def _link(store: Store, manifest: Manifest, name: str) -> JsonObject:
    head = {"name": name, "revision": manifest.revision, "parent": manifest.parent}
    if manifest.mixture and not manifest.derivation:
        body = _mix(store, manifest, manifest.mixture)
    else:
        body = (_derive if manifest.derivation else _ingest)(store, manifest)
    more = {"steps": list(map(_step, manifest.steps)), "scores": _scores(store, manifest)}
    link = head | body | more | {"rules": manifest.rules or None}
    return _table(link)


def render(store: Store, ref: Ref) -> str:
    """The journal has every revision after those that it needs, so its order serves."""
    manifests, waiting = dict[str, Manifest](), [ref.revision]
    while waiting:
        if (revision := waiting.pop()) not in manifests:
            manifests[revision] = revisions.manifest(store, revision)
            waiting += _needs(store, manifests[revision])
    own = _link(store, manifests.pop(ref.revision), ref.name)
    earlier = [
        _link(store, manifests.pop(event.revision), event.name)
        for event in store.journal.events(NameEvent)
        if event.revision in manifests
    ]
    return msgspec.toml.encode(_stated(own | {"earlier": earlier or None})).decode()
