"""Token counts. A tally sums each shard's tokens by slice, so shared shards are counted once."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.start import started
from dataledger.execution import Execution
from dataledger.model.constants import (
    BY_STEP,
    CUT_PARAGRAPHS,
    CUT_SPANS,
    DUPLICATES,
    NO_RECORDS,
    OPTED_OUT,
    REMOVED,
    REWRITTEN,
    SPLITS,
)
from dataledger.model.events import CountEvent
from dataledger.model.manifest import Counts, Manifest, Pin, Ref, Shard, Stages
from dataledger.model.values import Json
from dataledger.steps import flags
from dataledger.storage.folder import Folder
from dataledger.store import revisions, tallies, tokenizers
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles, text_sizes
from dataledger.text.batch import Texts
from dataledger.text.paragraphs import without
from dataledger.text.sentences import without_spans
from dataledger.text.tokens import Tokenizer

_WITHOUT: dict[str, Callable[[str, Json], str]] = {
    CUT_PARAGRAPHS: without,
    CUT_SPANS: without_spans,
}
WITH_RULES = [BY_STEP, REWRITTEN, OPTED_OUT, *flags.REASONS]
"""The `detail` of these begins with the rule. That of a rewrite ends with the bytes left."""
_SLICE = ["fate", "rule", "source", "language", "license", "domain"]
_SUMS = ["documents", "tokens", "bytes"]
TALLY = pa.schema(
    [*((name, pa.string()) for name in ["shard", *_SLICE]), *((name, pa.int64()) for name in _SUMS)]
)
MOST_DOMAINS, _LEAST_DOMAINS, _DOMAINS_IN_ALL = 2000, 10, 500_000


def loaded(folder: Folder, pin: Pin) -> Tokenizer:
    """The tokenizer that was shared with a job's workers."""
    return tokenizers.loaded(folder, pin.file)


def summed(table: pa.Table) -> pa.Table:
    strict = pc.ScalarAggregateOptions(skip_nulls=False)
    sums = table.group_by(_SLICE, use_threads=False).aggregate([(n, "sum", strict) for n in _SUMS])
    return sums.rename_columns([name.removesuffix("_sum") for name in sums.schema.names])


def domains_a_shard(shards: int) -> int:
    """How many a tally names, so that the driver's share does not grow with the corpus."""
    return min(MOST_DOMAINS, max(_LEAST_DOMAINS, _DOMAINS_IN_ALL // max(shards, 1)))


def _pooled(sums: pa.Table, domains: int) -> pa.Table:
    """With the smaller domains as one, so that a tally does not grow with a crawl's documents."""
    sizes = sums.filter(sums["domain"].is_valid()).group_by("domain").aggregate([("bytes", "sum")])
    if len(sizes) <= domains:
        return sums
    small = sizes.sort_by([("bytes_sum", "descending"), ("domain", "ascending")])[domains:]
    named = pc.if_else(pc.is_in(sums["domain"], small["domain"]), "(other)", sums["domain"])
    return summed(sums.drop_columns("domain").append_column("domain", named))


def as_one_shard(rows: pa.Table, shard: Shard, domains: int) -> pa.Table:
    sums = _pooled(summed(rows), domains)
    return sums.append_column("shard", pa.repeat(shard.key, len(sums))).select(TALLY.names)


def _after_cuts(rows: pa.Table) -> dict[int, str]:
    """For each row of a cut, the text that was kept: the row stands for the difference."""
    if "reason" not in rows.schema.names:
        return {}
    places = pc.indices_nonzero(pc.is_in(rows["reason"], pa.array(list(_WITHOUT))))
    if not len(places):  # Taking even no row would copy all the chunks of the text.
        return {}
    places = places.filter(rows["text"].take(places).is_valid())
    cut = rows.select(["reason", "text", "detail"]).take(places).to_pylist()
    return {
        place: _WITHOUT[row["reason"]](row["text"], json.loads(row["detail"]))
        for place, row in zip(places.to_pylist(), cut, strict=True)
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
            names = pc.replace_substring_regex(rows["detail"], "(?s):.*", "")
            rule = pc.if_else(pc.is_in(fate, pa.array(WITH_RULES)), names, rule)
        records = pc.invert(pc.is_in(fate, pa.array(NO_RECORDS))).cast(pa.int64())
        sizes = text_sizes(rows)
        if self._split == REMOVED:
            after = pc.if_else(pc.equal(fate, REWRITTEN), rows["detail"], "0")
            sizes = pc.subtract(
                sizes, pc.replace_substring_regex(after, ".*: ", "").cast(pa.int64())
            )
        if cut := _after_cuts(rows):
            sizes = pc.subtract(sizes, [len(cut.get(row, "").encode()) for row in range(len(rows))])
        columns = [fate, rule, *rows.select(_SLICE[2:]).columns, records, rows["tokens"], sizes]
        self._pieces.append(pa.table(columns, names=_SLICE + _SUMS))
        if len(self._pieces) > 64:
            self._pieces = [summed(pa.concat_tables(self._pieces))]

    def of(self, shard: Shard, domains: int = MOST_DOMAINS) -> pa.Table:
        return as_one_shard(pa.concat_tables(self._pieces), shard, domains)


def with_tokens(rows: pa.Table, tokenizer: Tokenizer) -> pa.Table:
    """The rows with a `tokens` column, null where the text, or a rewrite's result, is not kept."""
    counts = tokenizer.count(Texts.of_arrow(rows["text"].fill_null("")))
    cut = _after_cuts(rows)
    counts[list(cut)] -= tokenizer.count(list(cut.values()))
    unknown = rows["text"].is_null()
    if "reason" in rows.schema.names:
        unknown = pc.or_(unknown, pc.is_in(rows["reason"], pa.array([REWRITTEN])))
    return rows.append_column("tokens", pa.array(counts, mask=unknown.to_numpy()))


@dataclass(frozen=True)
class ShardCounter:
    """What a task needs to read shards and count their tokens. `scratch` has the tokenizer."""

    shard_files: ShardFiles
    scratch: Folder
    pin: Pin

    @property
    def tokenizer(self) -> Tokenizer:
        return loaded(self.scratch, self.pin)

    def read(self, shard: Shard, columns: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """As `ShardFiles.read`, with `tokens` too: the shard's own if they are this tokenizer's."""
        if shard.counted_in == self.pin.revision:
            yield from self.shard_files.read(shard, [*columns, "tokens"])
            return
        for first, rows in self.shard_files.read(shard, list(dict.fromkeys([*columns, "text"]))):
            yield first, with_tokens(rows, self.tokenizer).select([*columns, "tokens"])

    def tally(self, shard: Shard, domains: int = MOST_DOMAINS) -> pa.Table:
        tally = Tally(shard.split)
        columns = ["text", *_SLICE[2:], *(["reason", "detail"] if shard.split == REMOVED else [])]
        for _, rows in self.read(shard, columns):
            tally.add(rows)
        return tally.of(shard, domains)


@contextmanager
def counting_pass(
    store: Store, shards: Sequence[Shard], pin: Pin, execution: Execution, module: str | None
) -> Iterator[tuple[Executor, ShardCounter]]:
    """Workers that import `module`, for a pass over some shards."""
    shard_files = ShardFiles.of(store, shards[0].location)
    size = sum(shard.text_bytes for shard in shards)
    with scratch(store, shard_files) as work, started(execution, size, module) as executor:
        tokenizers.share(store, pin, work)
        yield executor, ShardCounter(shard_files, work, pin)


def unless_counted(module: str, shards: Iterable[Shard], pin: Pin) -> str | None:
    """For `counting_pass`: threads serve where Arrow does all the work."""
    return None if all(shard.counted_in == pin.revision for shard in shards) else module


def tally_of(
    executor: Executor, store: Store, counter: ShardCounter, ref: Ref, shards: Sequence[Shard]
) -> pa.Table:
    """The tally of some of a revision's shards: from its stored count, else by counting them."""
    known = TALLY.empty_table()
    if event := revisions.counted(store, ref.revision, counter.pin.revision):
        known = tallies.of_shards(tallies.read(store, event), shards)
    have = set(known["shard"].to_pylist())
    uncounted = [shard for shard in shards if shard.key not in have]
    tasks = [partial(counter.tally, shard, domains_a_shard(len(shards))) for shard in uncounted]
    return pa.concat_tables([known, *executor.map("count tokens", tasks)])


def stages(tally: pa.Table) -> Stages:
    def total(fates: Iterable[str] | None) -> Counts:
        rows = tally if fates is None else tally.filter(pc.is_in(tally["fate"], pa.array(fates)))
        sums = [pc.sum(rows[name], skip_nulls=False, min_count=0).as_py() for name in _SUMS]
        return Counts(documents=sums[0], tokens=sums[1], bytes=sums[2])

    funnel = {"raw": None, "filtered": SPLITS + DUPLICATES, "deduplicated": SPLITS}
    return {name: total(fates) for name, fates in (funnel | {s: (s,) for s in SPLITS}).items()}


def part_counts(
    tally: pa.Table, shards: Sequence[Shard], split: str = SPLITS[0]
) -> dict[str, Counts]:
    """What each part of a mixture has in a split."""
    rows = tallies.by_part(tally, shards, split)
    return {
        part: stages(rows.filter(pc.equal(rows["part"], part)))[split]
        for part in rows["part"].unique().to_pylist()
    }


def count_event(store: Store, manifest: Manifest, pin: Pin, tally: pa.Table) -> CountEvent:
    """It shares what it can of the parent's stored tally."""
    before = revisions.counted(store, manifest.parent, pin.revision) if manifest.parent else None
    *shared, own = tallies.write(store, tally, before)
    parts = part_counts(tally, manifest.shards)
    files = [own, *shared, pin.file]
    return CountEvent(manifest.revision, pin, stages(tally), own, parts, shared, files=files)


def _counted_anew(store: Store, ref: Ref, pin: Pin, execution: Execution) -> pa.Table:
    shards = revisions.shards(store, ref.of(None), removed=True)
    with counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        return tally_of(executor, store, counter, ref, shards)


def stages_under(store: Store, ref: Ref, pin: Pin, execution: Execution) -> Stages:
    """The revision's counts under a tokenizer. If they must be made, they are not kept."""
    known = revisions.counted(store, ref.revision, pin.revision)
    return known.stages if known else stages(_counted_anew(store, ref, pin, execution))


def ensure_count(store: Store, ref: Ref, pin: Pin, execution: Execution) -> CountEvent:
    """The revision's count under a tokenizer, made if there is none. A writer commits it."""
    if event := revisions.counted(store, ref.revision, pin.revision):
        return event
    with store.writing():
        manifest = revisions.manifest(store, ref.revision)
        new = count_event(store, manifest, pin, _counted_anew(store, ref, pin, execution))
        if store.writable:
            store.journal.commit(
                lambda: [] if revisions.counted(store, ref.revision, pin.revision) else [new]
            )
    return new
