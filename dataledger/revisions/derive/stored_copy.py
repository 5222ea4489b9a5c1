"""The stored copy of a registered revision, cleaned as by an ingest.

It has the unique documents, redacted, with clean splits, and without the pages that opt out.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from dataledger.dedup.decide import decide
from dataledger.execution import Execution
from dataledger.model.constants import HELD_OUT
from dataledger.model.events import RevisionEvent
from dataledger.model.manifest import Derivation, Ref
from dataledger.revisions.draft import Draft, child_lineage
from dataledger.revisions.ingest import site_opt_outs
from dataledger.settings.recipe import RULES, Recipe
from dataledger.splits.settling import settled
from dataledger.staging import counting, opt_outs
from dataledger.staging.chains import as_documents, redact
from dataledger.staging.identity import records_of
from dataledger.staging.measure import doc_ids_of, staged, staging
from dataledger.staging.parts import Job, Part, of_shards
from dataledger.staging.score_tables import SharedScores
from dataledger.staging.write import write
from dataledger.steps.builtin import pii
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS


def _stage(job: Job, part: Part, shared: SharedScores) -> tuple[Part, Counter[str]]:
    assert part.shard
    scores, found = shared.columns(part.shard), Counter[str]()
    with staging(job, part) as stage:
        for first, rows in job.shard_files.read(part.shard, DOCUMENTS.names):
            own = {name: values[first : first + len(rows)] for name, values in scores.items()}
            signals = opt_outs.stored_signals(rows, job.recipe)
            redact(job.recipe, documents := as_documents(rows, own, found))
            tokens = counting.loaded(job.scratch, job.tokenizer).count(documents.texts)
            opt_outs.honour_pages(job.recipe, documents, signals, [False] * len(rows), tokens)
            given = dict.fromkeys(("row", "draw"), pa.nulls(len(rows))) | {
                "doc_id": doc_ids_of(documents),
                "split": rows["split"],
                "tokens": tokens,
                "page_signal": signals,
            }
            stage(staged(job, documents, given, None))
    return replace(part, shard=None), found


def stored_copy(store: Store, parent: Ref, name: str, execution: Execution) -> Ref:
    before, shards = revisions.manifest(store, parent.revision), revisions.shards(store, parent)
    job_key = sha256(canonical([parent.revision, "stored", RULES]))
    for event in store.journal.events(RevisionEvent, job=job_key):
        if revisions.holds(store, event.revision):
            return revisions.give_name(store, name, event.revision)
    recipe = replace(
        Recipe.of(before.recipe), in_place=False, pii="redact", clean_splits=True, opt_outs="remove"
    )
    held_out = tuple(each.label for each in before.inputs if each.own_split in HELD_OUT)
    with counting.counting_pass(store, shards, before.tokenizer, execution, __name__) as (
        executor,
        counter,
    ):
        job = Job(recipe, counter.pin, counter.shard_files, counter.scratch, None, None, held_out)
        scores = SharedScores.of(store, parent.revision, job.scratch)
        tasks = [partial(_stage, job, part, scores) for part in of_shards(shards)]
        done = executor.map("read shards", tasks)
        found = sum((own for _, own in done), Counter[str]())
        rules = site_opt_outs.earlier_rules(store, parent.revision)
        honoured = site_opt_outs.honoured(executor, job, [part for part, _ in done], rules, 0)
        decided = decide(executor, job, honoured.parts)
        parts, cleaned_splits = settled(executor, job, decided.parts, (), ())
        records = records_of(job, parts)
        child = child_lineage(executor, job.scratch, before, Derivation(stored=True), records)
        written = write(executor, job, parts)
        child = msgspec.structs.replace(
            child,
            recipe=recipe.described(),
            cleaned_splits=cleaned_splits,
            pii=pii.counts_in(found),
            opt_outs=opt_outs.once_removed(before.opt_outs, written.tally),
        )
        return Draft(child, written, job.tokenizer, job.scratch, job=job_key).add_as(store, name)
