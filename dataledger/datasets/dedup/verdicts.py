"""Bring each duplicate's verdict and proof to the task that has its rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets.dedup.keys import KeyTables
from dataledger.datasets.parts import Job, Part, placed
from dataledger.text.kernel import Indexes

_PROOF = ["kept_doc_id", "kept_source_id", "similarity"]


def _judged(rows: pa.Table, duplicates: pa.Table) -> pa.Table:
    uids, lost = rows["uid"].to_numpy(), duplicates["uid"].to_numpy()
    places = np.full(len(rows), -1)
    start, stop = lost.searchsorted([uids[0], uids[-1] + 1])
    places[lost[start:stop] - uids[0]] = np.arange(start, stop)
    verdicts = duplicates.take(pa.array(places, mask=places < 0))
    reasons = pc.coalesce(rows["reason"], verdicts["reason"])
    rows = rows.drop_columns("reason").append_column("reason", reasons)
    for name in _PROOF:
        rows = rows.append_column(name, verdicts[name])
    return rows


def judged_rows(job: Job, parts: Sequence[Part]) -> Iterator[pa.Table]:
    """The rows of a group of parts that `hand_out` has served, each duplicate with its proof."""
    duplicates = job.scratch.table(f"{parts[0].name}.duplicates").combine_chunks()
    for part in parts:
        for rows in placed(part, job.scratch.batches(part.rows_file)):
            yield _judged(rows, duplicates)


def hand_out(job: Job, groups: list[list[Part]], keys: KeyTables) -> None:
    """Give each group of parts a file of its own duplicates."""
    held = keys.query("duplicates_in_order").limit(0).to_arrow_table()
    batches = keys.batches("duplicates_in_order")
    for group in groups:
        end = group[-1].first + group[-1].rows
        while (not len(held) or held["uid"][-1].as_py() < end) and (more := next(batches, None)):
            held = pa.concat_tables([held, pa.table(more)])
        uids = held["uid"].to_numpy()
        assert (np.diff(uids) > 0).all(), "verdicts must come in order, one a record"
        mine = int(uids.searchsorted(end))
        job.scratch.write_table(f"{group[0].name}.duplicates", held.slice(0, mine))
        held = held.slice(mine)
    assert not len(held), "every verdict must reach a task"


def kept_documents(
    job: Job, part: Part, columns: list[str], uids: Indexes | None = None
) -> Iterator[pa.Table]:
    """Some columns and the `uid` of a part's kept documents, or of the sorted `uids` among them.

    `hand_out` must have served a staged part by itself.
    """
    tables: Iterable[pa.Table]
    if part.shard:
        read = job.shard_files.read(
            part.shard, columns, None if uids is None else uids - part.first
        )
        tables = (t.append_column("uid", [np.arange(len(t)) + part.first + at]) for at, t in read)
    else:
        judged = judged_rows(job, [part])
        tables = (t.select([*columns, "uid"]).filter(t["reason"].is_null()) for t in judged)
    for table in tables:
        if uids is not None:
            table = table.filter(np.isin(table["uid"].to_numpy(), uids))
        if len(table):
            yield table.combine_chunks()
