"""An audit: gather the sets, search the split, judge each item, and record it all."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from dataledger.audit import gathering, leaks
from dataledger.audit import sets as eval_sets
from dataledger.audit.clean_items import clean_paths, write_clean
from dataledger.audit.erased_items import leaks_without
from dataledger.audit.finding import find
from dataledger.audit.paraphrase import scoring
from dataledger.audit.paraphrase.encoder import Encoder
from dataledger.audit.probes import Probes
from dataledger.audit.search import corpus_of
from dataledger.audit.sets import EvalSet
from dataledger.audit.splits import Splits, is_large
from dataledger.engine.start import started
from dataledger.errors import InputError, LedgerError
from dataledger.execution import Execution
from dataledger.model.constants import CONTAMINATED, HELD_OUT, PARAPHRASE_MODEL, SPLITS
from dataledger.model.events import AccessEvent, AuditEvent, Event
from dataledger.model.manifest import Derivation, Ref
from dataledger.model.results import Audit, Child, SetResult
from dataledger.readers.source import Source
from dataledger.recipe import AUDIT_RULE, Recipe
from dataledger.revisions.derive.clean_splits import leaking_held_out
from dataledger.revisions.derive.subset import Drop, Selection, write_child
from dataledger.revisions.takedown.excerpts import erased_items
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.store.tables import put_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditSpec:
    """`tolerance` is the share of a set's items that may leak; `splits` adds the held-out ones.

    With an `encoder`, reworded items are looked for too.
    """

    against: Sequence[str | Source | EvalSet]
    execution: Execution
    splits: bool
    purpose: str | None
    encoder: Encoder | None
    fields: Sequence[str] = ()
    encoding: str = Recipe.encoding
    tolerance: float = 0
    suite: Path | None = None
    clean_items: Path | None = None


def _gather(splits: Splits, ref: Ref, spec: AuditSpec) -> tuple[list[EvalSet], list[str]]:
    """The sets to look for, and the held-out splits that are empty."""
    held_out = [s for s in SPLITS[1:] if spec.splits and s != ref.split]
    own = {split: splits.whole(ref.of(split)) for split in held_out}
    found = [each for each in own.values() if each]
    found += [each for split in held_out for each in splits.by_part(ref.of(split))]
    for given in spec.against:
        if isinstance(given, EvalSet):
            found.append(given)
        else:
            found += gathering.resolve(splits, given, spec.fields, spec.encoding)
    if spec.suite:
        for wanted in gathering.read_suite(spec.suite):
            found += gathering.of_suite(splits, wanted, spec.fields, spec.encoding)
    if not found:
        raise LedgerError(
            f"There is nothing to audit {ref.name} against: it has no validation or test document. "
            "Add a benchmark with --against FILE."
        )
    for name in spec.fields:
        if not any(name in each.fields for each in found):
            raise InputError(f"No evaluation set has a field {name!r} (--field).")
    found = list({(each.origin, each.sha256): each for each in found}.values())
    names = Counter(each.name for each in found)
    found = [replace(each, name=each.origin) if names[each.name] > 1 else each for each in found]
    return found, [split for split, each in own.items() if not each]


def _judge(
    store: Store, ref: Ref, each: EvalSet, rows: pl.DataFrame, model: str | None
) -> tuple[SetResult, AuditEvent]:
    best = rows.with_columns(documents=pl.len().over("item"))
    best = best.unique("item", keep="first", maintain_order=True)
    verdicts = Counter(best["verdict"])
    answers = each.table["answers"].drop_null().to_pylist()
    identity = [ref.revision, ref.split, each.name, each.sha256, answers, AUDIT_RULE, model]
    same = {"eval_set": each.name, "eval_sha256": each.sha256, "paraphrase_model": model}
    inherited = [
        audit.audit_id
        for audit in store.journal.events(
            AuditEvent, revision=ref.revision, split=ref.split, **same
        )
        if audit.inherited_from and audit.rule == AUDIT_RULE and audit.fields == each.fields
    ]
    event = AuditEvent(
        audit_id=inherited[0] if inherited else sha256(canonical(identity))[:16],
        revision=ref.revision,
        split=str(ref.split),
        eval_set=each.name,
        eval_sha256=each.sha256,
        fields=each.fields,
        unchecked_fields=each.unchecked_fields,
        items=each.items,
        leaked=verdicts["leaked"],
        partial=verdicts["partial"],
        unchecked=verdicts["unchecked"],
        clean=each.items - len(best),
        rule=AUDIT_RULE,
        paraphrase=verdicts["paraphrase"] if model else None,
        paraphrase_model=model,
        files=[put_table(store, rows.to_arrow(compat_level=pl.CompatLevel.oldest()))],
    )
    if (changed := eval_sets.has_changed(store, each)) and not each.ref:
        log.warning("%s has changed since its last audit, or other fields are used.", each.name)
    shared = {
        name: value
        for name, value in msgspec.structs.asdict(event).items()
        if name in SetResult.__struct_fields__
    }
    hits = best.drop_nulls("doc_id").to_dicts()
    return SetResult(**shared, sha256=each.sha256, changed=changed, hits=hits), event


def _require_checkable(ref: Ref, found: list[EvalSet], probes: Probes, among: list[int]) -> None:
    checkable = set(probes.fields.join(probes.table.filter("checkable"), "field_row")["set"])
    for number, each in ((number, found[number]) for number in among):
        own_split = each.ref and each.ref.revision == ref.revision and len(found) > 1
        if number not in checkable and not own_split:
            raise InputError(
                f"Nothing in {each.name} could be indexed: no text in {', '.join(each.fields)} "
                "has 8 words, or 4 words and 40 bytes, of its own. Choose another with --field."
            )


def _check(
    splits: Splits, ref: Ref, found: list[EvalSet], spec: AuditSpec
) -> tuple[list[SetResult], pl.DataFrame]:
    """Search and record. Returns each set's result, and each hit's `set`, `shard` and `row`."""
    store, executor, encoder, judged = splits.store, splits.executor, spec.encoder, []
    if not (shards := revisions.shards(store, ref)):
        raise LedgerError(f"{ref} holds no document, so there is nothing to search.")
    corpus = corpus_of(ShardFiles.of(store), shards)
    probes, finds = find(
        executor, splits.scratch, found, corpus, partial(_require_checkable, ref, found)
    )
    rows = leaks.judged(probes, finds)
    if encoder:
        reworded = scoring.measured(executor, corpus.readers, encoder, probes, rows)
        rows = scoring.with_paraphrases(probes, rows, reworded)
    erased = [erased_items(store, each.sha256, each.table) for each in found]
    for number, each in enumerate(found):
        listed = 0 if each.sliced else each.items
        own = leaks.of_set(rows.filter(set=number), probes.fields.filter(set=number), listed)
        model = encoder.name if encoder and not each.ref else None
        judged.append(_judge(store, ref, each, leaks_without(own, erased[number]), model))
    purpose = f"audit of {ref}" + (f": {spec.purpose}" if spec.purpose else "")
    uses = [AccessEvent.of(each.name, purpose, each.ref, each.sha256) for each in found]

    def events() -> list[Event]:
        known = {event.audit_id for event in store.journal.events(AuditEvent)}
        frozen = [
            event
            for each, items in zip(found, erased, strict=True)
            for event in eval_sets.freezing(store, each, items)
        ]
        return [*frozen, *(event for _, event in judged if event.audit_id not in known), *uses]

    if store.writable:
        store.journal.commit(events)
    else:
        log.warning(
            "You may only read this ledger: the audit is not kept, and access was not logged."
        )
    return [result for result, _ in judged], rows.drop_nulls("shard")["set", "shard", "row"]


def _is_own_split(each: EvalSet, ref: Ref) -> bool:
    return bool(each.ref and each.ref.revision == ref.revision and each.ref.split in HELD_OUT)


def _to_drop(
    store: Store, ref: Ref, found: list[EvalSet], hits: pl.DataFrame, spec: AuditSpec
) -> Selection:
    """The audited split loses what leaks a benchmark. Its own held-out splits lose what leaks them.

    A --holdout set is shared with other revisions and never changes, so it counts as a benchmark.
    """
    may_change = ref.split == SPLITS[0] and not revisions.manifest(store, ref.revision).holdout
    own = [n for n, each in enumerate(found) if may_change and _is_own_split(each, ref)]
    flagged = hits.filter(~pl.col("set").is_in(own)).group_by("shard").agg("row").rows()
    rows = {shard: np.unique(some) for shard, some in flagged}
    drops, derivation = [Drop(rows, CONTAMINATED, "it holds an evaluation item")], Derivation()
    if benchmarks := [each for number, each in enumerate(found) if number not in own]:
        hashes = sorted({each.questions_sha256 or each.sha256 for each in benchmarks})
        derivation = Derivation(drop=hashes, rule=1)  # Fixed by format 1: the id covers the rows.
    if hits["set"].is_in(own).any():
        drops.append(leaking_held_out(store, ref.of(None), spec.execution))
        derivation["clean_splits"] = True
    return Selection(drops, derivation)


def _cleaned(path: Path, each: EvalSet, result: SetResult) -> SetResult:
    write_clean(path, each, {hit["item"] for hit in result.hits if hit["verdict"] != "partial"})
    return msgspec.structs.replace(result, clean_file=path)


def _caveat(encoder: Encoder | None) -> str:
    if not encoder:
        return "This check is lexical: paraphrases and translations are not checked."
    rate = (
        f"On GSM8K, {scoring.FALSE_ALARMS} of the items that were not reworded were flagged."
        if encoder.name == PARAPHRASE_MODEL
        else f"Its false-alarm rate was not measured for {encoder.name}."
    )
    return (
        f"A paraphrase is a suspicion, not a proof. {rate} Translations, and the paraphrases of a"
        " dataset's documents, are not checked."
    )


@contextmanager
def _reading(store: Store, ref: Ref, spec: AuditSpec) -> Iterator[Splits]:
    """Threads search well, but indexing the slices of a large split is work for processes."""
    shards, execution = revisions.shards(store, ref.of(None)), spec.execution
    sizes = [sum(s.text_bytes for s in shards if s.split == split) for split in SPLITS]
    module = __name__ if spec.splits and is_large(execution, max(sizes[1:])) else None
    with (
        scratch(store, ShardFiles.of(store, shards[0].location)) as folder,
        started(execution, sum(sizes), module) as executor,
    ):
        yield Splits(store, executor, folder)


def audit(store: Store, ref: Ref, spec: AuditSpec, drop_to: str | None) -> Audit:
    """Search the reference's split, train by default. With `drop_to`, audit the child too."""
    ref, child = ref.of(ref.split or SPLITS[0]), None
    if drop_to is not None:
        revisions.check_name(drop_to)
        store.require_writable()
        revisions.refuse_mixture(store, ref, "--drop-to")
        if ref.split in HELD_OUT and revisions.manifest(store, ref.revision).holdout:
            raise LedgerError(f"{ref} is a shared held-out set, and nothing is dropped from it.")
    if spec.clean_items:
        store.refuse_inside(spec.clean_items)
    with _reading(store, ref, spec) as splits:
        found, empty = _gather(splits, ref, spec)
        paths = clean_paths(spec.clean_items, found) if spec.clean_items else []
        results, hits = _check(splits, ref, found, spec)
        results = list(map(_cleaned, paths, found, results)) or results
        final = results
        if drop_to:
            dropped = _to_drop(store, ref, found, hits, spec)
            made = write_child(store, ref, drop_to, dropped, spec.execution).of(ref.split)
            if made.revision != ref.revision:
                sets = list(filter(None, (_of_child(splits, each, ref, made) for each in found)))
                final = _check(splits, made, sets, spec)[0] if sets else []
            child = Child(
                name=drop_to,
                revision=made.revision,
                dropped=dropped.counts().total(),
                unique_tokens=revisions.manifest(store, made.revision).stages["train"]["tokens"]
                or 0,
                flagged=sum(len(result.hits) for result in final),
            )
    return Audit(
        name=ref.name,
        revision=ref.revision,
        split=str(ref.split),
        sets=results,
        not_checked=empty,
        passed=all(result.leaked / result.items <= spec.tolerance for result in final),
        child=child,
        caveat=_caveat(spec.encoder),
    )


def _of_child(splits: Splits, each: EvalSet, parent: Ref, child: Ref) -> EvalSet | None:
    """In place of a held-out split of the parent stands the child's, unless that is empty."""
    if each.ref and _is_own_split(each, parent):
        return splits.whole(child.of(each.ref.split))
    return each
