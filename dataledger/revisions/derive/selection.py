"""Choose a child's documents: by a SQL condition, and by a budget of train tokens."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from dataledger import lazy
from dataledger.dedup import across, overlap
from dataledger.engine.start import started
from dataledger.errors import LedgerError, UsageError, option
from dataledger.execution import Execution
from dataledger.model.constants import CONTAMINATED
from dataledger.model.manifest import Derivation, Pin, Ref, Shard, several
from dataledger.query import session
from dataledger.revisions.derive.budget import Order, past_budget, weigh
from dataledger.revisions.derive.subset import (
    Drop,
    Selection,
    ShardRows,
    StoredRows,
    all_rows,
    write_child,
)
from dataledger.settings.datasets import DeriveSettings
from dataledger.staging import counting
from dataledger.staging.score_tables import SharedScores
from dataledger.storage.folder import Folder
from dataledger.store import revisions, sql_files, tokenizers
from dataledger.store.revisions import score_events
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Hashes, Indexes

with lazy.imports():
    from dataledger.audit import holdout, search


log = logging.getLogger(__name__)


_PROVENANCE = ("collected_at", "permission", "uri")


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


def failing(store: Store, ref: Ref, where: str, pin: Pin, execution: Execution) -> ShardRows:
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
    with session(store) as sql:
        if mentions(where, "tokens"):
            shards = revisions.shards(store, ref)
            counts = [tokens for _, tokens in weighed(store, shards, pin, 0, execution)]
            counted = pa.table({"shard": [each.sha256 for each in shards], "counts": counts})
            sql.db.register("counted", counted)
            joins.append(statements["with_tokens"])
        head, _, tail = statements["failing"].partition("{condition}")
        query = head + where + tail.replace("{joins}", "\n".join(joins))
        if len(sql.db.extract_statements(query)) > 1:
            raise UsageError(f"{option('--where')} takes one condition, and no further statement.")
        found = sql.db.sql(query, params={"revision": ref.revision}).to_arrow_table()
    if unknown := sum(found["unknown"].to_pylist()):
        log.warning("The condition is NULL for %d documents, which are left out too.", unknown)
    pairs = zip(found["filename"].to_pylist(), found["rows"], strict=True)
    return {PurePosixPath(file).stem: np.sort(rows.values.to_numpy()) for file, rows in pairs}


def _order(store: Store, ref: Ref, spec: DeriveSettings, folder: Folder) -> Order:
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
    spec: DeriveSettings,
    gone: ShardRows,
    folder: Folder,
    execution: Execution,
) -> dict[str, StoredRows]:
    if not (shards := revisions.shards(store, ref.of("train"))):
        raise LedgerError(f"{ref} has no train document.")
    order, module = _order(store, ref, spec, folder), counting.unless_counted(__name__, shards, pin)
    with counting.counting_pass(store, shards, pin, execution, module) as (executor, counter):
        return past_budget(executor, counter, folder, shards, order, spec.tokens or 0, gone)


def _for_holdout(store: Store, parent: Ref, held_out: Ref, execution: Execution) -> list[Drop]:
    """The parent's own held-out documents go: they were never meant to be trained on."""
    before, other = (revisions.manifest(store, ref.revision) for ref in (parent, held_out))
    shared = {shard.sha256 for shard in other.held_out_shards}
    own = {s.sha256: np.arange(s.rows) for s in before.held_out_shards if s.sha256 not in shared}
    train = revisions.shards(store, parent.of("train"))
    corpus = search.corpus_of(shard_files := ShardFiles.of(store, before.shards[0].location), train)
    with scratch(store, shard_files) as folder, started(execution, corpus.text_bytes) as executor:
        leaking = holdout.leaking_rows(store, held_out, executor, folder, corpus)
    return [
        Drop(own, "derived", "its split gave way to --holdout"),
        Drop(leaking, CONTAMINATED, holdout.DETAIL),
    ]


def _overlapping(
    store: Store, parent: Ref, shards: Sequence[Shard], other: Ref, execution: Execution
) -> Drop:
    """The rows of some of the parent's shards that are in the other, or nearly."""
    if not (others := revisions.shards(store, other)):
        raise LedgerError(f"{other} holds no document.")
    pin = revisions.manifest(store, parent.revision).tokenizer
    with overlap.comparing(store, [parent, other], pin, execution) as (executor, job):
        found = across.duplicates_among(executor, job, shards, others)
    proofs = {shard.sha256: table for shard, table in zip(shards, found, strict=True)}
    rows = {key: table["row"].to_numpy() for key, table in proofs.items()}
    return Drop(rows, "overlap", other.revision, proofs)


def select(store: Store, parent: Ref, name: str, spec: DeriveSettings, execution: Execution) -> Ref:
    """The child that --minus, --holdout, --where and --tokens choose, in that order."""
    shards, before = revisions.shards(store, parent), revisions.manifest(store, parent.revision)
    pin = tokenizers.chosen(store, parent.revision, spec.tokenizer)
    counting.ensure_count(store, parent, pin, execution)
    derivation: Derivation = {"where": spec.where and spec.where.strip()}
    holdout = revisions.holdout(store, spec.holdout) if spec.holdout else None
    holdout = holdout if holdout and holdout.revision != before.holdout else None
    drops = []
    if others := [revisions.resolve(store, each) for each in several(spec.minus)]:
        free = [s for s in shards if s.split == "train" or not (holdout or before.holdout)]
        drops += [_overlapping(store, parent, free, other, execution) for other in others]
        derivation["minus"] = [f"{ref.revision}:{ref.split or ''}".rstrip(":") for ref in others]
    drops += _for_holdout(store, parent, holdout, execution) if holdout else []
    if holdout:
        derivation["holdout"] = holdout.revision
    if mentions(spec.where, "tokens") and pin.revision != before.tokenizer.revision:
        derivation["tokenizer_revision"] = pin.revision
    rows = failing(store, parent, spec.where, pin, execution) if spec.where else {}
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
