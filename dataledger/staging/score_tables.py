"""The tables that hold scores, and a revision's scores by shard and row."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger import lazy
from dataledger.model.events import ScoresEvent
from dataledger.model.manifest import Shard
from dataledger.staging.parts import ROWS
from dataledger.storage.folder import Folder
from dataledger.store import sql_files
from dataledger.store.revisions import score_events
from dataledger.store.root import Store
from dataledger.store.tables import put_table
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Floats

with lazy.imports():
    from dataledger import query


if TYPE_CHECKING:
    from dataledger.query import Session

SCORES = pa.schema(
    {"doc_id": pa.string(), "source_id": pa.string(), "name": pa.string(), "value": pa.float64()}
)
Columns = dict[str, Floats]
"""Each score of some documents; NaN where one has none."""


def as_maps(scores: Columns, documents: int) -> pa.Array:
    """The `scores` column of staged rows."""
    kind = ROWS.field("scores").type
    if not scores:
        return pa.nulls(documents, kind)
    values = np.column_stack(list(scores.values()))
    known = ~np.isnan(values)
    names = pa.array(list(scores)).take(np.nonzero(known)[1])
    return pa.MapArray.from_arrays(
        offsets_of(known.sum(1)).astype(np.int32), names, values[known], kind
    )


def score_rows(rows: pa.Table) -> pa.Table:
    """A row for each of the `scores` of each document."""
    pair = pa.struct([pa.field("key", pa.string(), False), ("value", pa.float64())])
    lists = rows["scores"].combine_chunks().cast(pa.list_(pair))
    owners = rows.select(["doc_id", "source_id"]).take(pc.list_parent_indices(lists))
    return pa.table([*owners.columns, *lists.flatten().flatten()], schema=SCORES)


def scores_event(store: Store, revision: str, tables: Iterable[pa.Table]) -> ScoresEvent:
    stored, names = [], set()
    for table in filter(len, tables):
        stored.append(put_table(store, table))
        names.update(table["name"].unique().to_pylist())
    return ScoresEvent(revision, sorted(names), files=stored)


def by_shard(sql: "Session", revision: str, names: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each shard's hash, and the `row`, `name` and `value` of its scores."""
    query = sql_files.statements("scores")["by_shard"]
    reader = sql.db.sql(
        query, params={"revision": revision, "names": list(names)}
    ).to_arrow_reader()
    pieces = (
        (file, batch.filter(pc.equal(batch["filename"], file)))
        for batch in reader
        for file in batch["filename"].unique().to_pylist()
    )
    for file, own in itertools.groupby(pieces, lambda piece: piece[0]):
        rows = pa.Table.from_batches([batch for _, batch in own]).drop_columns("filename")
        yield PurePosixPath(file).stem, rows


def dense(rows: pa.Table | None, names: Iterable[str], documents: int) -> Columns:
    columns = {name: np.full(documents, np.nan) for name in names}
    if rows is not None:
        for name, column in columns.items():
            own = rows.filter(pc.equal(rows["name"], name))
            column[own["row"].to_numpy()] = own["value"].to_numpy()
    return columns


@dataclass(frozen=True)
class SharedScores:
    """A revision's scores in scratch, for the tasks that read its shards."""

    folder: Folder
    names: list[str]

    @classmethod
    def of(
        cls, store: Store, revision: str, folder: Folder, only: Sequence[str] = ()
    ) -> "SharedScores":
        if names := list(only or score_events(store, revision)):
            with query.session(store) as sql:
                for shard, rows in by_shard(sql, revision, names):
                    folder.write_table(f"{shard}.earlier", rows)
        return cls(folder, names)

    def columns(self, shard: Shard) -> Columns:
        name = f"{shard.sha256}.earlier"
        rows = self.folder.table(name) if self.names and self.folder.size(name) else None
        return dense(rows, self.names, shard.rows)
