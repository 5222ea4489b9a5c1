"""`derive --spans`: stage a revision's documents again, and cut them as an ingest would."""

from dataclasses import replace

from dataledger.datasets import counting
from dataledger.datasets.commit import commit_revision, manifest_of
from dataledger.datasets.dedup.keys import key_tables
from dataledger.datasets.dedup.signing import keys_of
from dataledger.datasets.derive import child_lineage, renamed
from dataledger.datasets.parts import ROWS, Job, Part, inherited_records, keys_schema, of_shards
from dataledger.datasets.spans.cutting import cut_spans
from dataledger.datasets.spans.repeats import Search, generations
from dataledger.datasets.write import Written, merged, write
from dataledger.execution import Execution
from dataledger.model.constants import SPAN_WINDOW
from dataledger.model.manifest import Derivation, Ref
from dataledger.recipe import Recipe
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import conformed


def _stage(task: tuple[Job, Part]) -> Part:
    job, part = task
    assert part.shard
    tokenizer = counting.loaded(job.scratch, job.tokenizer)
    with (
        job.scratch.writer(part.rows_file, ROWS) as rows,
        job.scratch.writer(part.keys_file, keys_schema(job.recipe)) as keys,
    ):
        for _, table in job.shard_files.read(part.shard):
            staged = conformed(counting.with_tokens(table, tokenizer), ROWS)
            rows.write_table(staged)
            keys.write_table(keys_of(job.recipe, staged))
    return replace(part, shard=None)


def derive_spans(store: Store, parent: Ref, name: str, execution: Execution) -> Ref:
    lineage, shards = revisions.lineage(store, parent.revision), revisions.shards(store, parent)
    before, pin = lineage[-1], lineage[-1].tokenizer
    spared = before.held_out_shards if before.holdout else []
    shards = [shard for shard in shards if shard not in spared]
    with counting.counting_pass(store, shards, pin, execution, __name__) as (
        executor,
        counter,
        spill,
    ):
        job = Job(Recipe.of(before.recipe), pin, counter.shard_files, counter.scratch)
        parts = executor.map("read shards", _stage, [(job, part) for part in of_shards(shards)])
        with key_tables(spill, execution) as keys:
            parts = cut_spans(executor, Search(job, SPAN_WINDOW, generations(lineage)), parts, keys)
            keys.load("records", inherited_records(job.shard_files, spared))
            child = child_lineage(before, Derivation(spans=SPAN_WINDOW), keys)
            if child.content_digest == before.content_digest:
                return renamed(store, parent, name)
            written = write(executor, job, parts, keys)
        tally = counting.tally_of(executor, store, counter, parent, spared)
        written = merged([Written(spared, tally), written])
        commit_revision(store, name, manifest_of(child, written, pin), written)
    return Ref(child.revision, name)
