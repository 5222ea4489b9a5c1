"""--holdout: take another revision's validation and test, and keep what leaks them out of train."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from dataledger.audit import leaks
from dataledger.audit.probes import probes_of
from dataledger.audit.search import Reader, search
from dataledger.audit.sets import from_split
from dataledger.datasets.dedup.cutting import Edit, restaged
from dataledger.datasets.parts import Job, Part, placed
from dataledger.engine.executor import Executor, Shared
from dataledger.model.constants import HELD_OUT
from dataledger.model.manifest import Ref
from dataledger.store.root import Store
from dataledger.text.kernel import Indexes

REASON, DETAIL = "contaminated", "it holds some of the held-out set"
_PLACE = ["shard", "row"]


def _copies(task: tuple[Reader, Shared[pa.Array]]) -> list[tuple[str, int]]:
    read, doc_ids = task
    found = (table.filter(pc.is_in(table["doc_id"], doc_ids.get())) for table in read())
    return [(row["shard"], row["row"]) for rows in found for row in rows.select(_PLACE).to_pylist()]


def leaking_rows(
    store: Store, holdout: Ref, executor: Executor, readers: Sequence[Reader]
) -> dict[str, Indexes]:
    """The rows, by `shard`, that an audit flags, and the copies of items too short to audit.

    An item's best documents hide its others, so the finds are judged until none is flagged.
    """
    sets = [found for split in HELD_OUT if (found := from_split(store, holdout.of(split)))]
    texts = (text for each in sets for text in each.table["text"].to_pylist())
    doc_ids = executor.share(pa.array([xxh3_128_hexdigest(text.encode()) for text in texts]))
    copies = executor.map("find held-out copies", _copies, [(read, doc_ids) for read in readers])
    gone = pl.DataFrame(
        [place for some in copies for place in some],
        {"shard": pl.String, "row": pl.Int64},
        orient="row",
    )
    probes = probes_of(sets)
    finds = pl.DataFrame(search(executor, readers, probes.needles))
    while len(
        flagged := leaks.judged(probes, finds.join(gone, _PLACE, "anti")).drop_nulls("shard")
    ):
        gone = pl.concat([gone, flagged[_PLACE]])
    return {shard: np.unique(rows) for shard, rows in gone.group_by("shard").agg("row").rows()}


def _staged(job: Job, part: Part) -> Iterator[pa.Table]:
    for table in placed(part, job.scratch.batches(part.rows_file)):
        rows = table.filter(table["reason"].is_null()).select(
            ["doc_id", "source_id", "text", "uid"]
        )
        if len(rows):
            yield rows.rename_columns({"uid": "row"}).append_column(
                "shard", pa.repeat(part.name, len(rows))
            )


def _without(task: tuple[Job, Part, Indexes]) -> Part:
    job, part, uids = task
    return restaged(job, part, uids, lambda _: Edit("", DETAIL, REASON), REASON)


def without_leaks(
    store: Store, holdout: Ref, executor: Executor, job: Job, parts: Sequence[Part]
) -> list[Part]:
    """Staged parts, before deduplication: no duplicate must name a document that then goes."""
    staged = [part for part in parts if not part.pinned]
    uids = leaking_rows(store, holdout, executor, [partial(_staged, job, part) for part in staged])
    tasks = [(job, part, uids[part.name]) for part in staged if part.name in uids]
    changed = {part.first: part for part in executor.map("remove leaks", _without, tasks)}
    return [changed.get(part.first, part) for part in parts]
