"""Choose a child's documents: by a SQL condition, and by a budget of train tokens."""

import logging
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from xxhash import xxh3_64_intdigest

from dataledger.datasets import counting
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.derive import Drop, Selection, all_rows, write_child
from dataledger.engine.start import started
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Pin, Ref, Shard
from dataledger.query import Session
from dataledger.store import revisions, sql_files, tokenizers
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Hashes, Indexes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SelectionSpec:
    """`tokens` is a budget for train, counted with `tokenizer` and filled in the `seed`'s order."""

    where: str | None = None
    tokens: int | None = None
    tokenizer: str | None = None
    seed: int = 0
    holdout: Ref | None = None

    def __bool__(self) -> bool:
        return bool(self.where or self.tokens or self.holdout)


def _failing(sql: Session, ref: Ref, where: str) -> dict[str, Indexes]:
    query = sql_files.statements("derive")["failing"].replace("{condition}", where)
    if len(sql.db.extract_statements(query)) > 1:
        raise UsageError("--where takes one condition, and no further statement.")
    found = sql.db.sql(query, params={"revision": ref.revision}).to_arrow_table()
    if unknown := sum(found["unknown"].to_pylist()):
        log.warning("The condition is NULL for %d documents, which are left out too.", unknown)
    pairs = zip(found["filename"].to_pylist(), found["rows"], strict=True)
    return {PurePosixPath(file).stem: np.sort(rows.values.to_numpy()) for file, rows in pairs}


def _weigh(task: tuple[ShardCounter, Shard, int]) -> tuple[Hashes, Indexes]:
    """Each document's place in the one order that all subsets share, and its tokens."""
    counter, shard, seed = task
    keys, tokens = [], []
    for _, rows in counter.shard_files.read(shard, ["doc_id", "text"]):
        keys += [
            xxh3_64_intdigest(doc_id.encode(), seed) if seed else int(doc_id[:16], 16)
            for doc_id in rows["doc_id"].to_pylist()
        ]
        tokens.append(counter.tokenizer.count(rows["text"].to_pylist()))
    return np.array(keys, np.uint64), np.concatenate(tokens)


def _past_budget(
    store: Store,
    ref: Ref,
    pin: Pin,
    most: int,
    seed: int,
    gone: dict[str, Indexes],
    execution: Execution,
) -> dict[str, Indexes]:
    """The train rows from the first, in the seed's order, that would pass the budget."""
    if not (shards := revisions.shards(store, ref.of("train"))):
        raise LedgerError(f"{ref} has no train document.")
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter, _):
        weighed = executor.map("count tokens", _weigh, [(counter, shard, seed) for shard in shards])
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


def _for_holdout(store: Store, parent: Ref, holdout: Ref, execution: Execution) -> list[Drop]:
    """The parent's own held-out documents go: they were never meant to be trained on."""
    from dataledger.audit.search import shard_readers
    from dataledger.datasets.holdout import DETAIL, REASON, leaking_rows

    before, other = (revisions.manifest(store, ref.revision) for ref in (parent, holdout))
    shared = {shard.sha256 for shard in other.held_out_shards}
    own = {s.sha256: np.arange(s.rows) for s in before.held_out_shards if s.sha256 not in shared}
    train = revisions.shards(store, parent.of("train"))
    with started(execution, sum(shard.text_bytes for shard in train)) as executor:
        leaking = leaking_rows(store, holdout, executor, shard_readers(ShardFiles.of(store), train))
    return [Drop(own, "derived", "its split gave way to --holdout"), Drop(leaking, REASON, DETAIL)]


def derive(
    store: Store, sql: Session, parent: Ref, name: str, spec: SelectionSpec, execution: Execution
) -> Ref:
    shards, before = revisions.shards(store, parent), revisions.manifest(store, parent.revision)
    pin = tokenizers.chosen(store, parent.revision, spec.tokenizer)
    counting.ensure_count(store, parent, pin, execution)
    derivation: Derivation = {"where": spec.where and spec.where.strip()}
    holdout = spec.holdout if spec.holdout and spec.holdout.revision != before.holdout else None
    drops = _for_holdout(store, parent, holdout, execution) if holdout else []
    if holdout:
        derivation["holdout"] = holdout.revision
    rows = _failing(sql, parent, spec.where) if spec.where else {}
    if holdout or before.holdout:
        rows = {s.sha256: rows[s.sha256] for s in shards if s.split == "train" and s.sha256 in rows}
    detail = "left out by " + " and ".join(
        ["--where"] * bool(spec.where) + ["--tokens"] * bool(spec.tokens)
    )
    drops.append(Drop(rows, "derived", detail))
    if spec.tokens:
        derivation |= {"tokens": spec.tokens, "tokenizer_revision": pin.revision}
        derivation |= {"seed": spec.seed} if spec.seed else {}
        gone = all_rows(drops)
        past = _past_budget(store, parent, pin, spec.tokens, spec.seed, gone, execution)
        drops.append(Drop(past, "derived", detail))
    return write_child(store, parent, name, Selection(drops, derivation, holdout), execution)
