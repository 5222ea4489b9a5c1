"""Journal records into catalogue rows."""

import json
from collections import defaultdict
from typing import Any

import duckdb
import pyarrow as pa

from dataledger.scaling.laws import PUBLISHED
from dataledger.store import file_views, sql_files
from dataledger.store.folder import Store
from dataledger.store.journal import Entry, Event
from dataledger.store.run_projection import project_runs
from dataledger.store.tables import get_table

_DATASET_RELATIONS = {"internal.manifests", "internal.names", "internal.retirements"}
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
    db.register("stored", get_table(store, event["tally"]))
    for name in ("composition", "removals"):
        db.execute(sql_files.statements("project")[name], key)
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
            case "retire" | "restore":
                rows["internal.retirements"].append({**line, "file": event["manifest"]})
            case "provenance":
                key = _pick(event, "number", "revision")
                rows["internal.provenance"] += [key | note for note in event["inputs"]]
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
                if event["clean"] < event["items"]:
                    rows["internal.leak_files"].append({**event, "file": event["files"][0]})


def insert(db: duckdb.DuckDBPyConnection, relation: str, rows: list[dict[str, Any]]) -> None:
    """Append the relation's columns of each row; a column that a row lacks is NULL."""
    names = [column[0] for column in db.execute(f"FROM {relation} LIMIT 0").description]
    db.register("incoming", pa.table({name: [row.get(name) for row in rows] for name in names}))
    db.execute(f"INSERT INTO {relation} FROM incoming")
    db.unregister("incoming")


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
    moved = not before or stamp["root"] != before["root"]
    if moved or rows.keys() & _DATASET_RELATIONS:
        db.execute(sql_files.statements("project")["datasets"])
        file_views.list_shards(db, store)
    if moved or "internal.leak_files" in rows:
        file_views.list_leaks(db, store)
    db.execute("COMMIT")
