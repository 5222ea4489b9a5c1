"""The documents of one step of a run that read a packed export in order."""

from collections.abc import Iterator

import numpy as np
from pyarrow import compute as pc

from dataledger.consumption.estimates import Sightings
from dataledger.consumption.windows import chosen
from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.events import ExportEvent
from dataledger.model.listings import BatchDocument, BatchPiece
from dataledger.model.run import RunDetails
from dataledger.query import Session
from dataledger.scaling.accounting import Batches
from dataledger.store import runs, seen, tables, tokenizers
from dataledger.store.root import Store
from dataledger.text.tokens import Tokenizer

_EXCERPT, _WHOLE = 300, 2**31
_PROBES, _LEAST_AGREEING = 3, 0.3
"""Windows across two documents are in neither, so fewer than all of a step's agree."""


def _export_of(store: Store, run: RunDetails) -> ExportEvent:
    name, export = run.run["run"], run.run["export"]
    found = [e for e in store.journal.events(ExportEvent, export_id=export) if e.index_starts]
    if not found:
        raise LedgerError(
            f"Run {name!r} names no packed export. Write one with `dataledger export"
            f" --context-length N`, and give its folder to the run as {option('--export')}."
        )
    return found[0]


def _pieces(store: Store, export: ExportEvent, batches: Batches, step: int) -> Iterator[BatchPiece]:
    """At the end of train, a run starts again."""
    starts = export.index_starts
    first, end = batches.tokens_after(step - 1), batches.tokens_after(step)
    for lap in range(first // starts[-1] * starts[-1], end, starts[-1]):
        low, high = first - lap, min(end - lap, starts[-1])
        is_within = (pc.field("start") < high) & (pc.field("start") + pc.field("tokens") > low)
        for name, start, stop in zip(export.files, starts, starts[1:], strict=False):
            if start >= high or low >= stop:
                continue
            for row in tables.get_table(store, name).filter(is_within).to_pylist():
                begins, ends = max(row["start"], low), min(row["start"] + row["tokens"], high)
                yield BatchPiece(
                    doc_id=row["doc_id"],
                    source_id=row["source_id"],
                    part=row.get("part"),
                    tokens=ends - begins,
                    from_token=begins - row["start"],
                    sequence=(begins - low) // (export.context_length or 1),
                )


def _with_texts(
    sql: Session, export: ExportEvent, rows: list[BatchPiece], most: int
) -> list[BatchDocument]:
    ids = [row["doc_id"] for row in rows]
    texts = sql.ask("runs.texts", revision=export.revision, ids=ids, most=most)
    source_of = {row["doc_id"]: row["source"] for row in texts}
    text_of = {row["doc_id"]: row["text"] for row in texts}
    return [
        {**row, "source": source_of.get(row["doc_id"]), "text": text_of.get(row["doc_id"])}
        for row in rows
    ]


def _doubt(
    store: Store, sql: Session, run: RunDetails, export: ExportEvent, batches: Batches, step: int
) -> str | None:
    """Why the run may not have read in order. If it was measured, the nearest steps tell."""
    event = runs.find(store, run.run["run"])
    kept = seen.trained_on(store, event, runs.replay(runs.log_bytes(store, event)))
    stated = run.run["tokenizer_revision"]
    pin = tokenizers.known(store, stated) if stated else None
    if not (kept and kept.rate and pin):
        if export.format == "megatron":
            return "Megatron shuffles its samples"
        return "it was imported, and trainers shuffle by default" if run.run["origin"] else None
    sightings, tokenizer = Sightings.of(kept), Tokenizer(store.get(pin.file))
    sightings = sightings.only(sightings.hits["hash"] < np.uint64(kept.streams[0].bound))
    times, owners = np.unique(sightings.times, return_inverse=True)
    nearest = sorted(range(len(times)), key=lambda at: abs(times[at] / kept.rate - step))[:_PROBES]
    agreeing = []
    for place in nearest:
        rows = list(_pieces(store, export, batches, kept.step_of(int(times[place])) or 1))
        ids = tokenizer.ids([row["text"] or "" for row in _with_texts(sql, export, rows, _WHOLE)])
        windows = chosen(
            np.concatenate([np.empty(0, np.uint32), *ids]), kept.streams[0].bound
        ).hashes
        agreeing += np.isin(sightings.hits["hash"][owners == place], windows).tolist()
    is_in_order = agreeing and np.mean(agreeing) >= _LEAST_AGREEING
    return None if is_in_order else "what it was seen to read there is not what stands there"


def batch(
    store: Store, sql: Session, run: RunDetails, step: int, *, in_order: bool
) -> list[BatchDocument]:
    name, export = run.run["run"], _export_of(store, run)
    last = run.run["steps"] or run.run["planned_steps"]
    if not run.run["batch_tokens"]:
        raise LedgerError(f"Run {name!r} has no {option('--batch-tokens')}.")
    if last and step > last and run.run["status"] == "finished":
        raise UsageError(f"Run {name!r} took {last:,} steps, from 1.")
    batches = Batches(run.run["batch_tokens"], run.curves.get("batch_tokens", {}))
    if not in_order and (doubt := _doubt(store, sql, run, export, batches, step)):
        raise LedgerError(
            f"Run {name!r} cannot be taken to have read its export in order: {doubt}. If you know"
            f" that it did, pass {option('--in-order', True)}."
        )
    return _with_texts(sql, export, list(_pieces(store, export, batches, step)), _EXCERPT)
