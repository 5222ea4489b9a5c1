"""Journal records into catalogue rows."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial

import msgspec
from duckdb import DuckDBPyConnection as Connection

from dataledger import lazy
from dataledger.model import events
from dataledger.model.constants import SPAN_WINDOW
from dataledger.model.events import Event
from dataledger.model.values import Row
from dataledger.scaling.forms import FORMS
from dataledger.scaling.laws import PUBLISHED
from dataledger.store import audits, revisions, sql_files
from dataledger.store.catalogue import file_views
from dataledger.store.catalogue.list_history import ListHistories
from dataledger.store.catalogue.stamp import Stamp
from dataledger.store.journal import Entry
from dataledger.store.root import Store

with lazy.imports():
    import pyarrow as pa

    from dataledger.store import tables, tallies
    from dataledger.store.catalogue import run_projection

_DATASET_RELATIONS = {"internal.manifests", "internal.names", "internal.retirements"}
_AS_THEY_ARE: dict[type, str] = {
    events.NameEvent: "internal.names",
    events.EvalSetEvent: "eval_sets",
    events.AuditEvent: "audits",
    events.AccessEvent: "access_log",
    events.ExportEvent: "exports",
    events.PredictionEvent: "internal.recorded",
}
"""The events whose fields are the columns of a relation."""
_MOST_EVENTS = 1 << 30
Rows = defaultdict[str, list[Row]]


def _summary(event: Event, row: Row) -> str:
    """One line on what an event did."""
    subject = row.get("run") or row.get("name") or row.get("eval_set")
    tokenizer = event.tokenizer.name if isinstance(event, events.CountEvent) else None
    return " ".join(filter(None, [subject, (row.get("revision") or "")[:12], tokenizer]))


def _count(event: events.CountEvent, rows: Rows) -> None:
    pin = event.tokenizer
    key = {"revision": event.revision, "tokenizer": pin.name, "tokenizer_revision": pin.revision}
    rows["token_counts"] += [
        {**key, "hub_commit": pin.hub_commit, "stage": stage, **counts}
        for stage, counts in event.stages.items()
    ]
    rows["internal.counts"] += [{**key, "file": file} for file in event.tally_files]


def _tallies(db: Connection, store: Store, files: set[str]) -> None:
    known = db.execute("SELECT DISTINCT file FROM internal.counts").fetchall()
    for file in sorted(files.difference(name for (name,) in known)):
        db.register("stored", tables.get_table(store, file))
        db.execute(sql_files.statements("project")["tally"], {"file": file})
        db.unregister("stored")


def _part_tally(db: Connection, store: Store, event: Event) -> None:
    """Load what a mixture's count, or an export that drew from one, says of each part."""
    if isinstance(event, events.CountEvent) and event.parts:
        holder, tokenizer = event.revision, event.tokenizer.revision
        table = tallies.by_part(
            tallies.read(store, event), revisions.manifest(store, holder).shards
        )
    elif isinstance(event, events.ExportEvent) and event.drawn:
        holder, tokenizer = event.export_id, event.drawn.tokenizer_revision
        table = tables.get_table(store, event.drawn.tally)
    else:
        return
    if "written_tokens" not in table.schema.names:  # Each document stands once.
        table = table.append_column("written_documents", table["documents"])
        table = table.append_column("written_tokens", table["tokens"])
    key = {"holder": holder, "tokenizer": tokenizer}
    db.register("stored", table)
    db.execute(sql_files.statements("project")["forget_part_tally"], key)
    db.execute(sql_files.statements("project")["part_tally"], key)
    db.unregister("stored")


def _manifest(store: Store, file: str) -> Row:
    manifest = store.manifest(file)
    return {
        "file": file,
        "stored": store.get(file).decode(),
        "is_whole": not store.manifests.base(file),
        "format_version": manifest.format_version,
        "parent": manifest.parent,
        "documents": manifest.documents,
        "content_digest": manifest.content_digest,
        "dedup": manifest.deduplication.mode,
        "duplicate_rate": manifest.deduplication.rate,
    }


def _spans(store: Store, event: events.SpansEvent, position: int, rows: Rows) -> None:
    key = {"revision": event.revision, "tokenizer_revision": event.tokenizer.revision}
    slices = tables.get_table(store, event.files[0]).to_pylist()
    rows["repeated_spans"] += [{**key, "window": event.window, **each} for each in slices]
    repeated = sum(each["repeated_tokens"] for each in slices if each["split"] == "train")
    measure = {
        "position": position,
        "is_usual": event.window == SPAN_WINDOW,
        "repeated_tokens": repeated,
    }
    rows["internal.spans"].append({**key, **measure})


def _apply(
    store: Store,
    entry: Entry,
    place: int,
    stored: Callable[[], list[Row]],
    rows: Rows,
) -> None:
    """An event keeps the author and the time of the ledger that it was pulled from.

    `stored` gives the events as they were written, with no field that a later release added.
    """
    event = entry.events[place]
    author, source = (
        event.origin_record or entry,
        event.origin_record and event.origin_record.ledger,
    )
    row = events.encoded(event) | {"number": entry.number, "time": author.time, "user": author.user}
    row["position"] = position = entry.number * _MOST_EVENTS + place
    if isinstance(event, events.AuditEvent):
        row["own_split"] = audits.own_split(store, event)
    record = {"summary": _summary(event, row), "sha256": entry.sha256, "pulled_from": source}
    rows["journal"].append(row | record)
    if relation := _AS_THEY_ARE.get(type(event)):
        rows[relation].append(row)
    match event:
        case events.RevisionEvent():
            rows["internal.manifests"].append(row | _manifest(store, event.manifest))
        case events.RetireEvent(manifest=file) | events.RestoreEvent(manifest=file):
            rows["internal.retirements"].append(row | {"file": file})
        case events.ProvenanceEvent():
            rows["internal.provenance"] += [row | events.encoded(note) for note in event.inputs]
        case events.CountEvent():
            _count(event, rows)
        case events.SpansEvent():
            _spans(store, event, position, rows)
        case events.ScoresEvent():
            rows["internal.score_names"] += [row | {"name": name} for name in event.names]
            rows["internal.score_files"] += [row | {"file": file} for file in event.files]
        case events.ExportEvent() if event.drawn:
            rows["internal.exported_files"] += [row | {"file": f} for f in event.drawn.documents]
        case events.TakedownEvent():
            rows["takedowns"].append(row | {"successors": json.dumps(event.successors)})
        case events.RunEvent():
            rows["run_history"].append(row | {"facts": json.dumps(row["facts"])})
        case events.FitEvent():
            rows["internal.fits"].append(row | {"fit": json.dumps(stored()[place]["fit"])})
        case events.AuditEvent() if event.clean < event.items:
            rows["internal.leak_files"].append(row | {"file": event.files[0]})


def _insert(db: Connection, relation: str, rows: list[Row]) -> None:
    """Append the relation's columns of each row; a column that a row lacks is NULL."""
    names = [column[0] for column in db.execute(f"FROM {relation} LIMIT 0").description]
    db.register("incoming", pa.table({name: [row.get(name) for row in rows] for name in names}))
    db.execute(f"INSERT INTO {relation} FROM incoming")
    db.unregister("incoming")


def create(db: Connection) -> None:
    """The relations of a ledger with no record."""
    cases = (f"WHEN '{form.name}' THEN {form.sql}" for form in FORMS.values() if form.sql)
    formulas = re.sub(r"\$(\w+)", r"law_constant(c, '\1')", "\n".join(cases))
    db.execute("BEGIN")
    for schema in sql_files.texts("schema").values():
        db.execute(schema.replace("{forms}", formulas) + sql_files.comments(schema))
    laws = [
        msgspec.structs.asdict(law)
        | {"constants": json.dumps(law.constants), "ranges": json.dumps(law.ranges)}
        for law in PUBLISHED.values()
    ]
    _insert(db, "internal.published", laws)
    db.execute("COMMIT")


def project(db: Connection, store: Store, before: Stamp | None, stamp: Stamp) -> None:
    """Apply what lies between two generations' stamps; from None, all to what `create` made.

    What a transaction has staged is applied too.
    """
    rows: Rows = defaultdict(list)
    db.execute("SET enable_progress_bar = false; BEGIN")
    if before:
        entries = [store.journal.read(n) for n in range(before.number + 1, stamp.number + 1)]
    else:
        entries = store.journal.entries()[: stamp.number]
    if store.journal.staged:
        entries.append(store.journal.staged_entry(stamp.number + 1))
    for entry in entries:
        stored = cache(partial(store.journal.stored_events, entry.number))
        for place in range(len(entry.events)):
            _apply(store, entry, place, stored, rows)
            _part_tally(db, store, entry.events[place])
    if made := rows.get("internal.manifests"):
        histories = ListHistories(db, store.manifests)
        for row in made:
            histories.add(row["file"])
        rows |= {f"internal.{name}": found for name, found in histories.rows.items()}
    if counts := rows.get("internal.counts"):
        _tallies(db, store, {row["file"] for row in counts})
    was_live = before.live if before else {}
    live = {key for key in (*was_live, *stamp.live) if was_live.get(key) != stamp.live.get(key)}
    changed = {
        row["run"] for relation in ("run_history", "internal.recorded") for row in rows[relation]
    }
    has_sample = any(row["kind"] == "windows" for row in rows["journal"])
    if changed or live or has_sample:
        rows |= run_projection.project_runs(db, store, changed, live, has_new_sample=has_sample)
    for relation, found in rows.items():
        if found:
            _insert(db, relation, found)
    if rows["run_datasets"] or rows["internal.spans"]:
        db.execute(sql_files.statements("project")["novel_tokens"])
    moved = not before or stamp.root != before.root
    if moved or rows.keys() & _DATASET_RELATIONS:
        db.execute(sql_files.statements("project")["named"])
        file_views.list_shards(db, store)
        file_views.list_names(db)
    if moved or "internal.leak_files" in rows:
        file_views.list_leaks(db, store)
    if moved or "internal.exported_files" in rows:
        file_views.list_exported(db, store)
    if moved or "internal.score_files" in rows:
        file_views.list_scores(db, store)
    db.execute("COMMIT")
