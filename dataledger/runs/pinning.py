"""Tie a run to the exact revisions and tokenizer that it names, with D from the ledger.

With no `execution`, no shard is read: what the ledger has not measured is left out, and the facts
are marked `pending`.
"""

import itertools
import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.recipe import strings
from dataledger.store import revisions, split_texts, tokenizers
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref
from dataledger.store.runs import Facts
from dataledger.store.tokenizers import Pin

log = logging.getLogger(__name__)
Mixture = str | Iterable[str] | Mapping[str, float | str]
"""A REF, several written REF=WEIGHT, or weights by REF."""


def counted(store: Store, ref: Ref, pin: Pin, execution: Execution) -> Event:
    """The revision's count, made on demand. Only then is the pipeline imported."""
    if found := revisions.counted(store, ref.revision, pin.revision):
        return found
    from dataledger.pipeline.counting import ensure_count

    return ensure_count(store, ref, pin, execution)


def _weights(store: Store, mixture: Mixture) -> list[tuple[Ref, float | None]]:
    given = (
        mixture.items()
        if isinstance(mixture, Mapping)
        else (s.partition("=")[::2] for s in strings(mixture))
    )
    found = [
        (
            revisions.resolve(store, ref),
            None if weight == "" else quantities.amount(weight, f"{ref}'s weight"),
        )
        for ref, weight in given
    ]
    if any(ref.split not in (None, "train") for ref, _ in found):
        raise UsageError("A run trains on a revision's train split; name the revision alone.")
    if len({weight is None for _, weight in found}) > 1:
        raise UsageError("Give a weight to every dataset (REF=WEIGHT), or to none.")
    if len({ref.revision for ref, _ in found}) < len(found):
        raise UsageError("A mixture names one revision twice.")
    return found


def _known_overlap(store: Store, refs: list[Ref]) -> int | None:
    if len(refs) < 2:
        return 0
    events = store.journal.events("overlap", revisions=sorted(ref.revision for ref in refs))
    return int(events[0]["documents"]) if events else None


def _overlap(store: Store, refs: list[Ref]) -> int:
    """The identical train documents that the revisions share, summed over pairs."""
    import numpy as np

    from dataledger.store.shards import Shelf

    def ids(ref: Ref) -> Any:
        shards = revisions.shards(store, replace(ref, split="train"))
        tables = (t for shard in shards for _, t in Shelf.of(store).read(shard, ["doc_id"]))
        hexes = ("".join(table["doc_id"].to_pylist()) for table in tables)
        return np.unique(
            np.concatenate([np.frombuffer(bytes.fromhex(h), "u8")[::2].copy() for h in hexes])
        )

    held = [(ref, ids(ref)) for ref in refs if revisions.holds(store, ref.revision)]
    total = 0
    for (a, left), (b, right) in itertools.combinations(held, 2):
        if shared := len(np.intersect1d(left, right, assume_unique=True)):
            log.warning(
                "%s and %s overlap in %d train documents, so D is overstated.", a, b, shared
            )
        total += shared
    event = {"kind": "overlap", "revisions": sorted(r.revision for r in refs), "documents": total}
    store.journal.commit(lambda: [event] if _known_overlap(store, refs) is None else [])
    return total


def _stage(store: Store, ref: Ref, pin: Pin, execution: Execution | None) -> Event | None:
    """The counts of the reference's split."""
    known = revisions.counted(store, ref.revision, pin.revision)
    count = counted(store, ref, pin, execution) if execution else known
    return count and count["stages"][ref.split or "train"]


def _datasets(
    store: Store, facts: Facts, mixture: Mixture, pin: Pin | None, execution: Execution | None
) -> Facts:
    weights, entries = _weights(store, mixture), []
    refs = [ref for ref, _ in weights]
    pin = pin or Pin(**revisions.manifest(store, refs[0].revision)["tokenizer"])
    for ref, weight in weights:
        entry: Facts = {"name": ref.name, "revision": ref.revision, "weight": weight}
        manifest = revisions.manifest(store, ref.revision)
        if not manifest["stages"]["train"]["documents"]:
            raise LedgerError(
                f"The train split of {ref} has no tokens, so no run can have used it."
            )
        if train := _stage(store, ref, pin, execution):
            unique = train["tokens"] + train["documents"] * facts.get("special_tokens_per_doc", 0)
            entry |= {
                "weight": weight or unique,
                "unique_tokens": unique,
                "unique_tokens_kind": revisions.unique_tokens_kind(manifest),
                "bytes_per_token": train["bytes"] / max(unique, 1),
            }
        entries.append(entry)
    if (overlap := _known_overlap(store, refs)) is None and execution:
        overlap = _overlap(store, refs)
    elif overlap:
        log.warning("The datasets overlap in %d train documents, so D is overstated.", overlap)
    found: Facts = {"tokenizer": pin.name, "tokenizer_revision": pin.revision, "overlap": overlap}
    if overlap is None or not all("unique_tokens" in entry for entry in entries):
        found["pending"] = asdict(pin)
        entries = [
            {"name": ref.name, "revision": ref.revision, "weight": weight}
            for ref, weight in weights
        ]
    total = sum(entry["weight"] or 0 for entry in entries)
    for entry in entries:
        entry["weight"] = entry["weight"] and round(entry["weight"] / total, 15)
    return found | {"datasets": entries}


def held_out(store: Store, label: str | None, split: str) -> Ref | None:
    """The split that a label names, if it names one in the ledger."""
    try:
        ref = revisions.resolve(store, label) if label else None
    except LedgerError:
        return None
    return ref and replace(ref, split=ref.split or split)


def _evaluation(store: Store, facts: Facts, pin: Pin | None, execution: Execution | None) -> Facts:
    if not (ref := held_out(store, facts.get("eval_set"), "validation")):
        return {}
    if not revisions.manifest(store, ref.revision)["stages"][ref.split]["documents"]:
        raise LedgerError(f"{ref} is empty, so no loss can have been measured on it.")
    texts = split_texts.recorded(store, ref) if execution else split_texts.known(store, ref)
    found: Facts = {"eval_set": str(ref), "eval_sha256": texts}
    if stage := pin and _stage(store, ref, pin, execution):
        tokens = stage["tokens"] + stage["documents"] * facts.get("special_tokens_per_doc", 0)
        found["eval_bytes_per_token"] = stage["bytes"] / max(tokens, 1)
    if not texts or (pin and not stage):
        found["pending"] = asdict(pin) if pin else {}
    return found


def pinned(
    store: Store, facts: Facts, mixture: Mixture | None, execution: Execution | None
) -> Facts:
    """The facts with their references resolved. Without a mixture, the one they hold stays."""
    facts = dict(facts)
    uncounted = facts.pop("pending", None)
    spec = facts.get("tokenizer_revision") or facts.get("tokenizer")
    pin = Pin(**uncounted) if uncounted and uncounted["revision"] == spec else None
    mixture = mixture or {
        f"{d['name']}@{d['revision']}": d["weight"] or "" for d in facts.get("datasets", ())
    }
    if mixture:
        if facts.pop("unique_tokens", None):
            log.warning("D comes from the dataset; the declared unique tokens are not used.")
        pin = pin or (tokenizers.pin(store, spec) if spec else None)
        facts |= _datasets(store, facts, mixture, pin, execution)
    if pin := pin or tokenizers.known(store, facts.get("tokenizer_revision") or spec or ""):
        facts |= {"tokenizer": pin.name, "tokenizer_revision": pin.revision}
    if ref := held_out(store, facts.get("test_set"), "test"):
        facts["test_set"] = str(ref)
    return facts | _evaluation(store, facts, pin, execution)


def evaluated_by_texts(store: Store, rows: list[Facts]) -> list[Facts]:
    """Rows of `runs`, in which a hash of an evaluation set's shards gives way to its texts'."""
    texts = {}
    for label, stated in {(row["eval_set"], row["eval_sha256"]) for row in rows}:
        ref = held_out(store, label, "validation") if stated else None
        if ref and stated == split_texts.shards_sha256(store, ref):
            texts[stated] = split_texts.measured(store, ref)
    return [
        row | {"eval_sha256": texts.get(row["eval_sha256"], row["eval_sha256"])} for row in rows
    ]
