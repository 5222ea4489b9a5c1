"""A child whose texts may change: its parent's documents are staged again, as by an ingest."""

from collections import Counter
from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from dataledger import lazy
from dataledger.dedup.decide import Decided, decide
from dataledger.dedup.spans.cutting import cut_spans
from dataledger.dedup.spans.repeats import Search, generations
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.constants import HELD_OUT, SPAN_WINDOW
from dataledger.model.manifest import Derivation, Ref
from dataledger.revisions.derive.subset import renamed
from dataledger.revisions.draft import Draft, child_lineage
from dataledger.revisions.inheritance import inherit
from dataledger.settings.recipe import Recipe
from dataledger.splits.settling import settled
from dataledger.staging import counting
from dataledger.staging.blocklist import ledger_blocklist
from dataledger.staging.chains import as_documents, share_chain, stepped
from dataledger.staging.identity import inherited_records, records_of
from dataledger.staging.measure import Measured, doc_ids_of, rewrites_files, staged, staging
from dataledger.staging.parts import ROWS, Job, Part, of_shards
from dataledger.staging.score_tables import Columns, SharedScores, as_maps
from dataledger.staging.write import Written, merged, write
from dataledger.steps.chain import Chain, with_counts
from dataledger.store import band_index, revisions
from dataledger.store.band_index import BandIndex
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, conformed

with lazy.imports():
    from dataledger.audit import holdout


def restaged_rows(job: Job, rows: pa.Table, scores: Columns, found: Counter[str]) -> Measured:
    """A shard's rows with their `tokens`, after the job's chain if it has one. Splits stay."""
    if not job.chain:
        return Measured(conformed(rows.append_column("scores", as_maps(scores, len(rows))), ROWS))
    documents = as_documents(rows, scores, found)
    done = stepped(job, documents, rows["tokens"].to_numpy())
    given = {"doc_id": doc_ids_of(documents), "split": rows["split"]}
    given |= dict.fromkeys(("row", "draw"), pa.nulls(len(rows)))
    return staged(job, documents, given, done)


def _stage(job: Job, part: Part, shared: SharedScores) -> tuple[Part, Counter[str]]:
    assert part.shard
    counter = counting.ShardCounter(job.shard_files, job.scratch, job.tokenizer)
    scores, found = shared.columns(part.shard), Counter[str]()
    with staging(job, part) as stage:
        for first, rows in counter.read(part.shard, DOCUMENTS.names):
            own = {name: values[first : first + len(rows)] for name, values in scores.items()}
            stage(restaged_rows(job, rows, own, found))
    return replace(part, shard=None, cuts_files=rewrites_files(job, part)), found


def _decided(store: Store, parent: Ref, executor: Executor, job: Job, parts: list[Part]) -> Decided:
    """Rewritten texts may now be duplicates, or leak a shared held-out set."""
    if not job.chain:
        ages = generations(revisions.lineage(store, parent.revision))
        return cut_spans(executor, Search(job, SPAN_WINDOW, ages), Decided(parts))
    if not job.chain.rewrites:
        return Decided(parts)
    if job.recipe.holdout:
        parts = holdout.without_leaks(store, parent, executor, job, parts)
    return decide(executor, job, parts)


def rederive(store: Store, parent: Ref, name: str, chain: Chain, execution: Execution) -> Ref:
    """Run a chain of steps; with an empty one, cut the repeated passages."""
    before, every = revisions.manifest(store, parent.revision), revisions.shards(store, parent)
    spared, pin = before.held_out_shards if before.holdout else [], before.tokenizer
    if not (shards := [shard for shard in every if shard not in spared]):
        raise LedgerError(f"{parent} has no train document.")
    derivation = Derivation(steps=chain.identity) if chain else Derivation(spans=SPAN_WINDOW)
    keeps_texts = bool(chain) and not chain.has("rewrite")
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        folder = counter.scratch
        job = Job(
            Recipe.of(before.recipe),
            pin,
            counter.shard_files,
            folder,
            share_chain(chain, folder),
            ledger_blocklist(store, folder),
            tuple(each.label for each in before.inputs if each.own_split in HELD_OUT),
        )
        scores = SharedScores.of(store, parent.revision, folder)
        done = executor.map(
            "read shards", [partial(_stage, job, part, scores) for part in of_shards(shards)]
        )
        decided = _decided(store, parent, executor, job, [part for part, _ in done])
        parts, cleaned_splits = decided.parts, None
        if chain.has("rewrite") and not before.holdout:
            parts, cleaned_splits = settled(executor, job, parts, (), ())
        records = records_of(job, parts) + inherited_records(job.shard_files, spared)
        child = child_lineage(executor, folder, before, derivation, records)
        if child.content_digest == before.content_digest and not chain:
            return renamed(store, parent, name)
        if chain.has("rewrite"):
            clusters = msgspec.structs.replace(child.deduplication, clusters=decided.clusters)
            child = msgspec.structs.replace(
                child, deduplication=clusters, cleaned_splits=cleaned_splits
            )
        written = write(executor, job, parts)
        tally = counting.tally_of(executor, store, counter, parent, spared)
        written = merged([Written(spared, tally), written])
        steps = with_counts(chain.records, sum((found for _, found in done), Counter[str]()))
        index = band_index.carried(before, written.shards) if keeps_texts else BandIndex()
        draft = Draft(msgspec.structs.replace(child, steps=steps), written, pin, folder, index)
        if not draft.manifest.documents:
            raise LedgerError(f"No document of {parent} would be left, so no revision was made.")
        made = draft.add_as(store, name)
    if keeps_texts:
        inherit(store, parent, made, execution)
    return made
