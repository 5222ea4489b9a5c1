"""A batch of records into staged rows: clean, filter, hash, sign and count."""

import base64
import copy
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from dataledger.pipeline.counting import loaded
from dataledger.pipeline.parts import ROWS, Job, band_column, keys_schema
from dataledger.pipeline.privacy import redact_labels
from dataledger.readers.fields import Document, domain_of
from dataledger.recipe import PERMUTATIONS, SPLITS, Recipe
from dataledger.store.shards import conformed
from dataledger.text import language, licenses, minhash, pii, quality
from dataledger.text.batch import Texts, mend
from dataledger.text.words import Runs, shingles, words

_DESCRIBING = ("source", "license", "language", "url", "meta", "input")


@dataclass(slots=True)
class Read:
    """A record as it was read. With a `fault`, its document is blank."""

    document: Document
    input: str
    row: int
    split_key: str | None = None
    fault: str | None = None


def _plain(value: Any) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_META = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=_plain)


def splits(keys: list[str], recipe: Recipe) -> pa.Array:
    """Each key's split, which depends on nothing but the key, the seed and the shares."""
    hashes = [xxh3_64_intdigest(key.encode(errors="surrogatepass"), recipe.seed) for key in keys]
    draws = (np.array(hashes, np.uint64) >> np.uint64(11)) / 2.0**53
    last = np.flatnonzero(recipe.shares)[-1]
    return pa.array(SPLITS).take(np.cumsum(recipe.shares)[:last].searchsorted(draws, "right"))


def _filter(
    recipe: Recipe, strings: list[str], labels: dict[str, list[Any]], rules: Any
) -> list[str | None]:
    """Each record's reason to be removed, if any. A failed quality rule becomes its `detail`."""
    reasons: list[str | None] = []
    for row, text in enumerate(strings):
        if labels["detail"][row]:
            reasons.append("unreadable")
        elif not text or text.isspace():
            reasons.append("empty")
        elif recipe.allow_licenses and not licenses.is_allowed(
            labels["license"][row], recipe.allow_licenses
        ):
            reasons.append("license")
        elif recipe.languages and (labels["language"][row] or "unknown") not in recipe.languages:
            reasons.append("language")
        else:
            labels["detail"][row] = rules and rules[row]
            reasons.append("quality" if labels["detail"][row] else None)
    return reasons


def _cleaned(
    recipe: Recipe, strings: list[str], labels: dict[str, list[Any]], facts: Counter[str]
) -> Texts:
    """Mend and redact the strings and labels in place. Returns the strings as Texts."""
    try:
        texts = Texts.of(strings)
        "".join([label for column in labels.values() for label in column if label]).encode()
    except UnicodeEncodeError:
        facts["replaced_surrogates"] += sum(map(mend, [strings, *labels.values()]))
        texts = Texts.of(strings)
    if recipe.pii == "off":
        return texts
    counts, redact = Counter[str](), recipe.pii == "redact"
    changed = {row: pii.redacted(texts[row], s, counts) for row, s in pii.find(texts).items()}
    redact_labels(labels if redact else copy.deepcopy(labels), _META.encode, counts)
    facts.update({f"pii.{kind}": count for kind, count in counts.items()})
    for row, text in changed.items() if redact else ():
        strings[row] = text.decode()
    return Texts.of(strings) if redact and changed else texts


def signed(recipe: Recipe, found: Runs) -> pa.Array:
    """The `minhash` column of texts with these words."""
    kind = ROWS.field("minhash").type
    if recipe.dedup != "near":
        return pa.nulls(len(found), kind)
    return pa.Array.from_buffers(
        kind, len(found), [None, pa.py_buffer(minhash.signatures(shingles(found)))]
    )


def keys_of(recipe: Recipe, rows: pa.Table) -> pa.Table:
    """The keys of some rows; those that they lack are null."""
    for band, keys in enumerate(_band_keys(recipe, rows)):
        rows = rows.append_column(band_column(band), [keys])
    return conformed(rows, keys_schema(recipe))


def _band_keys(recipe: Recipe, rows: pa.Table) -> Any:
    if recipe.dedup != "near":
        return []
    column = rows["minhash"].combine_chunks()
    values = np.frombuffer(column.buffers()[1] or b"", np.uint32).reshape(-1, PERMUTATIONS)
    return minhash.band_keys(values[column.offset :][: len(rows)], *recipe.banding).T


def measure(job: Job, reads: list[Read], facts: Counter[str]) -> pa.Table:
    """The batch as ROWS. What the manifest counts is added to `facts`."""
    recipe, documents = job.recipe, [read.document for read in reads]
    strings = [document.text for document in documents]
    labels: dict[str, list[Any]] = {
        "source_id": [document.id for document in documents],
        "source": [document.source for document in documents],
        "license": [document.license for document in documents],
        "url": [document.url for document in documents],
        "meta": [_META.encode(document.meta) if document.meta else "{}" for document in documents],
        "input": [read.input for read in reads],
        "detail": [read.fault for read in reads],
    }
    texts = _cleaned(recipe, strings, labels, facts)
    found, doc_ids = words(texts), list(map(xxh3_128_hexdigest, texts.views()))
    labels["language"] = list(map(language.detect, strings))
    rules = recipe.quality and quality.failures(texts, found, labels["language"])
    described = zip(*(labels[name] for name in _DESCRIBING), strict=True)
    columns = {
        "doc_id": [None if read.fault else i for read, i in zip(reads, doc_ids, strict=True)],
        "text": texts.to_arrow(),
        "domain": [url and domain_of(url) for url in labels["url"]],
        "words": found.lengths,
        "split": splits([r.split_key or i for r, i in zip(reads, doc_ids, strict=True)], recipe),
        "minhash": signed(recipe, found),
        "reason": _filter(recipe, strings, labels, rules),
        "row": [read.row for read in reads],
        "tokens": loaded(job.scratch, job.tokenizer).count(strings),
        "details": [
            xxh3_128_hexdigest("\0".join([v or "" for v in row]).encode()) for row in described
        ],
    }
    return pa.table(columns | labels, schema=ROWS)
