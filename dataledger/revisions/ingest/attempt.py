"""One attempt at an ingest: scan, decide, write and commit."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from dataledger import lazy
from dataledger.dedup.across import adopt
from dataledger.dedup.decide import Decided, IndexUse, decide
from dataledger.dedup.paragraphs import cut_paragraphs
from dataledger.dedup.spans.cutting import cut_spans
from dataledger.dedup.spans.repeats import Search
from dataledger.engine.executor import Executor
from dataledger.errors import InputError
from dataledger.model.constants import REMOVED, SPAN_WINDOW
from dataledger.model.manifest import Deduplication, IndexFile, Lineage, Manifest, Ref, Shard
from dataledger.revisions.draft import Draft
from dataledger.revisions.ingest import registering, site_opt_outs
from dataledger.revisions.ingest.compaction import compacted
from dataledger.revisions.ingest.inputs import Input
from dataledger.revisions.ingest.lost_proofs import without_lost_proofs
from dataledger.revisions.ingest.parts import Scanned, parts_of
from dataledger.revisions.ingest.scan import scan
from dataledger.revisions.ingest.spec import IngestSpec
from dataledger.settings.recipe import RULES
from dataledger.splits.settling import ruled, settled
from dataledger.staging import counting, opt_outs
from dataledger.staging.identity import Identity, identify, inherited_records, records_of
from dataledger.staging.parts import Job, Part, numbered, of_shards
from dataledger.staging.signing import sign_stored
from dataledger.staging.write import Written, merged, write, write_again
from dataledger.steps.builtin import pii
from dataledger.steps.chain import with_counts
from dataledger.store import band_index, revisions, tokenizers
from dataledger.store.band_index import BandIndex
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.audit import holdout


log = logging.getLogger(__name__)
_LEAST_INDEXED = 2000
"""Fewer documents than this are signed again by the next append sooner than looked up."""


def _total(counts: Iterable[Mapping[str, int] | None]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total


def _first_fault(inputs: Sequence[Input], scanned: Sequence[Scanned]) -> str:
    uris = {each.label: each.file.uri for each in inputs}
    faults = (each.fault for each in scanned if each.fault)
    return next((f" The first fault: {uris[prefix]}: {cause}." for prefix, cause in faults), "")


def _scanned(executor: Executor, job: Job, inputs: Sequence[Input]) -> list[Scanned]:
    scanned = scan(executor, job, inputs)
    if resumed := sum(each.resumed for each in scanned):
        log.warning(
            "Resumed: %d of %d parts were done by an earlier attempt.", resumed, len(scanned)
        )
    records = _total(each.records for each in scanned)
    empty = [each.file.uri for each in inputs if not records[each.label]]
    if not scanned:
        raise InputError(f"There is no record in {', '.join(empty[:5])}, so no revision was made.")
    for uri in empty:
        log.warning("%s holds no record.", uri)
    return scanned


@dataclass(frozen=True)
class _Made:
    identity: Identity
    decided: Decided
    written: Written
    index: BandIndex
    cleaned_splits: dict[str, int] | None
    opt_outs: Counter[str]


@dataclass(frozen=True)
class Attempt:
    """`before` is the parent's manifest."""

    store: Store
    spec: IngestSpec
    executor: Executor
    job: Job
    before: Manifest | None

    def _held_out_shards(self) -> list[Shard]:
        """Those that --holdout brings. An append has them from its parent."""
        if self.before or not self.spec.holdout:
            return []
        return revisions.manifest(self.store, self.spec.holdout.revision).held_out_shards

    def _parts(self, scanned: Sequence[Scanned]) -> tuple[list[Part], IndexUse]:
        """The parent's kept shards, those that its index has first, and then the new parts."""
        executor, job, recipe = self.executor, self.job, self.job.recipe
        indexed = self.before.indexed_shards if self.before else set()
        shards = revisions.shards(self.store, self.spec.parent) if self.spec.parent else []
        shards.sort(key=lambda shard: shard.sha256 not in indexed)
        kept = [replace(part, pinned=True) for part in of_shards(shards)]
        parts, known = (
            numbered([*kept, *parts_of(job, scanned, self.spec.inputs)]),
            sum(s.sha256 in indexed for s in shards),
        )
        if kept:
            executor.map("read inherited", [partial(adopt, job, part, "") for part in kept])
        if recipe.dedup == "near" and kept[known:]:
            executor.map(
                "sign inherited", [partial(sign_stored, job, part, None) for part in kept[known:]]
            )
        is_worth_it = sum(part.rows for part in parts[known:]) >= _LEAST_INDEXED
        extend = (
            recipe.dedup == "near"
            and is_worth_it
            and not (recipe.paragraphs or recipe.spans or recipe.in_place)
        )
        return parts, IndexUse(self.before.index if self.before else (), known, extend)

    def _decide(self, parts: list[Part], index: IndexUse) -> Decided:
        executor, job = self.executor, self.job
        if job.recipe.in_place:
            return registering.decide_in_train(executor, job, parts)
        if held_out := self.spec.holdout:
            parts = holdout.without_leaks(self.store, held_out, executor, job, parts)
        decided = decide(executor, job, parts, index)
        if job.recipe.paragraphs:
            decided = cut_paragraphs(executor, job, decided)
        if job.recipe.spans:
            decided = cut_spans(executor, Search(job, SPAN_WINDOW, {}), decided)
        return decided

    def _settled(
        self, parts: list[Part], opted_out: pa.Table
    ) -> tuple[list[Part], dict[str, int] | None]:
        """A --holdout set stays as it is, and an append keeps its parent's sizes."""
        if self.spec.holdout:
            return ruled(self.executor, self.job, parts, opted_out), None
        given = {each.own_split for each in self.spec.inputs}
        sized = [] if self.before else [s for s in self.job.recipe.sized_splits if s not in given]
        removed = [s for s in self.before.shards if s.split == REMOVED] if self.before else []
        return settled(self.executor, self.job, parts, sized, removed, opted_out)

    @property
    def _counter(self) -> counting.ShardCounter:
        return counting.ShardCounter(self.job.shard_files, self.job.scratch, self.job.tokenizer)

    def _taken_over(self, held_out: list[Shard], new: Written, changed: set[Shard]) -> Written:
        """The parent's shards that have not `changed`, or else the --holdout's, with a tally."""
        counter, parent = self._counter, self.spec.parent
        if not (owner := parent or self.spec.holdout):
            return merged([])
        shards = revisions.shards(self.store, owner, removed=True) if parent else held_out
        shards = [shard for shard in shards if shard not in changed]
        taken = Written(
            shards, counting.tally_of(self.executor, self.store, counter, owner, shards)
        )
        growing = {shard.split for shard in new.shards} if parent else ()
        return compacted(self.executor, counter, taken, growing)

    def _index(
        self, added: list[IndexFile], shards: list[Shard], new: Written, held_out: list[Shard]
    ) -> BandIndex:
        if added:
            files = [*(self.before.index if self.before else ()), *added]
            return BandIndex(files, [shard.sha256 for shard in held_out])
        return band_index.carried(self.before, shards, new.shards) if self.before else BandIndex()

    def _make(self, scanned: Sequence[Scanned]) -> _Made:
        executor, job, held_out = self.executor, self.job, self._held_out_shards()
        parts, index_use = self._parts(scanned)
        earlier = site_opt_outs.earlier_rules(
            self.store, self.before.revision if self.before else None
        )
        new_rules = sum(each.found.get(opt_outs.RULES_BYTES, 0) for each in scanned)
        honoured = site_opt_outs.honoured(executor, job, parts, earlier, new_rules)
        decided = self._decide(honoured.parts, index_use)
        parts, cleaned_splits = self._settled(decided.parts, honoured.rulings)
        header = {
            "parent": self.before and self.before.revision,
            "recipe": job.recipe.identity(),
            "inputs": [each.sha256 for each in self.spec.inputs],
        }
        records = records_of(job, parts) + inherited_records(job.shard_files, held_out)
        identity = identify(executor, job.scratch, header, records)
        overruled = [part for part in parts if part.pinned and part.rulings]
        new = write(executor, job, [part for part in parts if not part.pinned])
        again = write_again(executor, job, overruled)
        inherited = self.before.shards if self.before else []
        restated = without_lost_proofs(executor, self._counter, inherited, again)
        new = merged([again, *restated.values(), new])
        removed = opt_outs.removed_in(new.tally)
        if restated and self.spec.parent:
            again_tally = counting.tally_of(
                executor, self.store, self._counter, self.spec.parent, list(restated)
            )
            removed -= opt_outs.removed_in(again_tally)
        changed = {part.shard for part in overruled if part.shard} | restated.keys()
        written = merged([self._taken_over(held_out, new, changed), new])
        index = self._index(decided.index, written.shards, new, held_out)
        return _Made(identity, decided, written, index, cleaned_splits, honoured.found + removed)

    def _lineage(self, scanned: Sequence[Scanned], made: _Made) -> Lineage:
        """What the scan found, added to what the parent's did."""
        before, recipe = self.before, self.job.recipe
        records, found = _total(s.records for s in scanned), _total(s.found for s in scanned)
        inherited = before.inputs if before else []
        stages = counting.stages(made.written.tally)
        kept = stages["deduplicated"]["documents"] / max(stages["filtered"]["documents"], 1)
        rate = None if recipe.dedup == "off" else 1 - kept
        text_fields = [*(s.text_fields for s in scanned), before.text_fields if before else None]
        surrogates = found["replaced_surrogates"] + ((before and before.replaced_surrogates) or 0)
        return Lineage(
            revision=made.identity.revision,
            content_digest=made.identity.content_digest,
            parent=before.revision if before else None,
            operation="append" if before else "register" if recipe.in_place else "ingest",
            recipe=recipe.described(),
            deduplication=Deduplication(
                recipe.dedup, made.decided.full_buckets, made.decided.clusters, rate
            ),
            inputs=inherited + [i.described(records[i.label]) for i in self.spec.inputs],
            text_fields=dict(_total(text_fields)),
            pii=None
            if recipe.pii == "off"
            else dict(_total([pii.counts_in(found), before.pii if before else None])),
            rules=dict(RULES),
            inherited_inputs=len(inherited),
            skipped_files=self.spec.skipped,
            replaced_surrogates=surrogates,
            steps=with_counts(self.spec.chain.records, found),
            cleaned_splits=made.cleaned_splits,
            opt_outs=opt_outs.totals(before.opt_outs if before else (), found + made.opt_outs),
        )

    def run(self, job_key: str) -> Ref:
        """Do the work, and add the revision under its name."""
        spec, job = self.spec, self.job
        tokenizers.share(self.store, job.tokenizer, job.scratch)
        scanned = _scanned(self.executor, job, spec.inputs)
        made, costs = self._make(scanned), self.executor.costs
        with self.executor.stage("commit"):
            lineage = self._lineage(scanned, made)
            draft = Draft(
                lineage, made.written, job.tokenizer, job.scratch, made.index, job_key, costs
            )
            manifest, fault = draft.manifest, _first_fault(spec.inputs, scanned)
            if not manifest.documents:
                removed = ", ".join(f"{n:,} {reason}" for reason, n in manifest.removed.items())
                raise InputError(
                    f"No document is left ({removed}), so no revision was made.{fault}"
                )
            if fault:
                log.warning("Unreadable records: %d.%s", manifest.removed["unreadable"], fault)
            extended = manifest.parent if spec.append else None
            return draft.add_as(self.store, spec.name, in_place_of=extended)
