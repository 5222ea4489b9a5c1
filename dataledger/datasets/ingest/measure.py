"""A batch of records into staged rows: apply the steps, hash, sign and count."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from dataledger.datasets.counting import loaded
from dataledger.datasets.dedup.signing import signed
from dataledger.datasets.parts import ROWS, Job
from dataledger.model.constants import SPLITS
from dataledger.model.values import meta_json
from dataledger.readers.fields import Document, domain_of
from dataledger.recipe import Recipe
from dataledger.steps import STEPS
from dataledger.steps.documents import Documents, Labels

_DESCRIBING = ("source", "license", "language", "url", "meta", "input")


@dataclass(slots=True)
class Read:
    """A record as it was read. With a `fault`, its document is blank."""

    document: Document
    input: str
    row: int
    split_key: str | None = None
    fault: str | None = None


def splits(keys: list[str], recipe: Recipe) -> pa.Array:
    """Each key's split, which depends on nothing but the key, the seed and the shares."""
    hashes = [xxh3_64_intdigest(key.encode(errors="surrogatepass"), recipe.seed) for key in keys]
    draws = (np.array(hashes, np.uint64) >> np.uint64(11)) / 2.0**53
    last = np.flatnonzero(recipe.shares)[-1]
    return pa.array(SPLITS).take(np.cumsum(recipe.shares)[:last].searchsorted(draws, "right"))


def _after_steps(recipe: Recipe, reads: list[Read], found: Counter[str]) -> Documents:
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
    for step in STEPS:
        value = recipe.setting(step.setting.name)
        if step.version and (step.always_runs or step.is_on(value)):
            step.apply(documents, value)
    return documents


def measure(job: Job, reads: list[Read], found: Counter[str]) -> pa.Table:
    """The batch as ROWS. What the manifest counts is added to `found`."""
    recipe, documents = job.recipe, _after_steps(job.recipe, reads, found)
    labels, doc_ids = documents.labels, list(map(xxh3_128_hexdigest, documents.texts.views()))
    described = zip(*(labels[name] for name in _DESCRIBING), strict=True)
    columns = {
        "doc_id": [None if read.fault else i for read, i in zip(reads, doc_ids, strict=True)],
        "text": documents.texts.to_arrow(),
        "domain": [url and domain_of(url) for url in labels["url"]],
        "words": documents.words.lengths,
        "split": splits([r.split_key or i for r, i in zip(reads, doc_ids, strict=True)], recipe),
        "minhash": signed(recipe, documents.words),
        "reason": documents.reasons,
        "row": [read.row for read in reads],
        "tokens": loaded(job.scratch, job.tokenizer).count(documents.texts),
        "details": [
            xxh3_128_hexdigest("\0".join([v or "" for v in row]).encode()) for row in described
        ],
    }
    return pa.table(columns | labels, schema=ROWS)
