"""The `audit` command, and the revision that its --drop-to makes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from dataledger import lazy
from dataledger.audit import auditing
from dataledger.audit.auditing import Checked
from dataledger.audit.clean_items import clean_paths, write_clean
from dataledger.audit.paraphrase import scoring
from dataledger.audit.paraphrase.encoder import Encoder
from dataledger.audit.sets import EvalSet
from dataledger.audit.splits import Splits
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.constants import CONTAMINATED, HELD_OUT, PARAPHRASE_MODEL, SPLITS
from dataledger.model.manifest import Derivation, MixturePlan, Ref
from dataledger.model.results import Audit, Child, SetResult
from dataledger.readers.in_memory import paths_and_tables
from dataledger.readers.source import Source
from dataledger.settings.datasets import AuditSettings
from dataledger.store import revisions, sources
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.revisions.derive import clean_splits, stored_copy, subset
    from dataledger.revisions.mixtures import making


def _is_own_split(each: EvalSet, ref: Ref) -> bool:
    return bool(each.ref and each.ref.revision == ref.revision and each.ref.split in HELD_OUT)


def _own_splits(store: Store, ref: Ref, sets: list[EvalSet]) -> list[int]:
    """The sets that are cleaned on their own side, where a benchmark is cleaned on train's.

    A --holdout set is shared with other revisions and never changes, so it counts as a benchmark.
    """
    has_holdout = any(lineage[-1].holdout for lineage in sources.of(store, ref).lineages())
    may_change = ref.split == SPLITS[0] and not has_holdout
    return [number for number, each in enumerate(sets) if may_change and _is_own_split(each, ref)]


def _to_drop(
    splits: Splits, ref: Ref, sets: list[EvalSet], hits: pl.DataFrame
) -> "subset.Selection":
    """The audited split loses what leaks a benchmark. Held-out splits lose what has leaked."""
    store = splits.store
    own = _own_splits(store, ref, sets)
    flagged = hits.filter(~pl.col("set").is_in(own)).group_by("shard").agg("row").rows()
    rows = {shard: np.unique(some) for shard, some in flagged}
    drops = [subset.Drop(rows, CONTAMINATED, "it holds an evaluation item")]
    derivation = Derivation()
    if benchmarks := [each for number, each in enumerate(sets) if number not in own]:
        hashes = sorted({each.questions_sha256 or each.sha256 for each in benchmarks})
        derivation = Derivation(drop=hashes, rule=1)  # Fixed by format 1: the id covers the rows.
    if hits["set"].is_in(own).any():
        drops.append(clean_splits.leaking_held_out(store, ref.of(None), splits.executor.execution))
        derivation["clean_splits"] = True
    return subset.Selection(drops, derivation)


@dataclass(frozen=True)
class _Auditor:
    splits: Splits
    settings: AuditSettings
    encoder: Encoder | None

    def check(self, ref: Ref, sets: list[EvalSet]) -> Checked:
        return auditing.check(self.splits, ref, sets, self.encoder, self.settings.purpose)

    def _of_child(self, sets: list[EvalSet], parent: Ref, child: Ref) -> list[EvalSet]:
        """In place of a held-out split of the parent stands the child's, unless that is empty."""
        own = (
            self.splits.whole(child.of(each.ref.split))
            if each.ref and _is_own_split(each, parent)
            else each
            for each in sets
        )
        return list(filter(None, own))

    def _mixed_again(
        self, ref: Ref, name: str, plan: MixturePlan, sets: list[EvalSet], hits: pl.DataFrame
    ) -> Ref:
        """The same mixture of clean parts. Each part that changes is named NAME/PART."""
        store, own = self.splits.store, _own_splits(self.splits.store, ref, sets)
        benchmarks = [each for number, each in enumerate(sets) if number not in own]
        datasets = {
            part.revision: Ref(part.revision, part.dataset, ref.split) for part in plan.parts
        }
        for revision, dataset in datasets.items() if not hits["set"].is_in(own).all() else ():
            if len((found := self.check(dataset, benchmarks)).hits):
                datasets[revision], _ = self.cleaned(
                    dataset, f"{name}/{dataset.name}", benchmarks, found
                )
        parts = [
            msgspec.structs.replace(
                part,
                dataset=datasets[part.revision].name,
                revision=datasets[part.revision].revision,
            )
            for part in plan.parts
        ]
        cleans = plan.clean_splits or hits["set"].is_in(own).any()
        plan = msgspec.structs.replace(plan, parts=parts, clean_splits=cleans)
        pin = revisions.manifest(store, ref.revision).tokenizer
        return making.mix_by_plan(store, name, plan, pin, self.splits.executor.execution)

    def cleaned(
        self, ref: Ref, name: str, sets: list[EvalSet], found: Checked
    ) -> tuple[Ref, list[SetResult]]:
        """The revision without the flagged documents, and what an audit finds in that."""
        store, execution = self.splits.store, self.splits.executor.execution
        manifest = revisions.manifest(store, ref.revision)
        if manifest.is_registered:
            copy = stored_copy.stored_copy(store, ref.of(None), name, execution).of(ref.split)
            if not (sets := self._of_child(sets, ref, copy)):
                return copy, []
            return self.cleaned(copy, name, sets, self.check(copy, sets))
        if (plan := manifest.mixture) and len(found.hits):
            made = self._mixed_again(ref, name, plan, sets, found.hits)
        else:
            made = subset.write_child(
                store, ref, name, _to_drop(self.splits, ref, sets, found.hits), execution
            )
        if made.revision == ref.revision:
            return made, found.results
        sets = self._of_child(sets, ref, made)
        return made, self.check(made.of(ref.split), sets).results if sets else []


def _cleaned(path: Path, each: EvalSet, result: SetResult) -> SetResult:
    write_clean(path, each, {hit["item"] for hit in result.hits if hit["verdict"] != "partial"})
    return replace(result, clean_file=path)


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


def _child(store: Store, parent: Ref, made: Ref, results: list[SetResult]) -> Child:
    before, after = (revisions.manifest(store, ref.revision) for ref in (parent, made))
    return Child(
        name=made.name,
        revision=made.revision,
        dropped=before.documents - after.documents,
        unique_tokens=after.stages["train"]["tokens"] or 0,
        flagged=sum(len(result.hits) for result in results),
    )


def audit(
    store: Store, settings: AuditSettings, execution: Execution, more: Sequence[EvalSet] = ()
) -> Audit:
    """Search a split, train by default, for the sets that the settings name and any `more`."""
    ref = revisions.resolve(store, settings.ref)
    ref, child, encoder = ref.of(ref.split or SPLITS[0]), None, None
    if settings.drop_to is not None:
        revisions.check_name(settings.drop_to)
        store.require_writable()
        if ref.split in HELD_OUT and revisions.manifest(store, ref.revision).holdout:
            raise LedgerError(f"{ref} is a shared held-out set, and nothing is dropped from it.")
    if settings.clean_items:
        store.refuse_inside(settings.clean_items)
    if settings.paraphrase or settings.paraphrase_model:
        encoder = Encoder(settings.paraphrase_model or PARAPHRASE_MODEL, execution.processes)
    with ExitStack() as stack:
        against: list[str | Source | EvalSet] = [*paths_and_tables(settings.against, stack), *more]
        splits = stack.enter_context(auditing.reading(store, ref, execution, settings.splits))
        sets, empty = auditing.gather(splits, ref, settings, against)
        paths = clean_paths(settings.clean_items, sets) if settings.clean_items else []
        auditor = _Auditor(splits, settings, encoder)
        found = auditor.check(ref, sets)
        final = results = list(map(_cleaned, paths, sets, found.results)) or found.results
        if settings.drop_to:
            made, final = auditor.cleaned(ref, settings.drop_to, sets, found)
            child = _child(store, ref, made, final)
    return Audit(
        name=ref.name,
        revision=ref.revision,
        split=str(ref.split),
        sets=results,
        not_checked=empty,
        passed=all(result.leaked / result.items <= settings.tolerance for result in final),
        child=child,
        caveat=_caveat(encoder),
    )
