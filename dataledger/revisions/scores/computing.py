"""`score --step`: run score steps over a revision's shards, and change none of them."""

import math
from collections import Counter
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from dataledger.engine.shuffle import joined
from dataledger.errors import UsageError
from dataledger.execution import Execution
from dataledger.model.events import ScoresEvent
from dataledger.model.manifest import Ref, Shard
from dataledger.settings.recipe import Recipe
from dataledger.staging import counting
from dataledger.staging.chains import as_documents, share_chain, stepped
from dataledger.staging.parts import Job
from dataledger.staging.score_tables import SCORES, SharedScores, as_maps, score_rows, scores_event
from dataledger.steps.chain import Chain
from dataledger.storage import files
from dataledger.store import revisions
from dataledger.store.revisions import score_events
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS

_TASK_BYTES = 8 << 20


def _score(job: Job, shard: Shard, groups: slice, shared: SharedScores, names: list[str]) -> str:
    earlier, tables = shared.columns(shard), [SCORES.empty_table()]
    for first, rows in job.shard_files.read(shard, DOCUMENTS.names, groups=groups):
        own = {name: values[first : first + len(rows)] for name, values in earlier.items()}
        documents = as_documents(rows, own, Counter())
        stepped(job, documents, np.zeros(len(rows), np.int64))
        made = as_maps({name: documents.scores[name] for name in names}, len(rows))
        tables.append(score_rows(rows.append_column("scores", made)))
    job.scratch.write_table(
        name := f"{shard.sha256}-{groups.start}.scores", pa.concat_tables(tables)
    )
    return name


def _job_key(store: Store, ref: Ref, chain: Chain) -> str:
    """It covers the other scores, which a step may read."""
    own = {record.name for record in chain.records}
    sources = " ".join(record.source or "" for record in chain.records)
    others = [
        e.files
        for name, e in score_events(store, ref.revision).items()
        if name not in own and name in sources
    ]
    return files.sha256(files.canonical([chain.key, others]))


def score_by_steps(store: Store, ref: Ref, chain: Chain, execution: Execution) -> ScoresEvent:
    """The event to commit. If it is the one that stands, no step runs."""
    if others := [record for record in chain.records if record.kind != "score"]:
        raise UsageError(
            f"{others[0].name} is a {others[0].kind} step, and `score` changes no document. Use"
            " `dataledger derive --step`."
        )
    names, key = [record.name for record in chain.records], _job_key(store, ref, chain)
    standing = [score_events(store, ref.revision).get(name) for name in names]
    if standing[0] and all(e and (e.job, e.revision) == (key, ref.revision) for e in standing):
        return standing[0]
    manifest, shards = revisions.manifest(store, ref.revision), revisions.shards(store, ref)
    pin = manifest.tokenizer
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        folder = counter.scratch
        job = Job(
            Recipe.of(manifest.recipe), pin, counter.shard_files, folder, share_chain(chain, folder)
        )
        shared, tasks = SharedScores.of(store, ref.revision, folder), []
        for shard in shards:
            pieces = math.ceil(shard.text_bytes / _TASK_BYTES)
            tasks += [
                partial(_score, job, shard, slice(i, None, pieces), shared, names)
                for i in range(pieces)
            ]
        tables = map(folder.table, executor.map("score", tasks))
        event = scores_event(store, ref.revision, joined(filter(len, tables), 4 * _TASK_BYTES))
    return msgspec.structs.replace(event, names=names, steps=list(chain.records), job=key)
