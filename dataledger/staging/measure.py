"""A batch of records into staged rows: apply the steps, hash, sign and count."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from dataledger.model.constants import SITE_RULES, SPLITS, TAKEN_DOWN
from dataledger.model.values import meta_json
from dataledger.readers.fields import Document, domain_of
from dataledger.settings.recipe import Recipe
from dataledger.staging import opt_outs
from dataledger.staging.chains import REWRITES, Stepped, redact, refuse_taken_down, stepped
from dataledger.staging.counting import loaded
from dataledger.staging.parts import KEYS, ROWS, Job, Part
from dataledger.staging.score_tables import as_maps
from dataledger.staging.signing import bands_writer, signed
from dataledger.steps import flags
from dataledger.steps.documents import Documents, Labels
from dataledger.steps.running import LoadedStep
from dataledger.store.shards import PLACES, conformed, text_sizes, with_columns
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.pii import fields, redacted

_BYTES_A_FILE = 150
_DESCRIBING = ("source", "license", "language", "url", "meta", "input")


class Read(Struct):
    """A record as it was read. With a `fault`, its document is blank.

    `place` finds it in its file again. One of a token file had so many `tokens` there.
    """

    document: Document
    input: str
    row: int
    split_key: str | None = None
    fault: str | None = None
    own_split: str | None = None
    place: int | None = None
    tokens: int | None = None
    is_page: bool = False
    """Whether it was read from HTML, whose headers and tags could hold an opt-out."""
    rules: str | None = None
    """Of a robots.txt or a tdmrep.json, whose document is then blank."""


def draws(keys: list[str], recipe: Recipe) -> Hashes:
    hashes = [xxh3_64_intdigest(key.encode(errors="surrogatepass"), recipe.seed) for key in keys]
    return np.array(hashes, np.uint64)


def splits(drawn: Hashes, recipe: Recipe) -> pa.Array:
    """Each draw's split, which so depends on nothing but its key, the seed and the shares."""
    fractions, last = (drawn >> np.uint64(11)) / 2.0**53, np.flatnonzero(recipe.shares)[-1]
    return pa.array(SPLITS).take(np.cumsum(recipe.shares)[:last].searchsorted(fractions, "right"))


def documents_of(reads: list[Read], found: Counter[str]) -> Documents:
    records = [read.document for read in reads]
    labels: Labels = {
        "source_id": [each.id for each in records],
        "source": [each.source for each in records],
        "license": [each.license for each in records],
        "url": [each.url for each in records],
        "meta": [meta_json(each.meta) if each.meta else "{}" for each in records],
        "input": [read.input for read in reads],
        "detail": [read.fault for read in reads],
        "language": [None] * len(reads),
    }
    documents = Documents([each.text for each in records], labels, found)
    documents.id_fields = [each.id_field for each in records]
    documents.text_fields = [each.text_fields for each in records]
    return documents


def _redacted(recipe: Recipe, reads: list[Read], found: Counter[str]) -> Documents:
    documents = documents_of(reads, found)
    for row, read in enumerate(reads):
        if read.rules is not None:
            documents.remove(row, SITE_RULES, read.rules)
            found[opt_outs.RULES_BYTES] += len(read.rules) + _BYTES_A_FILE
    redact(recipe, documents)
    if recipe.in_place:  # The text is only counted, but ids and labels are stored.
        documents.labels["meta"] = ["{}"] * len(reads)
        marked = partial(redacted, counts=Counter[str]())
        fields.redact_labels(documents.labels, documents.id_fields, marked)
    documents.detect_languages()
    return documents


class Measured(NamedTuple):
    """A batch as ROWS, and as REWRITES if a chain ran; and its band keys."""

    rows: pa.Table
    rewrites: pa.Table | None = None
    bands: Hashes | None = None


def _without_refused_text(rows: pa.Table) -> pa.Table:
    """The text of a record that a takedown refuses is staged as spaces, which keep its size.

    The columns are built anew, since Arrow keeps the bytes under a value that it makes null.
    """
    records = rows.to_pylist()
    for record in records:
        if record["reason"] == TAKEN_DOWN:
            record.update(text=" " * len(record["text"].encode()), meta=None, url=None)
    return pa.Table.from_pylist(records, ROWS)


def staged(
    job: Job, documents: Documents, given: Mapping[str, object], done: Stepped | None
) -> Measured:
    """`given` has the columns that depend on where the documents came from."""
    labels = documents.labels
    columns = {name: pa.array(values, pa.string()) for name, values in labels.items()}
    describing = (columns[name] for name in _DESCRIBING)
    described = pc.binary_join_element_wise(*describing, "\0", null_handling="replace")
    columns |= {
        "text": documents.texts.to_arrow(),
        "domain": [url and domain_of(url) for url in labels["url"]],
        "language_confidence": pa.array(documents.language_confidences, from_pandas=True),
        "words": documents.words.lengths,
        "reason": documents.reasons,
        "details": list(map(xxh3_128_hexdigest, described.cast(pa.binary()).to_pylist())),
        "scores": as_maps(documents.scores, len(documents.reasons)),
    }
    counted = {"tokens": done.outcome.tokens} if done else {}
    unplaced = dict.fromkeys(PLACES.names, pa.nulls(len(documents.reasons), pa.int64()))
    unplaced["page_signal"] = pa.nulls(len(documents.reasons), pa.string())
    rows = pa.table({**columns, **unplaced, **given, **counted}, schema=ROWS)
    if TAKEN_DOWN in documents.reasons:
        rows = _without_refused_text(rows)
    if job.recipe.in_place:
        sized = with_columns(rows, {"bytes": text_sizes(rows)})
        rows = conformed(sized.drop_columns(["text", "meta"]), ROWS)
    return Measured(
        rows, done.rewrites(rows) if done else None, signed(job.recipe, documents.words)
    )


def doc_ids_of(documents: Documents) -> list[str]:
    return list(map(xxh3_128_hexdigest, documents.texts.views()))


def _tokens(job: Job, reads: list[Read], documents: Documents) -> Indexes:
    """A registered token file has the tokens that are in it, whatever its text would give."""
    own = [read.tokens if job.recipe.in_place else None for read in reads]
    if None not in own:
        return np.array(own, np.int64)
    counted = loaded(job.scratch, job.tokenizer).count(documents.texts)
    return np.array([n if m is None else m for m, n in zip(own, counted.tolist(), strict=True)])


def measure(job: Job, reads: list[Read], found: Counter[str]) -> Measured:
    """What the manifest counts is added to `found`."""
    recipe, documents = job.recipe, _redacted(job.recipe, reads, found)
    tokens = _tokens(job, reads, documents)
    signals = [opt_outs.page_signal(read.document.meta, recipe) for read in reads]
    refuse_taken_down(job, documents)
    opt_outs.honour_pages(recipe, documents, signals, [read.is_page for read in reads], tokens)
    for step in flags.filters(recipe):
        LoadedStep(step).apply(documents)
    done = stepped(job, documents, tokens) if job.chain else None
    doc_ids = doc_ids_of(documents)
    drawn = draws([r.split_key or i for r, i in zip(reads, doc_ids, strict=True)], recipe)
    own_splits = pa.array([read.own_split for read in reads], pa.string())
    given = {
        "doc_id": [None if read.fault else i for read, i in zip(reads, doc_ids, strict=True)],
        "split": pc.coalesce(own_splits, splits(drawn, recipe)),
        "draw": pa.array(drawn, mask=np.asarray(own_splits.is_valid())),
        "row": [read.row for read in reads],
        "place": [read.place for read in reads],
        "tokens": tokens,
        "page_signal": signals,
    }
    return staged(job, documents, given, done)


def rewrites_files(job: Job, part: Part) -> tuple[str, ...]:
    return (part.rewrites_file,) if job.chain and job.chain.rewrites else ()


@contextmanager
def staging(job: Job, part: Part) -> Iterator[Callable[[Measured], pa.Table]]:
    """Gives a function that adds a batch to the part's files, and returns its rows."""
    keys = [KEYS.empty_table()]
    with ExitStack() as stack:
        rows = stack.enter_context(job.scratch.writer(part.rows_file, ROWS))
        add_bands = stack.enter_context(bands_writer(job, part))
        rewrites = [
            stack.enter_context(job.scratch.writer(name, REWRITES))
            for name in rewrites_files(job, part)
        ]

        def stage(batch: Measured) -> pa.Table:
            rows.write_table(batch.rows)
            keys.append(batch.rows.select(KEYS.names))
            add_bands(batch.bands)
            for writer in rewrites if batch.rewrites else ():
                writer.write_table(batch.rewrites)
            return batch.rows

        yield stage
    job.scratch.write_table(part.keys_file, pa.concat_tables(keys).combine_chunks())
