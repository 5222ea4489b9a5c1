"""Choose a child's documents: by a SQL condition, and by a budget of train tokens."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from dataledger.engine.start import started
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.constants import CONTAMINATED
from dataledger.model.manifest import Derivation, Pin, Ref, Shard
from dataledger.query import Session
from dataledger.revisions.derive.budget import Order, past_budget, weigh
from dataledger.revisions.derive.subset import (
    Drop,
    Selection,
    ShardRows,
    StoredRows,
    all_rows,
    write_child,
)
from dataledger.staging import counting
from dataledger.staging.score_tables import SharedScores
from dataledger.storage.folder import Folder
from dataledger.store import revisions, sql_files, tokenizers
from dataledger.store.revisions import score_events
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Hashes, Indexes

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


def weighed(
    store: Store, shards: Sequence[Shard], pin: Pin, seed: int, execution: Execution
) -> list[tuple[Hashes, Indexes]]:
    module = counting.unless_counted(__name__, shards, pin)
    with counting.counting_pass(store, shards, pin, execution, module) as (executor, counter):
        return executor.map(
            "count tokens", [partial(weigh, counter, shard, seed) for shard in shards]
        )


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


def _order(store: Store, ref: Ref, spec: SelectionSpec, folder: Folder) -> Order:
    if not spec.top:
        return Order(spec.seed)
    known = score_events(store, ref.revision)
    lowest_first = spec.top.startswith("-") and spec.top not in known
    if (name := spec.top[1:] if lowest_first else spec.top) not in known:
        raise LedgerError(f"{ref} has no score {name!r}. It has: {', '.join(known) or 'none'}.")
    return Order(spec.seed, SharedScores.of(store, ref.revision, folder, [name]), lowest_first)


def _past_budget(
    store: Store,
    ref: Ref,
    pin: Pin,
    spec: SelectionSpec,
    gone: ShardRows,
    folder: Folder,
    execution: Execution,
) -> dict[str, StoredRows]:
    if not (shards := revisions.shards(store, ref.of("train"))):
        raise LedgerError(f"{ref} has no train document.")
    order, module = _order(store, ref, spec, folder), counting.unless_counted(__name__, shards, pin)
    with counting.counting_pass(store, shards, pin, execution, module) as (executor, counter):
        return past_budget(executor, counter, folder, shards, order, spec.tokens or 0, gone)


def _for_holdout(store: Store, parent: Ref, holdout: Ref, execution: Execution) -> list[Drop]:
    """The parent's own held-out documents go: they were never meant to be trained on."""
    from dataledger.audit.holdout import DETAIL, leaking_rows
    from dataledger.audit.search import corpus_of

    before, other = (revisions.manifest(store, ref.revision) for ref in (parent, holdout))
    shared = {shard.sha256 for shard in other.held_out_shards}
    own = {s.sha256: np.arange(s.rows) for s in before.held_out_shards if s.sha256 not in shared}
    train = revisions.shards(store, parent.of("train"))
    corpus = corpus_of(shard_files := ShardFiles.of(store, before.shards[0].location), train)
    with scratch(store, shard_files) as folder, started(execution, corpus.text_bytes) as executor:
        leaking = leaking_rows(store, holdout, executor, folder, corpus)
    return [
        Drop(own, "derived", "its split gave way to --holdout"),
        Drop(leaking, CONTAMINATED, DETAIL),
    ]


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
        from dataledger.dedup.overlap import overlapping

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
    with scratch(store, ShardFiles.of(store, shards[0].location)) as folder:
        if spec.tokens:
            past = _past_budget(store, parent, pin, spec, all_rows(drops), folder, execution)
            drops.append(Drop({}, "derived", detail, stored=past))
        return write_child(store, parent, name, Selection(drops, derivation, holdout), execution)
