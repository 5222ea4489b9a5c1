"""Runs into the catalogue: those with a new record, and those whose live log has changed."""

from collections import defaultdict

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from dataledger.model.events import RunEvent
from dataledger.model.values import Row
from dataledger.store import runs, sql_files
from dataledger.store.catalogue import run_rows
from dataledger.store.catalogue.run_records import RunRecords
from dataledger.store.root import Store

_METRICS = pa.schema(
    {"run": pa.string(), "step": pa.int64(), "name": pa.string(), "value": pa.float64()}
)
_FLUSH_VALUES = 1 << 20


def _insert_metrics(db: Connection, batches: list[pa.RecordBatch]) -> None:
    db.register("incoming", pa.Table.from_batches(batches, _METRICS).combine_chunks())
    db.execute("INSERT INTO metrics FROM incoming")
    db.unregister("incoming")
    batches.clear()


def _with_descendants(latest: dict[str, RunEvent], names: set[str]) -> set[str]:
    while more := {n for n, event in latest.items() if event.facts.parent_run in names} - names:
        names = names | more
    return names


def project_runs(
    db: Connection, store: Store, names: set[str], live: set[str], *, has_new_sample: bool
) -> dict[str, list[Row]]:
    """Clear the runs' rows and load their metrics; returns their other rows.

    `live` has the keys of the runs whose unsealed files have changed. A new sample of some data
    concerns the runs that were measured, and have no comparison yet.
    """
    latest = runs.latest(store)
    names = names | {name for name in latest if live and runs.log_key(name) in live}
    if has_new_sample:
        names |= {
            name for (name,) in db.execute(sql_files.statements("project")["uncompared"]).fetchall()
        }
    names, records = _with_descendants(latest, names), RunRecords(store, latest)
    if names:
        db.execute(sql_files.statements("project")["stale_runs"], [sorted(names)])
        db.execute(sql_files.statements("project")["forget_runs"])
    found: defaultdict[str, list[Row]] = defaultdict(list)
    batches, held = [], 0
    for name in (name for name in latest if name in names and not latest[name].facts.archived):
        record = records.read(name)
        for relation, rows in run_rows.rows(record).items():
            found[relation] += rows
        for metric, curve in record.log.curves.items():
            columns = [pa.repeat(name, len(curve)), list(curve), pa.repeat(metric, len(curve))]
            batches.append(pa.record_batch([*columns, list(curve.values())], schema=_METRICS))
            held += len(curve)
        if held >= _FLUSH_VALUES:
            _insert_metrics(db, batches)
            held = 0
    if batches:
        _insert_metrics(db, batches)
    return found
