"""Tie a run to the exact revisions and tokenizer that it names, with D from the ledger."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.recipe import strings
from dataledger.store import revisions, tokenizers
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref
from dataledger.store.runs import Facts
from dataledger.store.tokenizers import Pin

log = logging.getLogger(__name__)
Mixture = str | Iterable[str] | Mapping[str, float]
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
    return total


def _datasets(
    store: Store, facts: Facts, mixture: Mixture, pin: Pin | None, execution: Execution
) -> Facts:
    weights, entries = _weights(store, mixture), []
    pin = pin or Pin(**revisions.manifest(store, weights[0][0].revision)["tokenizer"])
    for ref, weight in weights:
        train = counted(store, ref, pin, execution)["stages"]["train"]
        if not train["tokens"]:
            raise LedgerError(
                f"The train split of {ref} has no tokens, so no run can have used it."
            )
        unique = train["tokens"] + train["documents"] * facts.get("special_tokens_per_doc", 0)
        kind = revisions.unique_tokens_kind(revisions.manifest(store, ref.revision))
        entries.append(
            {
                "name": ref.name,
                "revision": ref.revision,
                "weight": weight or unique,
                "unique_tokens": unique,
                "unique_tokens_kind": kind,
                "bytes_per_token": train["bytes"] / unique,
            }
        )
    total = sum(entry["weight"] for entry in entries)
    return {
        "datasets": [entry | {"weight": round(entry["weight"] / total, 15)} for entry in entries],
        "overlap": _overlap(store, [ref for ref, _ in weights]) if len(weights) > 1 else 0,
        "tokenizer": pin.name,
        "tokenizer_revision": pin.revision,
    }


def held_out(store: Store, label: str | None, split: str) -> Ref | None:
    """The split that a label names, if it names one in the ledger."""
    try:
        ref = revisions.resolve(store, label) if label else None
    except LedgerError:
        return None
    return ref and replace(ref, split=ref.split or split)


def _evaluation(store: Store, facts: Facts, execution: Execution) -> Facts:
    if not (ref := held_out(store, facts.get("eval_set"), "validation")):
        return {}
    shards = revisions.manifest(store, ref.revision)["shards"]
    hashes = sorted(shard["sha256"] for shard in shards if shard["split"] == ref.split)
    if not hashes:
        raise LedgerError(f"{ref} is empty, so no loss can have been measured on it.")
    found: Facts = {"eval_set": str(ref), "eval_sha256": sha256(canonical(hashes))}
    if pin := tokenizers.known(store, facts.get("tokenizer_revision", "")):
        stage = counted(store, ref, pin, execution)["stages"][ref.split]
        tokens = stage["tokens"] + stage["documents"] * facts.get("special_tokens_per_doc", 0)
        found["eval_bytes_per_token"] = stage["bytes"] / max(tokens, 1)
    return found


def pinned(store: Store, facts: Facts, mixture: Mixture | None, execution: Execution) -> Facts:
    """The facts with their references resolved. Without a mixture, the one they hold stays."""
    facts = {k: v for k, v in facts.items() if k not in ("eval_sha256", "eval_bytes_per_token")}
    spec = facts.get("tokenizer_revision") or facts.get("tokenizer")
    mixture = mixture or {
        f"{d['name']}@{d['revision']}": d["weight"] for d in facts.get("datasets", ())
    }
    if mixture:
        if facts.pop("unique_tokens", None):
            log.warning("D comes from the dataset; the declared unique tokens are not used.")
        facts |= _datasets(
            store, facts, mixture, tokenizers.pin(store, spec) if spec else None, execution
        )
    elif spec and (pin := tokenizers.known(store, spec)):
        facts |= {"tokenizer": pin.name, "tokenizer_revision": pin.revision}
    if ref := held_out(store, facts.get("test_set"), "test"):
        facts["test_set"] = str(ref)
    return facts | _evaluation(store, facts, execution)
