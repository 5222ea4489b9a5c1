"""From who duplicates whom to each part's verdicts.

A claim names the kept record by its uid, and waits at that record's part. So it stays true when
the kept text is cut, and the proof is filled in from there.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.model.constants import LEAKS_TO_TRAIN, SPLITS
from dataledger.model.manifest import Cluster
from dataledger.staging.parts import Homes, Job, Part, at_home, keys_of, placed
from dataledger.store.shards import rows_where
from dataledger.text.kernel import Indexes

CLAIMS = pa.schema(
    {"uid": pa.int64(), "kept": pa.int64(), "similarity": pa.float64(), "reason": pa.string()}
)
VERDICTS = pa.schema(
    {
        "uid": pa.int64(),
        "reason": pa.string(),
        "kept_doc_id": pa.string(),
        "kept_source_id": pa.string(),
        "similarity": pa.float64(),
    }
)
RULINGS = pa.schema(
    {"uid": pa.int64(), **dict.fromkeys(("split", "reason", "detail"), pa.string())}
)
"""A record's new split, or else the reason for which it goes. With no detail, it leaks."""
_PROOF = VERDICTS.names[2:]
_PLACING = ("doc_id", "source_id", "input", "row", "split", "reason")
_CLUSTERS_SHOWN = 10
_CLAIMS_BYTES = 4 << 20


def with_sent(own: tuple[Partition, ...], sent: Partition | None) -> tuple[Partition, ...]:
    return (*own, sent) if sent else own


def _claims(part: Part) -> Iterator[pa.Table]:
    return (table for each in part.claims for table in each.tables(_CLAIMS_BYTES))


def _duplicate_counts(part: Part) -> Indexes:
    """For each of its records, how many name it as the one that was kept."""
    counts = np.zeros(part.rows, np.int64)
    for claims in _claims(part):
        counts += np.bincount(claims["kept"].to_numpy() - part.first, minlength=part.rows)
    return counts


def proofs_of(part: Part) -> Indexes:
    """The uids of its records that are the proof of some removal."""
    return np.flatnonzero(_duplicate_counts(part)) + part.first


def duplicates_of(part: Part, uids: Indexes) -> pa.Table:
    """The claims that name any of these records, which are the part's, as their proof."""
    named = (claims.filter(np.isin(claims["kept"].to_numpy(), uids)) for claims in _claims(part))
    return pa.concat_tables([CLAIMS.empty_table(), *(each.select(CLAIMS.names) for each in named)])


def _proven(job: Job, part: Part, homes: Homes) -> Iterator[pa.Table | Cluster]:
    names = pa.concat_tables(keys.select(["doc_id", "source_id"]) for keys in keys_of(job, part))
    names = names.rename_columns(_PROOF[:2]).combine_chunks()
    for claims in _claims(part):
        kept = names.take(claims["kept"].to_numpy() - part.first)
        columns = [claims["uid"], claims["reason"], *kept.columns, claims["similarity"]]
        yield homes.bound(pa.table(columns, schema=VERDICTS))
    counts = _duplicate_counts(part)
    clusters = names.append_column("removed", [counts]).filter(counts > 0)
    order = [("removed", "descending"), ("kept_doc_id", "ascending")]
    yield from clusters.take(pc.select_k_unstable(clusters, _CLUSTERS_SHOWN, order)).to_pylist()


def prove(executor: Executor, job: Job, parts: Sequence[Part]) -> tuple[list[Part], list[Cluster]]:
    """The parts with the verdicts that their claims come to; and the largest clusters."""
    homes = Homes(parts)
    tasks = [partial(_proven, job, part, homes) for part in parts if part.claims]
    sent = executor.shuffle("give verdicts", tasks, job.scratch, len(homes))
    judged = [
        replace(part, verdicts=with_sent((), own))
        for part, own in zip(parts, at_home(parts, sent), strict=True)
    ]
    clusters = sorted(sent.notes, key=lambda each: (-each["removed"], each["kept_doc_id"]))
    return judged, clusters[:_CLUSTERS_SHOWN]


def verdicts_of(part: Part) -> pa.Table:
    """In order."""
    tables = [VERDICTS.empty_table(), *(each.table() for each in part.verdicts)]
    return pa.concat_tables(tables).sort_by("uid").combine_chunks()


def _aligned(rows: pa.Table, sorted_by_uid: pa.Table) -> pa.Table:
    """The row of a table that each of some consecutive records has, or nulls."""
    uids, first = sorted_by_uid["uid"].to_numpy(), rows["uid"][0].as_py()
    places, (start, stop) = np.full(len(rows), -1), uids.searchsorted([first, first + len(rows)])
    places[uids[start:stop] - first] = np.arange(start, stop)
    return sorted_by_uid.take(pa.array(places, mask=places < 0))


def _with_rulings(rows: pa.Table, own: pa.Table) -> pa.Table:
    goes = own["reason"].is_valid()
    changed = {
        "split": pc.coalesce(own["split"], rows["split"]),
        "reason": pc.coalesce(own["reason"], rows["reason"]),
        **{name: pc.if_else(goes, None, rows[name]) for name in _PROOF},
    }
    if "detail" in rows.schema.names:
        changed["detail"] = pc.if_else(
            goes, own["detail"].fill_null(LEAKS_TO_TRAIN), rows["detail"]
        )
    if "inherited" in rows.schema.names:
        changed["inherited"] = pc.and_(rows["inherited"], own["uid"].is_null())
    for name, column in changed.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows


def judged(part: Part, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Apply a part's verdicts and rulings to its rows, which have a uid, a split and a reason."""
    verdicts = verdicts_of(part)
    rulings = part.rulings.table().sort_by("uid").combine_chunks() if part.rulings else None
    assert (np.diff(verdicts["uid"].to_numpy()) > 0).all(), "a record has one verdict at most"
    for rows in filter(len, tables):
        own = _aligned(rows, verdicts)
        reasons = pc.coalesce(rows["reason"], own["reason"])
        rows = rows.drop_columns("reason").append_column("reason", reasons)
        for name in _PROOF:
            rows = rows.append_column(name, own[name])
        yield _with_rulings(rows, _aligned(rows, rulings)) if rulings else rows


def judged_rows(job: Job, part: Part, columns: Sequence[str] = ()) -> Iterator[pa.Table]:
    """A staged part's rows, each duplicate with its reason and its proof.

    Given `columns`, the others may be left out.
    """
    wanted = list(dict.fromkeys([*columns, *_PLACING])) if columns else []
    return judged(part, placed(part, job.scratch.batches(part.rows_file, wanted)))


def judged_keys(job: Job, part: Part) -> Iterator[pa.Table]:
    """The same of any part's keys, with whether each is `inherited` as it was."""
    keys = keys_of(job, part)
    return judged(
        part, (t.append_column("inherited", pa.repeat(part.pinned, len(t))) for t in keys)
    )


def kept_documents(
    job: Job,
    part: Part,
    columns: list[str],
    uids: Indexes | None = None,
    splits: Sequence[str] = SPLITS,
) -> Iterator[pa.Table]:
    """Some columns and the `uid` of a part's kept documents, or of the sorted `uids` among them.

    A stored part is given as it is stored, whatever its rulings.
    """
    tables: Iterable[pa.Table]
    if not part.shard:
        tables = (
            rows_where(
                rows.select([*columns, "uid"]),
                pc.and_(rows["reason"].is_null(), pc.is_in(rows["split"], pa.array(splits))),
            )
            for rows in judged_rows(job, part, columns)
        )
    elif part.shard.split in splits:
        read = job.shard_files.read(
            part.shard, columns, None if uids is None else uids - part.first
        )
        tables = (t.append_column("uid", [np.arange(len(t)) + part.first + at]) for at, t in read)
    else:
        return
    for table in tables:
        if uids is not None:
            table = table.filter(np.isin(table["uid"].to_numpy(), uids))
        if len(table):
            yield table.combine_chunks()
