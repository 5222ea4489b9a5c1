"""Make a mixture: slice its parts, keep each train document once, and plan its tokens."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dataledger.audit.auditing import audit_own_splits
from dataledger.dedup.across import duplicates_among
from dataledger.dedup.overlap import comparing, tokens_at
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.manifest import (
    Deduplication,
    Lineage,
    MixturePart,
    MixturePlan,
    Pin,
    Ref,
    Shard,
)
from dataledger.revisions.derive.selection import failing
from dataledger.revisions.draft import Draft
from dataledger.revisions.mixtures.parts import named_parts
from dataledger.revisions.mixtures.weights import planned
from dataledger.settings.datasets import MixSettings
from dataledger.splits import cleaning
from dataledger.staging import counting
from dataledger.staging.identity import identify, inherited_records
from dataledger.staging.parts import Job
from dataledger.staging.write import Written
from dataledger.storage import files
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Indexes


def without(shard_files: ShardFiles, shard: Shard, rows: Indexes) -> list[Shard]:
    """The shard less some rows, if any are left."""
    left = np.setdiff1d(np.arange(shard.rows), rows)
    return [shard_files.masked(shard, left)] if len(left) else []


def _sliced(store: Store, part: MixturePart, pin: Pin, execution: Execution) -> list[Shard]:
    ref, none = Ref(part.revision, part.dataset), np.empty(0, np.int64)
    gone = failing(store, ref, part.where, pin, execution) if part.where else {}
    return [
        replace(own, part=part.name)
        for shard in revisions.shards(store, ref)
        for own in without(ShardFiles.of(store), shard, gone.get(shard.sha256, none))
    ]


def tally_from(
    executor: Executor, store: Store, job: Job, sources: Iterable[str], shards: Sequence[Shard]
) -> pa.Table:
    """Shards that are whole have their rows in some revision's count; the others are counted."""
    counter, tables, left = (
        counting.ShardCounter(job.shard_files, job.scratch, job.tokenizer),
        [],
        list(shards),
    )
    for revision in sources:
        own = {shard.key for shard in revisions.manifest(store, revision).shards}
        tables.append(
            counting.tally_of(
                executor, store, counter, Ref(revision, ""), [s for s in left if s.key in own]
            )
        )
        left = [shard for shard in left if shard.key not in own]
    count = partial(counter.tally, domains=counting.domains_a_shard(len(shards)))
    return pa.concat_tables(
        [*tables, *executor.map("count tokens", [partial(count, shard) for shard in left])]
    )


def _lineage(
    store: Store, plan: MixturePlan, job: Job, content_digest: str, rate: float
) -> Lineage:
    manifests = [revisions.manifest(store, part.revision) for part in plan.parts]
    rows = sorted([part.revision, part.where or "", part.tokens] for part in plan.parts)
    return Lineage(
        revision=files.sha256(
            files.canonical(["mixture", rows, job.tokenizer.revision, content_digest])
        ),
        content_digest=content_digest,
        parent=None,
        operation="mix",
        recipe=job.recipe.described(),
        deduplication=Deduplication("near", None, [], rate),
        inputs=list(
            {each.sha256: each for manifest in manifests for each in manifest.inputs}.values()
        ),
        text_fields=dict.fromkeys(
            (name for manifest in manifests for name in manifest.text_fields), 0
        ),
        pii=None,
        mixture=plan,
    )


def mix(store: Store, settings: MixSettings, execution: Execution) -> Ref:
    revisions.check_name(settings.name)
    parts = named_parts(store, settings.parts)
    is_shared = any(revisions.manifest(store, part.revision).holdout for part in parts)
    plan = MixturePlan(
        parts=parts,
        asked_tokens=settings.tokens,
        max_epochs=settings.max_epochs,
        temperature=settings.temperature,
        clean_splits=settings.clean_splits and not is_shared,  # A --holdout set never changes.
    )
    store.require_writable()
    pin = tokenizers.chosen(store, plan.parts[0].revision, settings.tokenizer)
    made = mix_by_plan(store, settings.name, plan, pin, execution)
    if settings.audit:
        audit_own_splits(store, made, execution)
    return made


def mix_by_plan(store: Store, name: str, plan: MixturePlan, pin: Pin, execution: Execution) -> Ref:
    """Of near duplicates the longest stays, as in an ingest; of copies, the smallest part's."""
    slices = {part.name: _sliced(store, part, pin, execution) for part in plan.parts}
    ranked = sorted(
        plan.parts,
        key=lambda p: (sum(s.text_bytes for s in slices[p.name]), p.revision, p.where or ""),
    )
    every = [shard for part in ranked for shard in slices[part.name]]
    if not (train := [shard for shard in every if shard.split == "train"]):
        raise LedgerError("No part has a train document.")
    held_out = {shard.key: shard for shard in reversed(every) if shard.split != "train"}
    refs = [Ref(part.revision, part.dataset) for part in plan.parts]
    with comparing(store, refs, pin, execution) as (executor, job):
        lost = [table["row"].to_numpy() for table in duplicates_among(executor, job, train)]
        losses = list(zip(train, lost, strict=True))
        counts = executor.map("count tokens", [partial(tokens_at, job, *pair) for pair in losses])
        shared: Counter[str | None] = Counter()
        for shard, tokens in zip(train, counts, strict=True):
            shared[shard.part] += tokens
        shards = [own for shard, rows in losses for own in without(job.shard_files, shard, rows)]
        shards += reversed(held_out.values())
        if plan.clean_splits:
            leaking = cleaning.leaking_rows(executor, job, shards)
            shards = [own for s in shards for own in without(job.shard_files, s, leaking[s.key])]
        tally = tally_from(executor, store, job, (ref.revision for ref in refs), shards)
        kept = {key: each["tokens"] for key, each in counting.part_counts(tally, shards).items()}
        parts = [
            replace(p, unique_tokens=kept.get(p.name) or 0, shared_tokens=shared[p.name])
            for p in plan.parts
        ]
        plan = planned(replace(plan, parts=parts))
        records = inherited_records(job.shard_files, shards)
        content_digest = identify(executor, job.scratch, None, records).content_digest
        rate = sum(map(len, lost)) / sum(shard.rows for shard in every)
        lineage = _lineage(store, plan, job, content_digest, rate)
        return Draft(lineage, Written(shards, tally), pin, job.scratch).add_as(store, name)
