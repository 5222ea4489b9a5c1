"""Token counts. A tally sums each shard's tokens by slice, so shared shards are counted once."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.execution import Execution
from dataledger.pipeline.executor import Executor, started
from dataledger.recipe import SPLITS
from dataledger.store import revisions
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import REMOVED, Ref, Shard
from dataledger.store.scratch import scratch
from dataledger.store.shards import Shelf
from dataledger.store.tables import get_table, put_table
from dataledger.store.tokenizers import Pin
from dataledger.text.paragraphs import without
from dataledger.text.tokens import BYTES_REVISION, Tokenizer

log = logging.getLogger(__name__)
PARAGRAPHS = "paragraph_duplicate"
"""The reason on a row that is no record: a kept document's text before its paragraphs were cut."""
DUPLICATES = ("exact_duplicate", "near_duplicate", PARAGRAPHS)
_SLICE = ["fate", "rule", "source", "language", "license", "domain"]
_SUMS = ["documents", "tokens", "bytes"]
TALLY = pa.schema(
    [*((name, pa.string()) for name in ["shard", *_SLICE]), *((name, pa.int64()) for name in _SUMS)]
)
MOST_DOMAINS = 2000
_TOKENIZER = "tokenizer.json"


def share_tokenizer(store: Store, pin: Pin, area: Area) -> None:
    """Put the tokenizer where workers, which may not see the ledger, will look for it."""
    if pin.revision != BYTES_REVISION and version("tokenizers").startswith("0."):
        log.warning("tokenizers 1.0 counts some thirty times faster than the installed version.")
    area.write(_TOKENIZER, store.get(pin.file))


_loaded: dict[str, Tokenizer] = {}


def loaded(area: Area, pin: Pin) -> Tokenizer:
    """The job's tokenizer, compiled once a process."""
    if pin.revision not in _loaded:
        _loaded.clear()
        _loaded[pin.revision] = Tokenizer(area.read(_TOKENIZER))
    return _loaded[pin.revision]


def _summed(table: pa.Table) -> pa.Table:
    strict = pc.ScalarAggregateOptions(skip_nulls=False)
    sums = table.group_by(_SLICE, use_threads=False).aggregate([(n, "sum", strict) for n in _SUMS])
    return sums.rename_columns([name.removesuffix("_sum") for name in sums.schema.names])


def _pooled(sums: pa.Table) -> pa.Table:
    """With the smaller domains as one, so that a tally does not grow with a crawl's documents."""
    sizes = sums.filter(sums["domain"].is_valid()).group_by("domain").aggregate([("bytes", "sum")])
    if len(sizes) <= MOST_DOMAINS:
        return sums
    small = sizes.sort_by([("bytes_sum", "descending"), ("domain", "ascending")])[MOST_DOMAINS:]
    named = pc.if_else(pc.is_in(sums["domain"], small["domain"]), "(other)", sums["domain"])
    return _summed(sums.drop_columns("domain").append_column("domain", named))


def _after_cuts(rows: pa.Table) -> dict[int, str]:
    """For each PARAGRAPHS row, the text that was kept of it: the row stands for the difference."""
    if "reason" not in rows.schema.names:
        return {}
    found = pc.indices_nonzero(pc.equal(rows["reason"], PARAGRAPHS)).to_pylist()
    return {
        i: without(rows["text"][i].as_py(), json.loads(rows["detail"][i].as_py())) for i in found
    }


class Tally:
    """Sums one shard's rows, which have a `tokens` column, by slice."""

    def __init__(self, split: str) -> None:
        self._split = split
        self._pieces: list[pa.Table] = []

    def add(self, rows: pa.Table) -> None:
        fate, rule = pa.repeat(self._split, len(rows)), pa.nulls(len(rows), pa.string())
        if self._split == REMOVED:
            fate = rows["reason"]
            rule = pc.if_else(pc.equal(fate, "quality"), rows["detail"], rule)
        records = pc.not_equal(fate, PARAGRAPHS).cast(pa.int64())
        sizes = pc.binary_length(rows["text"]).cast(pa.int64())
        if cut := _after_cuts(rows):
            sizes = pc.subtract(sizes, [len(cut.get(row, "").encode()) for row in range(len(rows))])
        columns = [fate, rule, *rows.select(_SLICE[2:]).columns, records, rows["tokens"], sizes]
        self._pieces.append(pa.table(columns, names=_SLICE + _SUMS))
        if len(self._pieces) > 64:
            self._pieces = [_summed(pa.concat_tables(self._pieces))]

    def of(self, shard: Shard) -> pa.Table:
        sums = _pooled(_summed(pa.concat_tables(self._pieces)))
        return sums.append_column("shard", pa.repeat(shard.sha256, len(sums))).select(TALLY.names)


def with_tokens(rows: pa.Table, tokenizer: Tokenizer) -> pa.Table:
    """The rows with a `tokens` column, null where the text is not kept."""
    counts = tokenizer.count([text or "" for text in rows["text"].to_pylist()])
    cut = _after_cuts(rows)
    counts[list(cut)] -= tokenizer.count(list(cut.values()))
    return rows.append_column("tokens", pa.array(counts, mask=rows["text"].is_null().to_numpy()))


def _count_shard(task: tuple[Shelf, Area, Pin, Shard]) -> pa.Table:
    shelf, area, pin, shard = task
    tally = Tally(shard.split)
    columns = ["text", *_SLICE[2:], *(["reason", "detail"] if shard.split == REMOVED else [])]
    for _, rows in shelf.read(shard, columns):
        tally.add(with_tokens(rows, loaded(area, pin)))
    return tally.of(shard)


def tally_of(
    executor: Executor,
    store: Store,
    place: tuple[Shelf, Area],
    pin: Pin,
    ref: Ref,
    shards: Sequence[Shard],
) -> pa.Table:
    """The tally of some of a revision's shards: from its stored count, else by counting them."""
    known = TALLY.empty_table()
    if event := revisions.counted(store, ref.revision, pin.revision):
        stored = get_table(store, event["tally"])
        wanted = pa.array([shard.sha256 for shard in shards], pa.string())
        known = stored.filter(pc.is_in(stored["shard"], wanted))
    have = set(known["shard"].to_pylist())
    tasks = [(*place, pin, shard) for shard in shards if shard.sha256 not in have]
    return pa.concat_tables([known, *executor.map("count tokens", _count_shard, tasks)])


def stages(tally: pa.Table) -> dict[str, dict[str, int | None]]:
    """Documents, tokens and bytes at each stage; None where some of its text is not kept."""

    def total(fates: Iterable[str] | None) -> dict[str, Any]:
        rows = tally if fates is None else tally.filter(pc.is_in(tally["fate"], pa.array(fates)))
        return {name: pc.sum(rows[name], skip_nulls=False, min_count=0).as_py() for name in _SUMS}

    funnel = {"raw": None, "filtered": SPLITS + DUPLICATES, "deduplicated": SPLITS}
    return {name: total(fates) for name, fates in (funnel | {s: (s,) for s in SPLITS}).items()}


def count_event(store: Store, revision: str, pin: Pin, tally: pa.Table) -> Event:
    name = put_table(store, tally)
    return {
        "kind": "count",
        "revision": revision,
        "tokenizer": asdict(pin),
        "stages": stages(tally),
        "tally": name,
        "files": [name, pin.file],
    }


def ensure_count(store: Store, ref: Ref, pin: Pin, execution: Execution) -> Event:
    """The revision's count under a tokenizer, made if there is none. A writer commits it."""
    if event := revisions.counted(store, ref.revision, pin.revision):
        return event
    shards = revisions.shards(store, Ref(ref.revision, ref.name), removed=True)
    shelf, size = Shelf.of(store, shards[0].store), sum(shard.text_bytes for shard in shards)
    with scratch(store, shelf) as work, started(execution, size, __name__) as executor:
        share_tokenizer(store, pin, work.shared)
        tally = tally_of(executor, store, (shelf, work.shared), pin, ref, shards)
        new = count_event(store, ref.revision, pin, tally)
        if store.writable:
            store.journal.commit(
                lambda: [] if revisions.counted(store, ref.revision, pin.revision) else [new]
            )
    return new
