"""Decide: which records are duplicates, and of which kept document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.dedup.candidates import Indexing, Signed, candidates
from dataledger.dedup.exact import exact_copies
from dataledger.dedup.lookup import proposed
from dataledger.dedup.near import near_duplicates
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.model.manifest import Cluster, IndexFile
from dataledger.staging.parts import Homes, Job, Part, at_home
from dataledger.staging.verdicts import CLAIMS, prove, with_sent
from dataledger.store.band_index import Widths

_COPIES_BYTES = 4 << 20


@dataclass(frozen=True)
class IndexUse:
    """The first `parts` have no band keys, since they are in the index `files`.

    With `extend`, the others are added to it.
    """

    files: Sequence[IndexFile] = ()
    parts: int = 0
    extend: bool = False


@dataclass(frozen=True)
class Decided:
    """The parts with their claims and verdicts, and the new files of the index."""

    parts: list[Part]
    clusters: list[Cluster] = field(default_factory=list)
    full_buckets: int | None = None
    index: list[IndexFile] = field(default_factory=list)


def _claims(
    part: Part, copied: Partition | None, matched: Partition | None, homes: Homes
) -> Iterator[pa.Table]:
    """A copy of a near duplicate inherits its kept document and its similarity."""
    matches = matched.table() if matched else CLAIMS.empty_table()
    yield homes.bound(matches, "kept")
    for copies in copied.tables(_COPIES_BYTES) if copied else ():
        is_own = part.holds(copies["original"].to_numpy()) & ~np.asarray(copies["inherited"])
        copies = copies.filter(is_own)
        match = matches.take(pc.index_in(copies["original"], matches["uid"]))
        columns = [
            copies["uid"],
            pc.coalesce(match["kept"], copies["original"]),
            match["similarity"].fill_null(1.0),
            pa.repeat("exact_duplicate", len(copies)),
        ]
        yield homes.bound(pa.table(columns, schema=CLAIMS), "kept")


def _judged(
    executor: Executor,
    job: Job,
    parts: Sequence[Part],
    copies: Sequence[Partition | None],
    matches: Sequence[Partition | None],
) -> tuple[list[Part], list[Cluster]]:
    homes = Homes(parts)
    tasks = [
        partial(_claims, *own, homes)
        for own in zip(parts, copies, matches, strict=True)
        if any(own[1:])
    ]
    sent = executor.shuffle("give verdicts", tasks, job.scratch, len(homes))
    claimed = [
        replace(part, claims=with_sent(part.claims, own))
        for part, own in zip(parts, at_home(parts, sent), strict=True)
    ]
    return prove(executor, job, claimed)


def decide(
    executor: Executor, job: Job, parts: Sequence[Part], index: IndexUse | None = None
) -> Decided:
    """Find which documents of the new parts are duplicates, and of what. One part must be new."""
    if job.recipe.dedup == "off":
        return Decided(list(parts))
    copies, index = exact_copies(executor, job, parts), index or IndexUse()
    if job.recipe.dedup == "exact":
        return Decided(*_judged(executor, job, parts, copies, [None] * len(parts)))
    every = [Signed(*pair) for pair in zip(parts, copies, strict=True)]
    indexed, signed = every[: index.parts], every[index.parts :]
    rows, indexing = sum(each.part.rows for each in signed), None
    if index.extend:
        indexing = Indexing(signed[0].part.first, Widths.of(rows, job.recipe.banding[0]))
    if indexed:
        new = [each for each in signed if not each.part.pinned]
        found, found_rows = proposed(executor, job, index.files, indexed, new)
        signed, rows = [*found, *signed], rows + found_rows
    pairs, files = candidates(executor, job, signed, rows, indexing)
    matches, full_buckets = near_duplicates(executor, job, parts, pairs)
    return Decided(*_judged(executor, job, parts, copies, matches), full_buckets, files)


def after_cuts(executor: Executor, job: Job, before: Decided, cut: Sequence[Part]) -> Decided:
    """With the parts that were `cut` in their places.

    A cut changes a kept document's doc_id, and can leave two documents the same.
    """
    changed = {part.first: part for part in cut}
    parts = [changed.get(part.first, part) for part in before.parts]
    if job.recipe.dedup == "off" or not cut:
        return replace(before, parts=parts)
    copies = exact_copies(executor, job, parts)
    parts, clusters = _judged(executor, job, parts, copies, [None] * len(parts))
    return replace(before, parts=parts, clusters=clusters)
