"""Write the recipe of a revision. Its own link is at the top, and the others are `[[earlier]]`."""

import json
import re
from collections import defaultdict

import msgspec

from dataledger.model.events import AuditEvent, EvalSetEvent, NameEvent, ScoresEvent
from dataledger.model.manifest import Manifest, Pin, Ref, StepRecord
from dataledger.model.values import Json, JsonObject
from dataledger.revisions.ingest.recipe_file import PER_INPUT
from dataledger.store import revisions
from dataledger.store.revisions import score_events
from dataledger.store.root import Store


def _value(value: Json, inline: bool = False) -> str:
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {_value(v, True)}" for k, v in value.items() if v is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        items = [_value(item, inline) for item in value]
        if len(items) > 2 and not inline:
            return "[\n" + "".join(f"  {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _lines(table: JsonObject) -> str:
    return "".join(f"{k} = {_value(v)}\n" for k, v in table.items() if v not in (None, []))


def _tokenizer(store: Store, pin: Pin) -> JsonObject:
    """One that is not from the hub is known by its hash, and by the ledger's copy of it."""
    if pin.hub_commit:
        return {"tokenizer": f"{pin.name}@{pin.hub_commit}"}
    if pin.name == "bytes":
        return {"tokenizer": pin.name}
    return {"tokenizer": pin.revision, "tokenizer_file": str(store.root / pin.file)}


def _ingest(store: Store, manifest: Manifest, prefix: str) -> str:
    top = {
        **_tokenizer(store, manifest.tokenizer),
        **manifest.recipe,
        "algorithm": None,
        "steps": None,
    }
    groups: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for each in map(msgspec.structs.asdict, manifest.own_inputs):
        own = {key: each[key] for key in PER_INPUT if each[key] and each[key] != top.get(key)}
        groups[_lines(own)].append((each["uri"], each["sha256"]))
    text = _lines(top)
    for settings, found in groups.items():
        paths, hashes = map(list, zip(*sorted(found), strict=True))
        text += f"\n[[{prefix}inputs]]\n{_lines({'paths': paths, 'sha256': hashes})}{settings}"
    return text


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


def _derive(store: Store, manifest: Manifest, prefix: str) -> str:
    derivation: JsonObject = dict(manifest.derivation or {})
    derivation |= {"rule": None, "steps": None}
    top = {}
    if counted_in := derivation.pop("tokenizer_revision", None):
        count = revisions.counted(store, str(manifest.parent), counted_in)
        top = _tokenizer(store, count.tokenizer if count else manifest.tokenizer)
    sets = _dropped_sets(store, manifest)
    for _, audit in sets:
        derivation["split"] = audit.split
        derivation["paraphrase_model"] = (
            derivation.get("paraphrase_model") or audit.paraphrase_model
        )
    text = f"{_lines(top)}\n[{prefix}derive]\n{_lines(derivation)}"
    for each, _ in sets:
        if ref := _as_ref(store, each):
            place: JsonObject = {"revision": ref.revision, "split": ref.split}
        else:
            place = {"path": each.origin, "fields": each.fields, "encoding": each.encoding}
        text += f"\n[[{prefix}against]]\n{_lines(place | {'sha256': each.sha256})}"
    return text


def _mix(store: Store, manifest: Manifest, prefix: str) -> str:
    plan = manifest.mixture
    assert plan
    parts = [
        p.revision
        + (f"[{p.where}]" if p.where else "")
        + (f"={p.given_weight!r}" if p.given_weight else "")
        for p in plan.parts
    ]
    how = {
        "tokens": plan.asked_tokens,
        "max_epochs": plan.max_epochs,
        "temperature": plan.temperature,
        "clean_splits": plan.clean_splits or None,
    }
    tokenizer = _lines(_tokenizer(store, manifest.tokenizer))
    return f"{tokenizer}\n[{prefix}mix]\n{_lines({'parts': parts} | how)}"


def _step(record: StepRecord) -> JsonObject:
    files = record.files or None
    return {
        "step": record.reference or record.name,
        "version": record.version,
        "sha256": record.sha256,
        "settings": record.settings or None,
        "files": files,
    }


def _scores(store: Store, manifest: Manifest, prefix: str) -> str:
    """What `score` added to the lineage, if this link may read it: the newest of each name."""
    how, parts = manifest.derivation or {}, manifest.mixture.parts if manifest.mixture else []
    conditions = [how.get("where"), how.get("top"), *(part.where for part in parts)]
    spelled = " ".join(filter(None, [*conditions, *(step.source for step in manifest.steps)]))
    sources = [str(manifest.parent)] if how else [part.revision for part in parts]
    known = [
        pair for each in sources for pair in score_events(store, each, manifest.revision).items()
    ]
    text, wanted = "", list[ScoresEvent]()
    for name, event in reversed(known):
        if (
            name.lower() in spelled.lower()
            and (event.steps or event.inputs)
            and event not in wanted
        ):
            wanted.insert(0, event)
            spelled += " ".join(step.source or "" for step in event.steps)
    for event in wanted:
        own = {
            "revision": event.revision,
            "paths": list(event.inputs),
            "sha256": list(event.inputs.values()),
        }
        text += f"\n[[{prefix}scores]]\n{_lines(own)}"
        text += "".join(f"\n[[{prefix}scores.steps]]\n{_lines(_step(s))}" for s in event.steps)
    return text


def _needs(store: Store, manifest: Manifest) -> list[str]:
    """The revisions that must be there before this one is made."""
    audited = (_as_ref(store, each) for each, _ in _dropped_sets(store, manifest))
    needed = [manifest.holdout, *(ref.revision for ref in audited if ref), manifest.parent]
    needed += [other.partition(":")[0] for other in (manifest.derivation or {}).get("minus", ())]
    needed += [part.revision for part in manifest.mixture.parts] if manifest.mixture else []
    return [revision for revision in needed if revision]


def _link(store: Store, manifest: Manifest, name: str, prefix: str) -> str:
    head = _lines({"name": name, "revision": manifest.revision, "parent": manifest.parent})
    head += _lines({"rules": manifest.rules})
    body = (_derive if manifest.derivation else _mix if manifest.mixture else _ingest)(
        store, manifest, prefix
    )
    steps = "".join(f"\n[[{prefix}steps]]\n{_lines(_step(step))}" for step in manifest.steps)
    return head + body + steps + _scores(store, manifest, prefix)


def render(store: Store, ref: Ref) -> str:
    """The journal has every revision after those that it needs, so its order serves."""
    manifests, waiting = dict[str, Manifest](), [ref.revision]
    while waiting:
        if (revision := waiting.pop()) not in manifests:
            manifests[revision] = revisions.manifest(store, revision)
            waiting += _needs(store, manifests[revision])
    text = _link(store, manifests.pop(ref.revision), ref.name, "")
    for event in store.journal.events(NameEvent):
        if earlier := manifests.pop(event.revision, None):
            text += f"\n[[earlier]]\n{_link(store, earlier, event.name, 'earlier.')}"
    return text
