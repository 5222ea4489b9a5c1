"""What revisions have in common."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from dataledger.dedup import across
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.manifest import Pin, Ref, RefLike, Shard
from dataledger.model.results import Overlap
from dataledger.settings.datasets import PathLike
from dataledger.staging import counting
from dataledger.staging.parts import Job
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.text.kernel import Indexes


@contextmanager
def comparing(
    store: Store, refs: Sequence[Ref], pin: Pin, execution: Execution
) -> Iterator[tuple[Executor, Job]]:
    shards = [shard for ref in refs for shard in revisions.shards(store, ref)]
    if not shards:
        raise LedgerError(f"{refs[0]} holds no document.")
    recipe = across.common_recipe(revisions.manifest(store, ref.revision) for ref in refs)
    with counting.counting_pass(store, shards, pin, execution, across.__name__) as (
        executor,
        counter,
    ):
        yield executor, Job(recipe, pin, counter.shard_files, counter.scratch)


def tokens_at(job: Job, shard: Shard, rows: Indexes) -> int:
    counter = counting.ShardCounter(job.shard_files, job.scratch, job.tokenizer)
    counts = (
        [table["tokens"].to_numpy() for _, table in counter.read(shard, [])]
        if len(rows)
        else [rows]
    )
    return int(np.concatenate(counts)[rows].sum())


def overlap(
    store: Store, given: Sequence[RefLike], tokenizer: PathLike | None, execution: Execution
) -> Overlap:
    if len(refs := [revisions.resolve(store, ref) for ref in given]) < 2:
        raise UsageError("Name at least two datasets.")
    pin = tokenizers.chosen(store, refs[0].revision, tokenizer)
    counts = [
        counting.stages_under(store, ref, pin, execution)[ref.split or "deduplicated"]
        for ref in refs
    ]
    tokens, documents = (
        np.diag([each["tokens"] or 0 for each in counts]),
        np.diag([each["documents"] for each in counts]),
    )
    with comparing(store, refs, pin, execution) as (executor, job):
        for row, column in itertools.permutations(range(len(refs)), 2):
            own, others = (revisions.shards(store, refs[place]) for place in (row, column))
            if own and others:
                found = across.duplicates_among(executor, job, own, others)
                tasks = [
                    partial(tokens_at, job, s, t["row"].to_numpy())
                    for s, t in zip(own, found, strict=True)
                ]
                tokens[row, column] = sum(executor.map("count tokens", tasks))
                documents[row, column] = sum(map(len, found))
    return Overlap(
        datasets=list(map(str, refs)),
        tokens=tokens.tolist(),
        documents=documents.tolist(),
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        threshold=job.recipe.threshold,
    )
