"""Search for a set that is in slices, with no pass over the corpus for each slice.

The keys of the slices' postings are joined with those of the corpus. A document that covers enough
of some probe is sent to that probe's slice, whose own index then judges it as a whole set's would.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from dataledger.audit import probes
from dataledger.audit.probes import Indexed, Probes
from dataledger.audit.search import EXCERPT_BYTES, Corpus, Reader, finds_in
from dataledger.audit.sets import EvalSet, Slice, Sliced, from_documents
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, Shuffled, partition_of
from dataledger.model.constants import SHINGLE_WORDS
from dataledger.model.manifest import Ref
from dataledger.storage.folder import Folder
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.overlap import LEAST_MATCHED_WORDS, LEAST_WORDS, keys_at
from dataledger.text.overlap_index import sharing_limit
from dataledger.text.words import Runs, words

_STAGE = "join held-out splits"
_BYTES_A_BYTE = 24
"""What the keys, or the hits, of a byte of text take in a task."""
_CHUNK_BYTES = 8 << 20
_READER_BITS = 32
"""A document's number is its reader's, and then its place there in so many bits."""


class _Known(NamedTuple):
    """A slice, and those of its keys that are boilerplate in the whole set."""

    slice: Slice
    boilerplate: Partition | None

    def indexed(self) -> Indexed:
        keys = self.boilerplate.table()["key"].to_numpy() if self.boilerplate else []
        return probes.probes_of({0: _as_set(self.slice)}, np.asarray(keys, np.uint64))


def _as_set(own: Slice) -> EvalSet:
    return from_documents(own.documents(), "", Ref("", ""))


def _bound(rows: pl.DataFrame, column: str, partitions: int) -> pa.Table:
    bound = partition_of(rows[column].to_numpy(), partitions)
    return rows.to_arrow().append_column(PARTITION, [bound])


def _sharings(own: Slice, limit: int, partitions: int) -> Iterator[pa.Table]:
    """No more sharers of a key than the limit, so that a stock phrase crowds no partition."""
    keys, sharers = probes.sharings(_as_set(own))
    rows = pl.DataFrame({"key": keys, "sharer": sharers}).unique()
    rows = rows.filter(pl.int_range(pl.len()).over("key") < limit)
    yield _bound(rows.with_columns(slice=pl.lit(own.number, pl.Int32)), "key", partitions)


def _boilerplate(partition: Partition, limit: int) -> Iterator[pa.Table]:
    rows = pl.DataFrame(partition.table()).filter(pl.col("sharer").n_unique().over("key") >= limit)
    yield rows.select("key", pl.col("slice").alias(PARTITION)).unique().to_arrow()


def _postings(known: _Known, partitions: int) -> Iterator[pa.Table | bool]:
    """Notes whether some key is of fewer words than a shingle, and may stand within a text."""
    index = known.indexed().needles.index
    postings = np.repeat(np.arange(len(index.keys)), np.diff(index.bounds))
    fields = index.fields[postings]
    columns = {
        "slice": np.full(len(fields), known.slice.number),
        "probe": fields,
        "word": index.places - index.starts[fields],
        "needed": index.needed[fields],
    }
    rows = pl.DataFrame(columns).cast(pl.Int32).with_columns(key=index.keys[postings])
    yield _bound(rows, "key", partitions)
    yield bool(((np.diff(index.starts) == LEAST_WORDS) & ~index.short).any())


def _keys_in(found: Runs, narrow: bool) -> Iterator[pl.DataFrame]:
    """The `key` of each shingle of a `text`, and of a short one as a whole."""
    lengths, starts = found.lengths, found.offsets[:-1]
    for width in (SHINGLE_WORDS, LEAST_WORDS) if narrow else (SHINGLE_WORDS,):
        counts = np.maximum(lengths - width + 1, 0)
        texts = np.repeat(np.arange(len(found)), counts)
        places = np.arange(len(texts)) + (starts - offsets_of(counts)[:-1])[texts]
        keys = keys_at(found.hashes, places, np.full(len(places), width))
        yield pl.DataFrame({"key": keys, "text": texts})
    short = np.flatnonzero((lengths > 0) & (lengths < LEAST_MATCHED_WORDS))
    yield pl.DataFrame({"key": keys_at(found.hashes, starts[short], lengths[short]), "text": short})


def _numbered(read: Reader, number: int) -> Iterator[tuple[int, pa.Table]]:
    first = number << _READER_BITS
    for table in read():
        yield first, table
        first += len(table)


def _corpus_keys(read: Reader, number: int, narrow: bool, partitions: int) -> Iterator[pa.Table]:
    for first, table in _numbered(read, number):
        for keys in _keys_in(words(Texts.of_arrow(table["text"])), narrow):
            yield _bound(keys.select("key", document=pl.col("text") + first), "key", partitions)


def _hits(postings: Partition, keys: Partition, partitions: int) -> Iterator[pa.Table]:
    wanted = pl.DataFrame(postings.table())
    for some in keys.tables(max(_CHUNK_BYTES, postings.bytes)):
        held = pl.DataFrame(some).join(wanted, "key", how="semi").unique()
        yield _bound(held.join(wanted, "key").drop("key"), "document", partitions)


def _candidates(partition: Partition) -> Iterator[pa.Table]:
    """The words of a probe that a document's shingles cover bound those that it can match."""
    pair = ["document", "slice", "probe"]
    gained = pl.col("word").diff().fill_null(SHINGLE_WORDS).clip(upper_bound=SHINGLE_WORDS)
    hits = pl.DataFrame(partition.table()).sort(*pair, "word")
    enough = hits.group_by(pair).agg(is_enough=gained.sum() >= pl.col("needed").first())
    found = enough.filter("is_enough").select("document", "slice").unique().to_arrow()
    yield found.append_column(PARTITION, [found["document"].to_numpy() >> _READER_BITS])


def _documents(read: Reader, candidates: Partition) -> Iterator[pa.Table]:
    wanted = candidates.table().sort_by("document")
    numbers, slices = wanted["document"].to_numpy(), wanted["slice"].to_numpy()
    for first, table in _numbered(read, candidates.number):
        start, stop = numbers.searchsorted([first, first + len(table)])
        for at in range(start, stop, len(table) or 1):  # One document may go to many slices.
            some = slice(at, min(at + len(table), stop))
            yield table.take(numbers[some] - first).append_column(PARTITION, [slices[some]])


def _search(known: _Known, documents: Partition | None) -> tuple[Probes, pl.DataFrame]:
    """Of its items, it keeps those with a find, the unchecked, and one that can be checked."""
    indexed = known.indexed()
    read = documents.tables(_CHUNK_BYTES) if documents else ()
    finds = pl.DataFrame(finds_in(read, [indexed.needles])[0])
    table, fields = indexed.table, indexed.fields
    checkable = table.filter("checkable")["field_row"]
    kept = pl.concat([table.join(finds, "probe", how="semi")["field_row"], checkable.head(1)])
    is_kept = pl.col("field_row").is_in(kept.implode())
    is_kept |= ~pl.col("field_row").is_in(checkable.implode())
    fields = fields.filter(is_kept).with_columns(
        pl.col("item") + known.slice.first, pl.col("text").str.head(EXCERPT_BYTES)
    )
    return Probes(fields, table.filter(is_kept)), finds


def _with_boilerplate(executor: Executor, scratch: Folder, sliced: Sliced) -> list[_Known]:
    limit = math.ceil(sharing_limit(sum(each.items for each in sliced.slices)))
    partitions = executor.partitions(sliced.text_bytes * _BYTES_A_BYTE)
    sharing = [partial(_sharings, each, limit, partitions) for each in sliced.slices]
    shared = executor.shuffle(_STAGE, sharing, scratch, partitions)
    counting = [partial(_boilerplate, each, limit) for each in shared]
    found = executor.shuffle(_STAGE, counting, scratch, sliced.ranges).by_number()
    shared.clear()
    return [_Known(each, found.get(each.number)) for each in sliced.slices]


def _hits_by_document(
    executor: Executor, scratch: Folder, known: list[_Known], sliced: Sliced, corpus: Corpus
) -> Shuffled[None]:
    by_key = executor.partitions(2 * sliced.text_bytes * _BYTES_A_BYTE)
    postings = executor.shuffle(
        _STAGE, [partial(_postings, k, by_key) for k in known], scratch, by_key
    )
    narrow, wanted = any(postings.notes), postings.by_number()
    reading = [
        partial(_corpus_keys, read, number, narrow, by_key)
        for number, read in enumerate(corpus.readers)
    ]
    keys = executor.shuffle(_STAGE, reading, scratch, by_key)
    partitions = executor.partitions(corpus.text_bytes * _BYTES_A_BYTE)
    joins = [
        partial(_hits, wanted[each.number], each, partitions)
        for each in keys
        if each.number in wanted
    ]
    hits = executor.shuffle(_STAGE, joins, scratch, partitions)
    postings.clear()
    keys.clear()
    return hits


def search_slices(
    executor: Executor, scratch: Folder, sliced: Sliced, corpus: Corpus
) -> list[tuple[Probes, pl.DataFrame]]:
    """For each slice, what is needed to judge its finds, and those."""
    known, readers = _with_boilerplate(executor, scratch, sliced), corpus.readers
    hits = _hits_by_document(executor, scratch, known, sliced, corpus)
    candidates = executor.shuffle(
        _STAGE, [partial(_candidates, each) for each in hits.partitions], scratch, len(readers)
    )
    hits.clear()
    sending = [partial(_documents, readers[each.number], each) for each in candidates]
    documents = executor.shuffle(_STAGE, sending, scratch, sliced.ranges)
    sent = documents.by_number()
    found = executor.map(
        "search slices", [partial(_search, k, sent.get(k.slice.number)) for k in known]
    )
    documents.clear()
    return found
