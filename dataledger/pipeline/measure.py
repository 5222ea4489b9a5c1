"""A batch of records into staged rows: clean, filter, hash, sign and count."""

import base64
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from dataledger.pipeline.counting import loaded
from dataledger.pipeline.parts import KEY_COLUMNS, ROWS, Job, keys_schema
from dataledger.readers.fields import Document
from dataledger.recipe import SPLITS, Recipe
from dataledger.text import minhash
from dataledger.text.batch import Texts, mend, string_array
from dataledger.text.words import shingles, words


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


def _column(texts: list[Any], facts: Counter[str]) -> pa.Array:
    column, mends = string_array(texts)
    facts["replaced_surrogates"] += mends
    return column


def _domain(url: str) -> str | None:
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.") or None
    except ValueError:
        return None


def splits(keys: list[str], recipe: Recipe) -> pa.Array:
    """Each key's split, which depends on nothing but the key, the seed and the shares."""
    hashes = [xxh3_64_intdigest(key.encode(errors="surrogatepass"), recipe.seed) for key in keys]
    draws = (np.array(hashes, np.uint64) >> np.uint64(11)) / 2.0**53
    last = np.flatnonzero(recipe.shares)[-1]
    return pa.array(SPLITS).take(np.cumsum(recipe.shares)[:last].searchsorted(draws, "right"))


def measure(job: Job, reads: list[Read], facts: Counter[str]) -> tuple[pa.Table, pa.Table]:
    """The batch's rows and its keys. What the manifest counts is added to `facts`."""
    recipe, documents = job.recipe, [read.document for read in reads]
    strings = [document.text for document in documents]
    try:
        encoded = [text.encode() for text in strings]
    except UnicodeEncodeError:
        facts["replaced_surrogates"] += mend(strings)
        encoded = [text.encode() for text in strings]
    texts = Texts.of_bytes(encoded)
    labels: dict[str, list[Any]] = {
        "source_id": [document.id for document in documents],
        "source": [document.source for document in documents],
        "license": [document.license for document in documents],
        "url": [document.url for document in documents],
        "meta": [_META.encode(document.meta) if document.meta else "{}" for document in documents],
        "input": [read.input for read in reads],
    }
    columns = {name: _column(values, facts) for name, values in labels.items()}
    found = words(texts)
    doc_ids = list(map(xxh3_128_hexdigest, encoded))
    reasons = [
        "unreadable" if read.fault else None if text and not text.isspace() else "empty"
        for read, text in zip(reads, strings, strict=True)
    ]
    keys = [read.split_key or doc_id for read, doc_id in zip(reads, doc_ids, strict=True)]
    columns |= {
        "doc_id": [None if read.fault else i for read, i in zip(reads, doc_ids, strict=True)],
        "text": texts.to_arrow(),
        "language": pa.nulls(len(reads), pa.string()),
        "domain": [url and _domain(url) for url in labels["url"]],
        "words": found.lengths,
        "split": splits(keys, recipe),
        "minhash": pa.nulls(len(reads), ROWS.field("minhash").type),
        "reason": reasons,
        "detail": _column([read.fault for read in reads], Counter()),
        "row": [read.row for read in reads],
        "tokens": loaded(job.scratch, job.tokenizer).count(strings),
    }
    bands = []
    if recipe.dedup == "near":
        signed = minhash.signatures(shingles(found))
        buffers = [None, pa.py_buffer(signed)]
        columns["minhash"] = pa.Array.from_buffers(columns["minhash"].type, len(reads), buffers)
        bands = list(minhash.band_keys(signed, *recipe.banding).T)
    rows = pa.table(columns, schema=ROWS)
    described = zip(
        *(labels[name] for name in ("source", "license", "url", "meta", "input")), strict=True
    )
    details = [xxh3_128_hexdigest("\0".join([v or "" for v in row]).encode()) for row in described]
    schema = keys_schema(recipe)
    return rows, pa.table([*rows.select(KEY_COLUMNS).columns, details, *bands], schema=schema)
