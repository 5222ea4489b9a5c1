"""Measure how much of a revision it has already said, and keep that as a fact about it."""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger import lazy
from dataledger.dedup.spans.repeats import Search, by_document, find_repeats, generations
from dataledger.engine.shuffle import Partition
from dataledger.execution import Execution
from dataledger.model.events import SpansEvent
from dataledger.model.manifest import Pin, Ref
from dataledger.model.results import Passage, Spans
from dataledger.settings.datasets import SpansSettings
from dataledger.settings.recipe import Recipe
from dataledger.staging.counting import counting_pass, ensure_count, loaded
from dataledger.staging.parts import Job, Part, of_shards
from dataledger.staging.verdicts import kept_documents
from dataledger.store import revisions, tallies, tokenizers
from dataledger.store.root import Store
from dataledger.store.shards import conformed
from dataledger.store.tables import get_table, put_table
from dataledger.text import pii
from dataledger.text.batch import Texts
from dataledger.text.windows import covered
from dataledger.text.words import word_spans

with lazy.imports():
    import polars as pl


_MOST_PASSAGES, _EXCERPT_BYTES = 10, 400
_SLICE = ["split", "source"]
_SUMS = pa.schema(
    {
        "split": pa.string(),
        "source": pa.string(),
        **dict.fromkeys(("words", "repeated_words", "repeated_tokens"), pa.int64()),
    }
)


def _summed(table: pa.Table) -> pa.Table:
    sums = conformed(table, _SUMS).group_by(_SLICE, use_threads=False)
    names = _SUMS.names[2:]
    summed = sums.aggregate([(name, "sum") for name in names])
    return summed.select([*_SLICE, *(f"{name}_sum" for name in names)]).rename_columns(_SUMS.names)


def _most_repeated(passages: Iterable[Passage]) -> list[Passage]:
    """By the words that their copies add. Variants of one passage share a keeper and a count."""
    ranked = heapq.nsmallest(
        20 * _MOST_PASSAGES,
        passages,
        lambda p: (-(p.occurrences - 1) * p.words, p.text, p.kept_doc_id),
    )
    distinct = {(each.kept_doc_id, each.occurrences): each for each in reversed(ranked)}
    return [each for each in ranked if distinct[each.kept_doc_id, each.occurrences] is each]


def _measure(
    search: Search, part: Part, partition: Partition | None
) -> tuple[pa.Table, list[Passage]]:
    job, repeats = search.job, by_document(partition) if partition else {}
    assert part.shard
    sums = [_summed(rows) for _, rows in job.shard_files.read(part.shard, [*_SLICE, "words"])]
    passages: list[Passage] = []
    for table in kept_documents(job, part, ["text", *_SLICE], np.fromiter(repeats, np.int64)):
        texts, pieces, owners, sizes = Texts.of_arrow(table["text"]), [], [], []
        for row, uid in enumerate(table["uid"].to_pylist()):
            (text, spans), own = word_spans(texts[row]), repeats[uid]
            for first, end in covered(own.starts, search.window).tolist():
                start = int(spans[first, 0])  # A word's token has the space before it.
                piece = text[start - text.endswith(b" ", 0, start) : spans[end - 1, 1]]
                pieces.append(piece.decode())
                owners.append(row)
                sizes.append(end - first)
                inside = slice(*own.starts.searchsorted([first, end]))
                rarest = inside.start + int(own.occurrences[inside].argmin())
                excerpt = piece[:_EXCERPT_BYTES].decode(errors="ignore").strip()
                keeper = own.kept_ids[rarest].astype(">u8").tobytes().hex()
                passages.append(Passage(int(own.occurrences[rarest]), end - first, keeper, excerpt))
        tokens = loaded(job.scratch, job.tokenizer).count(pieces)
        found = table.select(_SLICE).take(owners).append_column("repeated_words", [sizes])
        sums.append(_summed(found.append_column("repeated_tokens", [tokens])))
        passages = _most_repeated(passages)
    return _summed(pa.concat_tables(sums)), passages[:_MOST_PASSAGES]


def _slices(sums: pa.Table, tally: pa.Table) -> pa.Table:
    tokens = pl.DataFrame(tally).group_by(split="fate", source="source").agg(pl.sum("tokens"))
    slices = pl.DataFrame(_summed(sums)).join(tokens, _SLICE, nulls_equal=True)
    repeated = pl.min_horizontal(pl.col("repeated_tokens").fill_null(0), "tokens")
    slices = slices.with_columns(pl.col("repeated_words").fill_null(0), repeated_tokens=repeated)
    return slices.sort(_SLICE).to_arrow(compat_level=pl.CompatLevel.oldest())


def _measured(store: Store, ref: Ref, pin: Pin, window: int, execution: Execution) -> SpansEvent:
    count, shards = ensure_count(store, ref, pin, execution), revisions.shards(store, ref)
    lineage, parts = revisions.lineage(store, ref.revision), of_shards(shards)
    with counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        job = Job(Recipe.of(lineage[-1].recipe), pin, counter.shard_files, counter.scratch)
        search = Search(job, window, generations(lineage))
        found = {part.first: repeats for part, repeats in find_repeats(executor, search, parts)}
        tasks = [partial(_measure, search, part, found.get(part.first)) for part in parts]
        sums, passages = zip(*executor.map("measure spans", tasks), strict=True)
    slices = _slices(pa.concat_tables(sums), tallies.read(store, count))
    listed = _most_repeated(itertools.chain(*passages))[:_MOST_PASSAGES]
    if any(shard.files for shard in shards):
        texts = pii.without_personal_data([each.text for each in listed])
        listed = [replace(p, text=text or "") for p, text in zip(listed, texts, strict=True)]
    most = msgspec.json.encode(listed)
    train = slices.filter(pc.equal(slices["split"], "train"))
    novel = count.unique_tokens - sum(train["repeated_tokens"].to_pylist())
    names = [put_table(store, slices), store.put("tables", most, "json")]
    return SpansEvent(ref.revision, pin, window, novel, files=names)


def measure_spans(store: Store, settings: SpansSettings, execution: Execution) -> Spans:
    """A revision is measured once for each tokenizer and window."""
    ref, window = revisions.resolve(store, settings.ref).of(None), settings.window
    pin = tokenizers.chosen(store, ref.revision, settings.tokenizer)

    def known() -> list[SpansEvent]:
        events = store.journal.events(SpansEvent, revision=ref.revision, window=window)
        return [event for event in events if event.tokenizer.revision == pin.revision]

    event = known()[0] if known() else _measured(store, ref, pin, window, execution)
    if store.writable:
        store.journal.commit(lambda: [] if known() else [event])
    slices = get_table(store, event.files[0]).to_pylist()
    totals = {
        n: sum(row[n] for row in slices)
        for n in ("words", "tokens", "repeated_words", "repeated_tokens")
    }
    return Spans(
        name=ref.name,
        revision=ref.revision,
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        window=window,
        unique_tokens=sum(row["tokens"] for row in slices if row["split"] == "train"),
        novel_tokens=event.novel_tokens,
        **totals,
        slices=slices,
        passages=msgspec.json.decode(store.get(event.files[1]), type=list[Passage]),
    )
