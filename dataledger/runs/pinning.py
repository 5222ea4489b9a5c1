"""Tie a run to the exact revisions and tokenizer that it names, with D from the ledger.

With no `execution`, no shard is read: what the ledger has not measured is left out, and the facts
are marked `pending`.
"""

import itertools
import logging
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.lazy import pl
from dataledger.model.events import CountEvent, OverlapEvent
from dataledger.model.manifest import MixturePlan, Pin, Ref, several, spelled
from dataledger.model.run import Mixture, Pending, RunDataset, RunFacts, RunLoss
from dataledger.model.values import Row
from dataledger.store import revisions, split_texts, tokenizers
from dataledger.store.root import Store

log = logging.getLogger(__name__)
Weighted = list[tuple[Ref, float | None]]


def counted(store: Store, ref: Ref, pin: Pin, execution: Execution) -> CountEvent:
    """The revision's count, made on demand. Only then is the counting code imported."""
    if found := revisions.counted(store, ref.revision, pin.revision):
        return found
    from dataledger.staging.counting import ensure_count

    return ensure_count(store, ref, pin, execution)


def _weights(store: Store, mixture: Mixture) -> Weighted:
    given: list[tuple[str, str]]
    if isinstance(mixture, Mapping) and not isinstance(mixture.get("revision"), str):
        given = [(ref, str(weight)) for ref, weight in mixture.items()]
    else:
        given = [spelled(each).partition("=")[::2] for each in several(mixture)]
    found = [
        (
            revisions.resolve(store, ref),
            quantities.amount(weight, f"{ref}'s weight") if weight else None,
        )
        for ref, weight in given
    ]
    if any(ref.split not in (None, "train") for ref, _ in found):
        raise UsageError("A run trains on a revision's train split; name the revision alone.")
    if len({weight is None for _, weight in found}) > 1:
        raise UsageError("Give a weight to every dataset (REF=WEIGHT), or to none.")
    for ref, _ in found if len(found) > 1 else ():
        revisions.refuse_mixture(store, ref, "--dataset beside another")
    if len({ref.revision for ref, _ in found}) < len(found):
        raise UsageError("A mixture names one revision twice.")
    return found


def _known_overlap(store: Store, refs: list[Ref]) -> int | None:
    if len(refs) < 2:
        return 0
    events = store.journal.events(OverlapEvent, revisions=sorted(ref.revision for ref in refs))
    return events[0].documents if events else None


def _overlap(store: Store, refs: list[Ref]) -> int:
    """The identical train documents that the revisions share, summed over pairs."""
    from dataledger.inspection.frames import scan

    held = [ref for ref in refs if revisions.holds(store, ref.revision)]
    ids = [(ref, scan(store, ref.of("train")).select("doc_id").unique()) for ref in held]
    total = 0
    for (a, left), (b, right) in itertools.combinations(ids, 2):
        if shared := left.join(right, "doc_id").select(pl.len()).collect().item():
            log.warning(
                "%s and %s overlap in %d train documents, so D is overstated.", a, b, shared
            )
        total += shared
    event = OverlapEvent(sorted(ref.revision for ref in refs), total)
    store.journal.commit(lambda: [event] if _known_overlap(store, refs) is None else [])
    return total


def _size(
    store: Store, ref: Ref, pin: Pin, facts: RunFacts, execution: Execution | None
) -> tuple[int, float] | None:
    """The tokens of the reference's split with the run's special ones, and its bytes a token."""
    known = revisions.counted(store, ref.revision, pin.revision)
    if not (count := counted(store, ref, pin, execution) if execution else known):
        return None
    stage = count.stages[ref.split or "train"]
    tokens = (stage["tokens"] or 0) + stage["documents"] * (facts.special_tokens_per_doc or 0)
    return tokens, (stage["bytes"] or 0) / max(tokens, 1)


def _with_datasets(
    store: Store, facts: RunFacts, weights: Weighted, pin: Pin, execution: Execution | None
) -> RunFacts:
    refs, measured = [ref for ref, _ in weights], []
    for ref, weight in weights:
        manifest = revisions.manifest(store, ref.revision)
        if not manifest.stages["train"]["documents"]:
            raise LedgerError(
                f"The train split of {ref} has no tokens, so no run can have used it."
            )
        if size := _size(store, ref, pin, facts, execution):
            kind = manifest.unique_tokens_kind
            measured.append(
                RunDataset(ref.name, ref.revision, weight or size[0], size[0], kind, size[1])
            )
    if (overlap := _known_overlap(store, refs)) is None and execution:
        overlap = _overlap(store, refs)
    elif overlap:
        log.warning("The datasets overlap in %d train documents, so D is overstated.", overlap)
    if overlap is None or len(measured) < len(refs):
        facts = facts.but(pending=Pending(pin))
        measured = [RunDataset(ref.name, ref.revision, weight) for ref, weight in weights]
    total = sum(each.weight or 0 for each in measured)
    shares = [
        msgspec.structs.replace(each, weight=each.weight and round(each.weight / total, 15))
        for each in measured
    ]
    return facts.but(datasets=shares, overlap=overlap, unique_tokens=None)


def _with_mixture(
    store: Store,
    facts: RunFacts,
    ref: Ref,
    plan: MixturePlan,
    pin: Pin,
    execution: Execution | None,
) -> RunFacts:
    """Each part's D is less what other parts keep, so that theirs sum to the mixture's."""
    known = revisions.counted(store, ref.revision, pin.revision)
    count, parts = counted(store, ref, pin, execution) if execution else known, []
    for part in plan.parts:
        parts.append(RunDataset(part.name, part.revision, part.weight))
        if own := count and count.parts.get(part.name):
            tokens = (own["tokens"] or 0) + own["documents"] * (facts.special_tokens_per_doc or 0)
            size = (own["bytes"] or 0) / max(tokens, 1)
            parts[-1] = RunDataset(part.name, part.revision, part.weight, tokens, "measured", size)
    pending = None if count else Pending(pin)
    return facts.but(
        datasets=parts, mixture=ref.of(None), overlap=0, unique_tokens=None, pending=pending
    )


def held_out(store: Store, label: str | None, split: str) -> Ref | None:
    """The split that a label names, if it names one in the ledger."""
    try:
        ref = revisions.resolve(store, label) if label else None
    except LedgerError:
        return None
    return ref and ref.of(ref.split or split)


class _Evaluated(NamedTuple):
    """A set in the ledger. What is not measured yet is None."""

    label: str
    sha256: str | None
    bytes_per_token: float | None


def _evaluated(
    store: Store, label: str | None, facts: RunFacts, pin: Pin | None, execution: Execution | None
) -> _Evaluated | None:
    if not (ref := held_out(store, label, "validation")):
        return None
    if not revisions.manifest(store, ref.revision).stages[str(ref.split)]["documents"]:
        raise LedgerError(f"{ref} is empty, so no loss can have been measured on it.")
    texts = split_texts.recorded(store, ref) if execution else split_texts.known(store, ref)
    size = _size(store, ref, pin, facts, execution) if pin else None
    return _Evaluated(str(ref), texts, size[1] if size else None)


def _with_evaluation(
    store: Store, facts: RunFacts, pin: Pin | None, execution: Execution | None
) -> RunFacts:
    losses = facts.losses or []
    labels = [facts.eval_set, *(each.eval_set or each.name for each in losses)]
    main, *others = found = [_evaluated(store, each, facts, pin, execution) for each in labels]
    if main:
        facts = facts.but(
            eval_set=main.label, eval_sha256=main.sha256, eval_bytes_per_token=main.bytes_per_token
        )
    if any(each and not (each.sha256 and (each.bytes_per_token or not pin)) for each in found):
        facts = facts.but(pending=Pending(pin))
    pinned_losses = [
        RunLoss(loss.name, loss.value, *own) if own else loss
        for loss, own in zip(losses, others, strict=True)
    ]
    return facts.but(losses=pinned_losses or None)


def _shared_validation(store: Store, refs: list[Ref]) -> str | None:
    """What a run on data that was made with --holdout is evaluated on, unless it says otherwise."""
    manifests = [revisions.manifest(store, ref.revision) for ref in refs]
    holdouts = {manifest.holdout for manifest in manifests}
    if (
        len(holdouts) == 1
        and None not in holdouts
        and manifests[0].stages["validation"]["documents"]
    ):
        return str(refs[0].of("validation"))
    return None


def pinned(
    store: Store, facts: RunFacts, mixture: Mixture | None, execution: Execution | None
) -> RunFacts:
    """The facts with their references resolved. Without a mixture, the one they hold stays."""
    spec = facts.tokenizer_revision or facts.tokenizer
    uncounted = facts.pending.tokenizer if facts.pending else None
    pin = uncounted if uncounted and uncounted.revision == spec else None
    facts = facts.but(pending=None)
    held: Weighted = [(Ref(each.revision, each.name), each.weight) for each in facts.datasets or ()]
    held = [(facts.mixture, None)] if facts.mixture else held
    if weights := _weights(store, mixture) if mixture else held:
        if facts.unique_tokens:
            log.warning("D comes from the dataset; the declared unique tokens are not used.")
        pin = pin or tokenizers.chosen(store, weights[0][0].revision, spec)
        if plan := revisions.manifest(store, weights[0][0].revision).mixture:
            facts = _with_mixture(store, facts, weights[0][0], plan, pin, execution)
        else:
            facts = _with_datasets(store, facts.but(mixture=None), weights, pin, execution)
        facts.eval_set = facts.eval_set or _shared_validation(store, [ref for ref, _ in weights])
    if pin := pin or tokenizers.known(store, spec or ""):
        facts = facts.but(tokenizer=pin.name, tokenizer_revision=pin.revision)
    if ref := held_out(store, facts.test_set, "test"):
        facts = facts.but(test_set=str(ref))
    return _with_evaluation(store, facts, pin, execution)


def evaluated_by_texts(store: Store, rows: list[Row]) -> list[Row]:
    """Rows of `runs`, in which a hash of an evaluation set's shards gives way to its texts'."""
    texts = {}
    for label, stated in {(row["eval_set"], row["eval_sha256"]) for row in rows}:
        ref = held_out(store, label, "validation") if stated else None
        if ref and stated == split_texts.shards_sha256(store, ref):
            texts[stated] = split_texts.measured(store, ref)
    return [
        row | {"eval_sha256": texts.get(row["eval_sha256"], row["eval_sha256"])} for row in rows
    ]
