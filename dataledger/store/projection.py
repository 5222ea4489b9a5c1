"""Journal records into catalogue rows."""

import glob
import json
from collections import defaultdict
from typing import Any

import duckdb
import pyarrow as pa

from dataledger.scaling.laws import PUBLISHED
from dataledger.store import sql_files
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.journal import Entry, Event
from dataledger.store.revisions import REMOVED
from dataledger.store.run_projection import project_runs
from dataledger.store.sql_files import literal
from dataledger.store.tables import get_table

_DATASET_RELATIONS = {"internal.manifests", "internal.names", "internal.retired"}
Rows = defaultdict[str, list[dict[str, Any]]]


def summary(event: Event) -> str:
    """One line on what an event did."""
    subject = event.get("run") or event.get("name") or event.get("eval_set")
    tokenizer = event["tokenizer"]["name"] if event["kind"] == "count" else None
    return " ".join(filter(None, [subject, (event.get("revision") or "")[:12], tokenizer]))


def _revision(store: Store, event: Event, rows: Rows) -> None:
    text = store.get(event["manifest"]).decode()
    manifest, key = json.loads(text), {"revision": event["revision"], "file": event["manifest"]}
    rows["internal.manifests"].append({**key, "manifest": text, **_pick(event, "number", "time")})
    rows["internal.shards"] += [{**key, **shard} for shard in manifest["shards"]]
    rows["internal.inputs"] += [{**key, **found} for found in manifest["inputs"]]


def _count(db: duckdb.DuckDBPyConnection, store: Store, event: Event, rows: Rows) -> None:
    pin = event["tokenizer"]
    key = {
        "revision": event["revision"],
        "tokenizer": pin["name"],
        "tokenizer_revision": pin["revision"],
    }
    rows["token_counts"] += [
        {**key, "hub_commit": pin["hub_commit"], "stage": stage, **counts}
        for stage, counts in event["stages"].items()
    ]
    _load(db, store, event["tally"], ["composition", "removals"], key)


def _load(
    db: duckdb.DuckDBPyConnection, store: Store, file: str, names: list[str], values: Event
) -> None:
    """Run some statements of project.sql on a stored table, which they know as `stored`."""
    db.register("stored", get_table(store, file))
    for name in names:
        db.execute(sql_files.statements("project")[name], values)
    db.unregister("stored")


def _pick(event: Event, *names: str) -> dict[str, Any]:
    return {name: event[name] for name in names}


def _apply(db: duckdb.DuckDBPyConnection, store: Store, entry: Entry, rows: Rows) -> None:
    for stated in entry.events:
        event = {**stated, "number": entry.number, "time": entry.time, "user": entry.user}
        line = _pick(event, "number", "time", "user", "kind")
        rows["journal"].append({**line, "summary": summary(event), "sha256": entry.sha256})
        match event["kind"]:
            case "revision":
                _revision(store, event, rows)
            case "name":
                rows["internal.names"].append(_pick(event, "number", "time", "name", "revision"))
            case "retire":
                rows["internal.retired"].append({"file": event["manifest"]})
            case "count":
                _count(db, store, event, rows)
            case "eval_set":
                rows["eval_sets"].append(event)
            case "run":
                rows["run_history"].append({**event, "facts": json.dumps(event["facts"])})
            case "fit":
                rows["internal.fits"].append({**event, "fit": json.dumps(event["fit"])})
            case "prediction":
                rows["internal.recorded"].append(event)
            case "access":
                rows["access_log"].append(event)
            case "audit":
                rows["audits"].append(event)
                _load(db, store, event["files"][0], ["leaks"], _pick(event, "audit_id"))


def insert(db: duckdb.DuckDBPyConnection, relation: str, rows: list[dict[str, Any]]) -> None:
    """Append the relation's columns of each row; a column that a row lacks is NULL."""
    names = [column[0] for column in db.execute(f"FROM {relation} LIMIT 0").description]
    db.register("incoming", pa.table({name: [row.get(name) for row in rows] for name in names}))
    db.execute(f"INSERT INTO {relation} FROM incoming")
    db.unregister("incoming")


def _shard_macros(db: duckdb.DuckDBPyConnection, store: Store) -> None:
    """List each revision's shards for the views, a branch a revision so that filters skip files.

    The lists sit in macros with a parameter, which DuckDB does not bind until a query needs them:
    a lost or remote shard cannot keep the catalogue from being made.
    """
    paths: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    listed = db.execute(sql_files.statements("project")["shard_files"]).fetchall()
    here = f"coalesce(dir, {literal(glob.escape(str(store.root)))})"
    for revision, split, address, sha in listed:
        home = here
        if address:  # dir[:0] is empty, and only keeps the path from being bound early.
            home = f"concat(dir[:0], {literal(glob.escape(Area(address).shown('')[:-1]))})"
        paths[split == REMOVED, revision].append(f"{home} || '/shards/{sha}.parquet'")
    for removed, macro in ((False, "document"), (True, "removed")):
        branches = [f"FROM ledger_no_{macro}_rows()"] + [
            f"SELECT '{revision}' AS revision, *, filename, file_row_number "
            f"FROM read_parquet([{', '.join(found)}], hive_partitioning = false)"
            for (kind, revision), found in paths.items()
            if kind == removed
        ]
        db.execute(
            f"CREATE OR REPLACE MACRO ledger_{macro}_rows(dir) AS TABLE {_balanced(branches)}"
        )


def _balanced(branches: list[str]) -> str:
    """A union whose depth is logarithmic, since the parser limits nesting."""
    if len(branches) == 1:
        return branches[0]
    half = len(branches) // 2
    return f"({_balanced(branches[:half])}) UNION ALL BY NAME ({_balanced(branches[half:])})"


def project(
    db: duckdb.DuckDBPyConnection, store: Store, before: Event | None, stamp: Event
) -> None:
    """Apply what lies between two generations' stamps; from None, create the relations first."""
    after, was_live = (before["number"], before["live"]) if before else (0, {})
    db.execute("SET enable_progress_bar = false; BEGIN")
    for schema in () if after else sql_files.texts("schema").values():
        db.execute(schema + sql_files.comments(schema))
    numbers = range(after + 1, stamp["number"] + 1)
    entries = map(store.journal.read, numbers) if after else store.journal.entries()[: len(numbers)]
    rows: Rows = defaultdict(list)
    for law in () if after else PUBLISHED.values():
        nested = {name: json.dumps(getattr(law, name)) for name in ("constants", "ranges")}
        rows["internal.published"].append(vars(law) | nested)
    for entry in entries:
        _apply(db, store, entry, rows)
    live = {
        key for key in (*was_live, *stamp["live"]) if was_live.get(key) != stamp["live"].get(key)
    }
    rows |= project_runs(db, store, {row["run"] for row in rows["run_history"]}, live)
    for relation, found in rows.items():
        if found:
            insert(db, relation, found)
    if not before or stamp["root"] != before["root"] or rows.keys() & _DATASET_RELATIONS:
        db.execute(sql_files.statements("project")["datasets"])
        _shard_macros(db, store)
    db.execute("COMMIT")
