"""Choose a child's documents: by a SQL condition, and by a budget of train tokens."""

import logging
from pathlib import PurePosixPath

import numpy as np

from dataledger.datasets import counting
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.derive import Selection, write_child
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Pin, Ref, Shard
from dataledger.query import Session
from dataledger.store import revisions, sql_files, tokenizers
from dataledger.store.root import Store
from dataledger.text.kernel import Hashes, Indexes

log = logging.getLogger(__name__)


def _failing(sql: Session, ref: Ref, where: str) -> dict[str, Indexes]:
    query = sql_files.statements("derive")["failing"].replace("{condition}", where)
    if len(sql.db.extract_statements(query)) > 1:
        raise UsageError("--where takes one condition, and no further statement.")
    found = sql.db.sql(query, params={"revision": ref.revision}).to_arrow_table()
    if unknown := sum(found["unknown"].to_pylist()):
        log.warning("The condition is NULL for %d documents, which are left out too.", unknown)
    pairs = zip(found["filename"].to_pylist(), found["rows"], strict=True)
    return {PurePosixPath(file).stem: np.sort(rows.values.to_numpy()) for file, rows in pairs}


def _weigh(task: tuple[ShardCounter, Shard]) -> tuple[Hashes, Indexes]:
    """Each document's place in the one order that all subsets share, and its tokens."""
    counter, shard = task
    keys, tokens = [], []
    for _, rows in counter.shard_files.read(shard, ["doc_id", "text"]):
        keys += [int(doc_id[:16], 16) for doc_id in rows["doc_id"].to_pylist()]
        tokens.append(counter.tokenizer.count(rows["text"].to_pylist()))
    return np.array(keys, np.uint64), np.concatenate(tokens)


def _past_budget(
    store: Store, ref: Ref, pin: Pin, most: int, gone: dict[str, Indexes], execution: Execution
) -> dict[str, Indexes]:
    """The train rows from the first, in the order of doc_id, that would pass the budget."""
    if not (shards := revisions.shards(store, ref.of("train"))):
        raise LedgerError(f"{ref} has no train document.")
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter, _):
        weighed = executor.map("count tokens", _weigh, [(counter, shard) for shard in shards])
    for shard, (_, counts) in zip(shards, weighed, strict=True):
        counts[gone.get(shard.sha256, [])] = 0
    keys, tokens = map(np.concatenate, zip(*weighed, strict=True))
    order = np.argsort(keys)
    totals = np.cumsum(tokens[order])
    if totals[-1] < most:
        raise LedgerError(f"There are only {totals[-1]:,} train tokens to take {most:,} from.")
    if (taken := totals.searchsorted(most, "right")) == len(keys):
        return {}
    if not tokens[keys < keys[order[taken]]].any():
        raise LedgerError(f"The first document alone has more than {most:,} tokens. Ask for more.")
    return {
        s.sha256: np.flatnonzero(own >= keys[order[taken]])
        for s, (own, _) in zip(shards, weighed, strict=True)
    }


def derive(
    store: Store,
    sql: Session,
    parent: Ref,
    name: str,
    where: str | None,
    tokens: int | None,
    execution: Execution,
) -> Ref:
    revisions.shards(store, parent)
    pin = tokenizers.chosen(store, parent.revision, None)
    rows = _failing(sql, parent, where) if where else {}
    derivation: Derivation = {"where": where and where.strip()}
    if tokens:
        derivation |= {"tokens": tokens, "tokenizer_revision": pin.revision}
        for key, more in _past_budget(store, parent, pin, tokens, rows, execution).items():
            rows[key] = np.union1d(rows.get(key, more), more)
    detail = " and ".join(["--where"] * bool(where) + ["--tokens"] * bool(tokens))
    return write_child(
        store,
        parent,
        name,
        Selection(rows, "derived", f"left out by {detail}", derivation),
        execution,
    )
