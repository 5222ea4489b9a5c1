"""Runs that read an export: what its side file pins, and the documents of a step."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dataledger import lazy
from dataledger.errors import InputError, LedgerError, UsageError, option
from dataledger.model.constants import SIDE_FILE
from dataledger.model.events import ExportEvent
from dataledger.model.run import RunDetails
from dataledger.model.values import Json, JsonObject, Row
from dataledger.scaling.accounting import Batches
from dataledger.store.root import Store

with lazy.imports():
    from pyarrow import compute as pc

    from dataledger.store import tables


if TYPE_CHECKING:
    from dataledger.query import Session

_EXCERPT = 300


def with_export(given: Mapping[str, Json]) -> JsonObject:
    """The settings with those of the export that they name. Its folder gives way to its id."""
    if not given.get("export"):
        return dict(given)
    path = Path(given["export"]).expanduser()
    path = path / SIDE_FILE if path.is_dir() else path
    try:
        facts = json.loads(path.read_bytes())
        ref = f"{facts['name']}@{facts['revision']}"
        fixed = {
            "dataset": ref,
            "tokenizer": facts["tokenizer_revision"],
            "special_tokens_per_doc": int(facts["eod"] is not None) if facts["dtype"] else None,
        }
        usual = {
            "context_length": facts.get("context_length"),
            "eval_set": f"{ref}:validation" if "validation" in facts["splits"] else None,
        }
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not the {SIDE_FILE} of an export.") from None
    stated = {key: value for key, value in given.items() if value is not None}
    if twice := [
        key for key, value in fixed.items() if value is not None and stated.get(key, value) != value
    ]:
        raise UsageError(f"{option('--export')} says what {twice[0]} is. Leave out one of the two.")
    return usual | fixed | stated | {"export": facts.get("export_id")}


def _export_of(store: Store, run: RunDetails) -> ExportEvent:
    name, export = run.run["run"], run.run["export"]
    found = [e for e in store.journal.events(ExportEvent, export_id=export) if e.index_starts]
    if not found:
        raise LedgerError(
            f"Run {name!r} names no packed export. Write one with `dataledger export"
            f" --context-length N`, and give its folder to the run as {option('--export')}."
        )
    return found[0]


def batch(store: Store, sql: "Session", run: RunDetails, step: int) -> list[Row]:
    """The run is taken to read train in order, and to start again at its end."""
    export, last = _export_of(store, run), run.run["steps"] or run.run["planned_steps"]
    if not run.run["batch_tokens"]:
        raise LedgerError(f"Run {run.run['run']!r} has no {option('--batch-tokens')}.")
    if last and step > last and run.run["status"] == "finished":
        raise UsageError(f"Run {run.run['run']!r} took {last:,} steps, from 1.")
    batches, starts = (
        Batches(run.run["batch_tokens"], run.curves.get("batch_tokens", {})),
        export.index_starts,
    )
    first, end, rows = batches.tokens_after(step - 1), batches.tokens_after(step), []
    for lap in range(first // starts[-1] * starts[-1], end, starts[-1]):
        low, high = first - lap, end - lap
        for name, start, stop in zip(export.files, starts, starts[1:], strict=False):
            if start < high and low < stop:
                table = tables.get_table(store, name)
                seen = table.filter(
                    (pc.field("start") < high) & (pc.field("start") + pc.field("tokens") > low)
                )
                for row in seen.to_pylist():
                    begins, ends = max(row["start"], low), min(row["start"] + row["tokens"], high)
                    skipped = begins - row.pop("start")
                    rows.append(
                        row
                        | {
                            "tokens": ends - begins,
                            "from_token": skipped,
                            "sequence": (begins - low) // (export.context_length or 1),
                        }
                    )
    texts = sql.ask(
        "runs.texts", revision=export.revision, ids=[row["doc_id"] for row in rows], most=_EXCERPT
    )
    known = {row.pop("doc_id"): row for row in texts}
    return [row | known.get(row["doc_id"], {"source": None, "text": None}) for row in rows]
