"""Sample records with chances that follow their sizes, run them, and weight each by its chance."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from dataledger.engine.executor import Executor
from dataledger.errors import InputError
from dataledger.model.constants import REWRITTEN
from dataledger.model.listings import PreviewExample
from dataledger.model.results import Effect, Preview
from dataledger.revisions.preview.matches import sampled
from dataledger.revisions.preview.units import Listing, Unit, spread
from dataledger.staging.chains import REWRITES
from dataledger.staging.measure import Measured
from dataledger.staging.parts import Job
from dataledger.storage.folder import Folder
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Indexes

_EXAMPLES, _EXCERPT, _LEAST_SIZE = 3, 300, 200
_ID_BYTES, _INDEX_BYTES_A_KEY = 17, 6
_AFTER_THE_SCAN = 1.4
"""An ingest's time over that of its scan, as measured on the public corpus."""
_NORMAL = 1.645


class _Listed(NamedTuple):
    listing: Listing
    seconds: float


def _list(job: Job, unit: Unit) -> _Listed:
    start = time.process_time()
    listing = unit.listing(job)
    return _Listed(listing, time.process_time() - start - listing.matches.seconds)


class _Ran(NamedTuple):
    """`is_first` marks a worker's first task, whose seconds include loading kernels and models."""

    rows: pl.DataFrame
    seconds: float
    is_first: bool


_warmed: set[Folder] = set()


def _outcomes(made: Measured) -> pl.DataFrame:
    """For each record: its fate, its tokens before and after any rewrite, and its bytes stored."""
    rows = made.rows
    packed = len(pa.compress(rows["text"].combine_chunks().buffers()[2], "zstd")) / max(
        rows["text"].nbytes, 1
    )
    found = pl.DataFrame(rows.select(["doc_id", "source_id", "reason", "detail", "tokens", "text"]))
    rewrites = pl.DataFrame(made.rewrites or REWRITES.empty_table()).select(
        doc_id="kept_doc_id",
        rewriters=pl.col("detail").str.replace(":.*", ""),
        lost="tokens",
        before="text",
    )
    found = found.join(rewrites.unique("doc_id"), "doc_id", "left", maintain_order="left")
    stored = pl.col("text").str.len_bytes() + pl.col("before").str.len_bytes().fill_null(0)
    beside = (rows["source_id"].nbytes + rows["meta"].nbytes // 3) / len(rows) + _ID_BYTES
    if made.bands is not None:
        beside += made.bands.shape[1] * _INDEX_BYTES_A_KEY
    return found.with_columns(
        pl.col("lost").fill_null(0),
        pl.col("text", "before").str.head(_EXCERPT),
        disk=stored * packed + beside,
        size=pl.coalesce("before", "text").str.len_bytes().cast(pl.Int64),
    )


def _run(job: Job, unit: Unit, rows: Indexes) -> _Ran:
    found, seconds = [], 0.0
    for run in unit.batches(job, rows):
        start = time.process_time()
        found.append(_outcomes(run()))
        seconds += time.process_time() - start
    is_first = job.scratch not in _warmed
    _warmed.add(job.scratch)
    return _Ran(pl.concat(found), seconds, is_first)


def _total(rows: pl.DataFrame, value: str | int) -> int:
    return round((rows["weight"] * (rows[value] if isinstance(value, str) else value)).sum())


def _effects(rows: pl.DataFrame) -> Iterator[Effect]:
    def effect(reason: str, detail: str | None, own: pl.DataFrame, tokens: str) -> Effect:
        shown = own.gather_every(math.ceil(len(own) / _EXAMPLES))
        examples = shown.select("source_id", "text", *["before"] * (reason == REWRITTEN)).to_dicts()
        return Effect(
            reason=reason,
            detail=detail,
            documents=_total(own, 1),
            tokens=_total(own, tokens),
            examples=cast(list[PreviewExample], examples),
        )

    for (steps,), own in rows.drop_nulls("rewriters").group_by("rewriters"):
        yield effect(REWRITTEN, str(steps), own, "lost")
    ruled = rows.drop_nulls("reason").with_columns(
        pl.when(pl.col("reason") != "unreadable").then("detail")
    )
    for (reason, detail), own in ruled.group_by("reason", "detail"):
        yield effect(str(reason), detail and str(detail), own, "tokens")


def estimate(
    executor: Executor,
    job: Job,
    units: Sequence[tuple[Unit, float]],
    sample: int,
    train_share: float,
) -> Preview:
    listed = executor.map("read a part", [partial(_list, job, unit) for unit, _ in units])
    listings = [listing for listing, _ in listed]
    sizes, texts, sources = (
        np.concatenate([each[column] for each in listings]) for column in range(3)
    )
    if not len(sizes):
        raise InputError("There is no record to preview.")
    starts = offsets_of([len(each.sizes) for each in listings])
    scales = [1 / (chance * each.share) for (_, chance), each in zip(units, listings, strict=True)]
    scale = np.repeat(scales, np.diff(starts))
    order = np.lexsort([sizes, sources])  # Like records side by side make the steps strata.
    taken, chances = spread((sizes[order] + _LEAST_SIZE) * scale[order], sample)
    places = order[taken]
    back = np.argsort(places)
    pieces = np.split(places[back], places[back].searchsorted(starts[1:-1]))
    tasks = [
        partial(_run, job, unit, own - start)
        for (unit, _), own, start in zip(units, pieces, starts, strict=False)
        if len(own)
    ]
    ran = executor.map("run the sample", tasks)
    _, text_of, copies = np.unique(texts, return_inverse=True, return_counts=True)
    rows = pl.concat(each.rows for each in ran).with_columns(
        weight=(scale[places] / chances)[back],
        unsure=(1 - chances)[back],
        rank=back,
        share=1 / copies[text_of[places[back]]] if job.recipe.dedup != "off" else 1,
    )
    rows = rows.with_columns(
        left=pl.col("tokens") * pl.col("reason").is_null(), raw=pl.col("tokens") + pl.col("lost")
    )
    rows = rows.with_columns(unique=pl.col("left") * pl.col("share")).sort("rank")
    steps = (rows["left"] * rows["weight"] * rows["unsure"].sqrt()).diff().drop_nulls()
    left, whole = _total(rows, "left"), float(sizes @ scale)
    reading = sum(each.seconds for each in listed) / max(sizes.sum(), 1)
    warm = [each for each in ran if not each.is_first] or ran
    running = sum(each.seconds for each in warm) / max(
        sum(int(each.rows["size"].sum()) for each in warm), 1
    )
    seconds = _AFTER_THE_SCAN * whole * (reading + running) / executor.execution.processes
    personal_data: defaultdict[str, float] = defaultdict(float)
    for listing, times in zip(listings, scales, strict=True):
        for kind, count in listing.matches.counts.items():
            personal_data[kind] += count * times
    return Preview(
        sampled=len(rows),
        share_read=float(sizes.sum() / whole) if whole else 1,
        documents=round(scale.sum()),
        tokens=_total(rows, "raw"),
        filtered_documents=_total(rows.filter(pl.col("reason").is_null()), 1),
        filtered_tokens=left,
        filtered_tokens_error=_NORMAL * math.sqrt((steps**2).sum() / 2) / max(left, 1),
        unique_tokens=round(train_share * _total(rows, "unique")),
        effects=sorted(
            _effects(rows), key=lambda each: (-abs(each.tokens), each.reason, each.detail or "")
        ),
        seconds=float(seconds),
        disk_bytes=_total(rows, "disk"),
        not_estimated=["near duplicates"] if job.recipe.dedup == "near" else [],
        personal_data={kind: round(count) for kind, count in sorted(personal_data.items())},
        matches=sampled(match for each in listings for match in each.matches.examples),
    )
