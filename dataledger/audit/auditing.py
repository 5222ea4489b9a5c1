"""An audit: gather the sets, search the split, judge each item, and record it all."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import msgspec
import polars as pl

from dataledger import lazy
from dataledger.audit import gathering, leaks
from dataledger.audit import sets as eval_sets
from dataledger.audit.erased_items import erased_items, leaks_without
from dataledger.audit.finding import find
from dataledger.audit.paraphrase import scoring
from dataledger.audit.paraphrase.encoder import Encoder
from dataledger.audit.probes import Probes
from dataledger.audit.search import corpus_of
from dataledger.audit.sets import EvalSet
from dataledger.audit.splits import Splits, is_large
from dataledger.engine.start import started
from dataledger.errors import InputError, LedgerError, option
from dataledger.execution import Execution
from dataledger.model.constants import SPLITS
from dataledger.model.events import AccessEvent, AuditEvent, EvalSetEvent, Event
from dataledger.model.listings import Hit
from dataledger.model.manifest import Ref
from dataledger.model.results import SetResult
from dataledger.readers.source import Source
from dataledger.settings.datasets import AuditSettings
from dataledger.settings.recipe import AUDIT_RULE
from dataledger.storage.files import canonical, sha256
from dataledger.store import audits, revisions, sources
from dataledger.store.root import SET_INDEXES, Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.store.tables import put_table

with lazy.imports():
    from dataledger.text import pii

log = logging.getLogger(__name__)


def gather(
    splits: Splits, ref: Ref, spec: AuditSettings, against: Sequence[str | Source | EvalSet]
) -> tuple[list[EvalSet], list[str]]:
    """The sets to look for, and the held-out splits that are empty."""
    held_out = [s for s in SPLITS[1:] if spec.splits and s != ref.split]
    own = {split: splits.whole(ref.of(split)) for split in held_out}
    found = [each for each in own.values() if each]
    for given in against:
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
            f"Add a benchmark with {option('--against', 'FILE')}."
        )
    for name in spec.fields:
        if not any(name in each.fields for each in found):
            raise InputError(f"No evaluation set has a field {name!r} ({option('--field')}).")
    found = list({(each.origin, each.sha256): each for each in found}.values())
    names = Counter(each.name for each in found)
    found = [replace(each, name=each.origin) if names[each.name] > 1 else each for each in found]
    return found, [split for split, each in own.items() if not each]


def _storable(store: Store, ref: Ref, each: EvalSet, rows: pl.DataFrame) -> pl.DataFrame:
    """Registered files were never redacted. So their excerpts are, and their items are not kept."""

    def is_registered(own: Ref | None) -> bool:
        return bool(own and any(shard.files for shard in revisions.shards(store, own)))

    if is_registered(each.ref):
        return leaks_without(rows, rows["item"].to_list())
    if is_registered(ref):
        evidence = pii.without_personal_data(rows["evidence"].to_list())
        return rows.with_columns(pl.Series("evidence", evidence, pl.String))
    return rows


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
        files=[
            put_table(
                store,
                _storable(store, ref, each, rows).to_arrow(compat_level=pl.CompatLevel.oldest()),
            )
        ],
    )
    if (changed := eval_sets.has_changed(store, each)) and not each.ref:
        log.warning("%s has changed since its last audit, or other fields are used.", each.name)
    shared = {
        name: value
        for name, value in msgspec.structs.asdict(event).items()
        if name in SetResult.__dataclass_fields__
    }
    hits = cast(list[Hit], best.drop_nulls("doc_id").to_dicts())
    return SetResult(**shared, sha256=each.sha256, changed=changed, hits=hits), event


def _require_checkable(ref: Ref, found: list[EvalSet], probes: Probes, among: list[int]) -> None:
    checkable = set(probes.fields.join(probes.table.filter("checkable"), "field_row")["set"])
    for number, each in ((number, found[number]) for number in among):
        own_split = each.ref and each.ref.revision == ref.revision and len(found) > 1
        if number not in checkable and not own_split:
            raise InputError(
                f"Nothing in {each.name} could be indexed: no text in {', '.join(each.fields)} has"
                " 8 words, or 4 words and 40 bytes, of its own. Choose another with"
                f" {option('--field')}."
            )


class Checked(NamedTuple):
    """Each set's result, and each hit's `set`, `shard` and `row`."""

    results: list[SetResult]
    hits: pl.DataFrame


def check(
    splits: Splits, ref: Ref, found: list[EvalSet], encoder: Encoder | None, purpose: str | None
) -> Checked:
    """Search a split for some sets, and record that."""
    store, executor, judged = splits.store, splits.executor, []
    if not (shards := revisions.shards(store, ref)):
        raise LedgerError(f"{ref} holds no document, so there is nothing to search.")
    if ref.split == SPLITS[0]:  # A near duplicate may hold an item that the kept document lacks.
        shards += sources.of(store, ref).duplicates()
    corpus = corpus_of(ShardFiles.of(store), shards)
    erased = [erased_items(store, each.sha256, each.table) for each in found]
    home = store.root / SET_INDEXES if store.writable and not any(erased) else None
    require = partial(_require_checkable, ref, found)
    probes, finds = find(executor, splits.scratch, found, corpus, require, home)
    rows = leaks.judged(probes, finds)
    if encoder:
        reworded = scoring.measured(executor, corpus.readers, encoder, probes, rows)
        rows = scoring.with_paraphrases(probes, rows, reworded)
    for number, each in enumerate(found):
        listed = 0 if each.sliced else each.items
        own = leaks.of_set(rows.filter(set=number), probes.fields.filter(set=number), listed)
        model = encoder.name if encoder and not each.ref else None
        judged.append(_judge(store, ref, each, leaks_without(own, erased[number]), model))
    purpose = f"audit of {ref}" + (f": {purpose}" if purpose else "")
    uses = [AccessEvent.of(each.name, purpose, each.ref, each.sha256) for each in found]

    def events(frozen: list[EvalSetEvent]) -> list[Event]:
        known = {event.audit_id for event in store.journal.events(AuditEvent)}
        new_sets = [event for event in frozen if not eval_sets.is_recorded(store, event)]
        return [*new_sets, *(event for _, event in judged if event.audit_id not in known), *uses]

    if store.writable:
        frozen = list(map(partial(eval_sets.frozen, store), found, erased))
        store.journal.commit(partial(events, frozen))
    else:
        log.warning(
            "You may only read this ledger: the audit is not kept, and access was not logged."
        )
    return Checked(
        [result for result, _ in judged], rows.drop_nulls("shard")["set", "shard", "row"]
    )


@contextmanager
def reading(store: Store, ref: Ref, execution: Execution, own_splits: bool) -> Iterator[Splits]:
    """Threads search well, but indexing the slices of a large split is work for processes."""
    shards = revisions.shards(store, ref.of(None))
    sizes = [sum(s.text_bytes for s in shards if s.split == split) for split in SPLITS]
    module = __name__ if own_splits and is_large(execution, max(sizes[1:])) else None
    with (
        scratch(store, ShardFiles.of(store, shards[0].location)) as folder,
        started(execution, sum(sizes), module) as executor,
    ):
        yield Splits(store, executor, folder)


def audit_own_splits(store: Store, ref: Ref, execution: Execution) -> None:
    """Put on record whether the held-out splits are clean, unless that is known."""
    manifest, train = revisions.manifest(store, ref.revision), ref.of(SPLITS[0])
    if (
        None in audits.of_own_splits(store, manifest).values()
        and manifest.stages["train"]["documents"]
    ):
        # An InputError says that its documents are too short to check.
        with suppress(InputError), reading(store, ref, execution, True) as splits:
            sets, _ = gather(splits, train, AuditSettings(ref), ())
            check(splits, train, sets, None, "the check of its own splits")
