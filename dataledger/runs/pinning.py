"""Tie a run to the exact revisions and tokenizer that it names, with D from the ledger.

With no `execution`, no shard is read: what the ledger has not measured is left out, and the facts
are marked `pending`.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dataledger import lazy, quantities
from dataledger.errors import LedgerError, UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import CountEvent, ExportEvent, OverlapEvent
from dataledger.model.manifest import Counts, Manifest, Pin, Ref, several, spelled
from dataledger.model.run import Mixture, Pending, RunDataset, RunFacts, RunLoss
from dataledger.model.run_row import RunRow
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions, sources, split_texts, tokenizers
from dataledger.store.root import Store
from dataledger.store.sources import Holding

with lazy.imports():
    import polars as pl

    from dataledger.inspection import frames
    from dataledger.staging import counting
    from dataledger.text import tokens

log = logging.getLogger(__name__)
_NOTHING = Counts(documents=0, tokens=0, bytes=0)
Weighted = list[tuple[Ref, float | None]]


def counted(store: Store, ref: Ref, pin: Pin, execution: Execution) -> CountEvent:
    """The revision's count, made on demand. Only then is the counting code imported."""
    if found := revisions.counted(store, ref.revision, pin.revision):
        return found
    return counting.ensure_count(store, ref, pin, execution)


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
        revisions.refuse_mixture(store, ref, f"{option('--dataset')} beside another")
    if len({ref.revision for ref, _ in found}) < len(found):
        raise UsageError("A mixture names one revision twice.")
    return found


def _known_overlap(store: Store, refs: list[Ref], pin: Pin) -> OverlapEvent | None:
    ids = sorted(ref.revision for ref in refs)
    if len(ids) < 2:
        return OverlapEvent(ids, 0, pin.revision, 0)
    events = store.journal.events(OverlapEvent, revisions=ids)
    fitting = (e for e in events if not e.documents or e.tokenizer_revision == pin.revision)
    return next(fitting, None)


def _overlap(store: Store, refs: list[Ref], pin: Pin) -> OverlapEvent:
    """Count the train documents that one revision has and an earlier one has too."""
    held = [
        frames.scan(store, ref.of("train")) for ref in refs if revisions.holds(store, ref.revision)
    ]
    tokenizer, documents, total = tokens.Tokenizer(store.get(pin.file)), 0, 0
    for number, own in enumerate(held[1:], 1):
        earlier = pl.concat([each.select("doc_id") for each in held[:number]])
        for rows in own.join(earlier, "doc_id", "semi").select("text").collect_batches():
            documents += len(rows)
            total += int(tokenizer.count(rows["text"].to_list()).sum())
    event = OverlapEvent(sorted(ref.revision for ref in refs), documents, pin.revision, total)
    store.journal.commit(lambda: [] if _known_overlap(store, refs, pin) else [event])
    return event


def _count(store: Store, ref: Ref, pin: Pin, execution: Execution | None) -> CountEvent | None:
    if execution:
        return counted(store, ref, pin, execution)
    return revisions.counted(store, ref.revision, pin.revision)


def _size(counts: Counts, facts: RunFacts) -> tuple[int, float]:
    """Some documents' tokens with the run's special ones, and their bytes a token."""
    total = (counts["tokens"] or 0) + counts["documents"] * (facts.special_tokens_per_doc or 0)
    return total, (counts["bytes"] or 0) / max(total, 1)


def _export(store: Store, facts: RunFacts) -> ExportEvent | None:
    return next(iter(store.journal.events(ExportEvent, export_id=facts.export)), None)


def _readable(
    held: Holding, weight: float | None, facts: RunFacts, export: ExportEvent | None
) -> RunDataset:
    """A dataset or a part, with the D that the run could read of it."""
    if not held.train:
        return RunDataset(held.name, held.revision, weight)
    if export and (drawn := export.drawn):
        unique, size = _size(drawn.distinct.get(held.name, _NOTHING), facts)
        weight = (
            _size(drawn.written.get(held.name, _NOTHING), facts)[0] if drawn.written else weight
        )
    else:
        unique, size = _size(held.train, facts)
        unique = round(unique * held.drawn) - (export.left_out if export else 0)
    weight = unique if weight is None else weight
    return RunDataset(held.name, held.revision, weight, unique, held.unique_tokens_kind, size)


def _has_separators(manifest: Manifest, pin: Pin) -> bool:
    """Whether a trainer reads its token files, with the token that ends each document."""
    layouts = [file.layout for file in manifest.user_files if manifest.is_registered]
    return bool(layouts) and all(
        each and each.tokenizer == pin.file and each.has_separators for each in layouts
    )


def _with_data(
    store: Store, facts: RunFacts, weights: Weighted, pin: Pin, execution: Execution | None
) -> RunFacts:
    """D counts a document once, however many of the datasets have it."""
    parts, mixture, export = [], None, _export(store, facts)
    for ref, weight in weights:
        revision = sources.of(store, ref.of(None))
        if not revision.manifest.stages["train"]["documents"]:
            raise LedgerError(
                f"The train split of {ref} has no tokens, so no run can have used it."
            )
        if facts.special_tokens_per_doc is None and _has_separators(revision.manifest, pin):
            facts = facts.but(special_tokens_per_doc=1)
        for held in revision.holdings(_count(store, ref, pin, execution)):
            mixture = None if held.revision == ref.revision else revision.ref
            parts.append(_readable(held, held.weight if mixture else weight, facts, export))
    refs = [ref for ref, _ in weights]
    if not (overlap := _known_overlap(store, refs, pin)) and execution:
        overlap = _overlap(store, refs, pin)
    if not overlap or any(each.unique_tokens is None for each in parts):
        facts = facts.but(pending=Pending(pin))
        if not mixture:
            parts = [RunDataset(ref.name, ref.revision, weight) for ref, weight in weights]
    total = sum(each.weight or 0 for each in parts)
    shares = [
        msgspec.structs.replace(each, weight=each.weight and round(each.weight / total, 15))
        for each in parts
    ]
    facts = facts.but(datasets=shares, mixture=mixture, unique_tokens=None, overlap_tokens=None)
    if overlap and overlap.documents:
        log.warning(
            "The datasets overlap in %d train documents, which D counts once.", overlap.documents
        )
        repeated = Counts(documents=overlap.documents, tokens=overlap.tokens, bytes=None)
        facts.overlap_tokens = _size(repeated, facts)[0]
    return facts.but(overlap=overlap.documents if overlap else None)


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
    count = _count(store, ref, pin, execution) if pin else None
    counts = count.stages[str(ref.split)] if count else None
    is_own = facts.mixture and (ref.revision, ref.split) == (facts.mixture.revision, "validation")
    export = _export(store, facts)
    if is_own and export and (drawn := export.drawn) and drawn.validation and texts:
        # The export's validation follows the weights, so other weights make another set.
        weights = sorted(each.weight for each in sources.of(store, ref).holdings(None))
        counts, texts = drawn.validation, sha256(canonical([texts, drawn.validation, weights]))
    return _Evaluated(str(ref), texts, _size(counts, facts)[1] if counts else None)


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


def own_validation(store: Store, facts: RunFacts) -> str | None:
    """The validation split of a run's one dataset or mixture, if that has one."""
    if len(facts.read_revisions) != 1 or not facts.datasets:
        return None
    ref = facts.mixture or Ref(facts.datasets[0].revision, facts.datasets[0].name)
    has_one = revisions.manifest(store, ref.revision).stages["validation"]["documents"]
    return str(ref.of("validation")) if has_one else None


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
        facts = _with_data(store, facts, weights, pin, execution)
        facts.eval_set = facts.eval_set or _shared_validation(store, [ref for ref, _ in weights])
    if pin := pin or tokenizers.known(store, spec or ""):
        facts = facts.but(tokenizer=pin.name, tokenizer_revision=pin.revision)
    if ref := held_out(store, facts.test_set, "test"):
        facts = facts.but(test_set=str(ref))
    return _with_evaluation(store, facts, pin, execution)


def evaluated_by_texts(store: Store, rows: list[RunRow]) -> list[RunRow]:
    """Rows of `runs`, in which a hash of an evaluation set's shards gives way to its texts'."""
    texts: dict[str | None, str | None] = {}
    for label, stated in {(row["eval_set"], row["eval_sha256"]) for row in rows}:
        ref = held_out(store, label, "validation") if stated else None
        if ref and stated == split_texts.shards_sha256(store, ref):
            texts[stated] = split_texts.measured(store, ref)
    return [
        {**row, "eval_sha256": texts.get(row["eval_sha256"], row["eval_sha256"])} for row in rows
    ]
