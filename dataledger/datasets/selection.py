"""Choose a child's documents: by a SQL condition, and by a budget of train tokens."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.datasets import counting
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.derive import Drop, Selection, ShardRows, all_rows, write_child
from dataledger.datasets.score_tables import by_shard, dense
from dataledger.engine.start import started
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Pin, Ref, Shard
from dataledger.query import Session
from dataledger.store import revisions, sql_files, tokenizers
from dataledger.store.revisions import score_events
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Floats, Hashes, Indexes

log = logging.getLogger(__name__)


_PROVENANCE = ("collected_at", "permission", "uri")


@dataclass(frozen=True)
class SelectionSpec:
    """`tokens` is a budget for train, counted with `tokenizer`.

    It is filled from the highest of the score `top`, or its lowest after a minus sign; else in the
    `seed`'s order.
    """

    where: str | None = None
    tokens: int | None = None
    tokenizer: str | None = None
    seed: int = 0
    top: str | None = None
    holdout: Ref | None = None
    minus: Sequence[Ref] = ()

    def __bool__(self) -> bool:
        return bool(self.where or self.tokens or self.holdout or self.minus)


def weigh(task: tuple[ShardCounter, Shard, int]) -> tuple[Hashes, Indexes]:
    """Each document's place in the one order that a seed's subsets share, and its tokens."""
    counter, shard, seed = task
    keys, tokens = [], []
    for _, rows in counter.read(shard, ["doc_id"]):
        keys += [
            xxh3_64_intdigest(doc_id.encode(), seed) if seed else int(doc_id[:16], 16)
            for doc_id in rows["doc_id"].to_pylist()
        ]
        tokens.append(rows["tokens"].to_numpy())
    return np.array(keys, np.uint64), np.concatenate(tokens)


def weighed(
    store: Store, shards: Sequence[Shard], pin: Pin, seed: int, execution: Execution
) -> list[tuple[Hashes, Indexes]]:
    module = counting.unless_counted(__name__, shards, pin)
    with counting.counting_pass(store, shards, pin, execution, module) as (executor, counter, _):
        return executor.map("count tokens", weigh, [(counter, shard, seed) for shard in shards])


def mentions(condition: str | None, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition or "", re.IGNORECASE))


def failing(
    store: Store, sql: Session, ref: Ref, where: str, pin: Pin, execution: Execution
) -> ShardRows:
    """The rows that do not meet a condition. What it names beside `documents` is joined on."""
    statements, joins = sql_files.statements("derive"), []
    if names := [name for name in score_events(store, ref.revision) if mentions(where, name)]:
        columns = (
            f"max(value) FILTER (name = {sql_files.literal(n)}) AS {sql_files.quoted(n)}"
            for n in names
        )
        joins.append(statements["with_scores"].replace("{columns}", ", ".join(columns)))
    if any(mentions(where, name) for name in _PROVENANCE):
        joins.append(statements["with_provenance"])
    if mentions(where, "tokens"):
        shards = revisions.shards(store, ref)
        counts = [tokens for _, tokens in weighed(store, shards, pin, 0, execution)]
        sql.db.register(
            "counted", pa.table({"shard": [s.sha256 for s in shards], "counts": counts})
        )
        joins.append(statements["with_tokens"])
    head, _, tail = statements["failing"].partition("{condition}")
    query = head + where + tail.replace("{joins}", "\n".join(joins))
    if len(sql.db.extract_statements(query)) > 1:
        raise UsageError("--where takes one condition, and no further statement.")
    found = sql.db.sql(query, params={"revision": ref.revision}).to_arrow_table()
    if unknown := sum(found["unknown"].to_pylist()):
        log.warning("The condition is NULL for %d documents, which are left out too.", unknown)
    pairs = zip(found["filename"].to_pylist(), found["rows"], strict=True)
    return {PurePosixPath(file).stem: np.sort(rows.values.to_numpy()) for file, rows in pairs}


def _ranks(store: Store, sql: Session, ref: Ref, top: str, shards: Sequence[Shard]) -> Floats:
    """Lower is better, and a document with no score is last."""
    known = score_events(store, ref.revision)
    name, sign = (top[1:], 1) if top.startswith("-") and top not in known else (top, -1)
    if name not in known:
        raise LedgerError(f"{ref} has no score {name!r}. It has: {', '.join(known) or 'none'}.")
    stored = dict(by_shard(sql, ref.revision, [name]))
    values = np.concatenate([dense(stored.get(s.sha256), [name], s.rows)[name] for s in shards])
    if unscored := np.isnan(values).sum():
        log.warning("%d train documents have no %s, and come last.", unscored, name)
    return sign * values


def _past_budget(
    store: Store,
    sql: Session,
    ref: Ref,
    pin: Pin,
    spec: SelectionSpec,
    gone: ShardRows,
    execution: Execution,
) -> ShardRows:
    """The train rows from the first, in the order asked for, that would pass the budget."""
    if not (shards := revisions.shards(store, ref.of("train"))):
        raise LedgerError(f"{ref} has no train document.")
    found, most = weighed(store, shards, pin, spec.seed, execution), spec.tokens or 0
    for shard, (_, counts) in zip(shards, found, strict=True):
        counts[gone.get(shard.sha256, [])] = 0
    keys, tokens = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort([keys, *([_ranks(store, sql, ref, spec.top, shards)] if spec.top else [])])
    totals = np.cumsum(tokens[order])
    if totals[-1] < most:
        raise LedgerError(f"There are only {totals[-1]:,} train tokens to take {most:,} from.")
    if (taken := int(totals.searchsorted(most, "right"))) == len(keys):
        return {}
    while taken and keys[order[taken - 1]] == keys[order[taken]]:  # Copies of a text go together.
        taken -= 1
    if not taken or not totals[taken - 1]:
        raise LedgerError(f"The first document alone has more than {most:,} tokens. Ask for more.")
    past, starts = np.sort(order[taken:]), offsets_of([shard.rows for shard in shards])
    pieces = np.split(past, past.searchsorted(starts[1:-1]))
    return {s.sha256: rows - start for s, rows, start in zip(shards, pieces, starts, strict=False)}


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
    drops = []
    if spec.minus:
        from dataledger.datasets.overlap import overlapping

        free = [s for s in shards if s.split == "train" or not (holdout or before.holdout)]
        drops += [overlapping(store, parent, free, other, execution) for other in spec.minus]
        derivation["minus"] = [
            f"{ref.revision}:{ref.split or ''}".rstrip(":") for ref in spec.minus
        ]
    drops += _for_holdout(store, parent, holdout, execution) if holdout else []
    if holdout:
        derivation["holdout"] = holdout.revision
    if mentions(spec.where, "tokens") and pin.revision != before.tokenizer.revision:
        derivation["tokenizer_revision"] = pin.revision
    rows = failing(store, sql, parent, spec.where, pin, execution) if spec.where else {}
    if holdout or before.holdout:
        rows = {s.sha256: rows[s.sha256] for s in shards if s.split == "train" and s.sha256 in rows}
    detail = "left out by " + " and ".join(
        ["--where"] * bool(spec.where) + ["--top" if spec.top else "--tokens"] * bool(spec.tokens)
    )
    drops.append(Drop(rows, "derived", detail))
    if spec.tokens:
        derivation |= {"tokens": spec.tokens, "tokenizer_revision": pin.revision}
        derivation |= {"seed": spec.seed} if spec.seed else {}
        derivation |= {"top": spec.top} if spec.top else {}
        gone = all_rows(drops)
        past = _past_budget(store, sql, parent, pin, spec, gone, execution)
        drops.append(Drop(past, "derived", detail))
    return write_child(store, parent, name, Selection(drops, derivation, holdout), execution)
