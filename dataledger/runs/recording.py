"""Add and correct runs. A correction is a new record; no record is ever changed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.runs import pinning, settings
from dataledger.runs.pinning import Mixture
from dataledger.store import revisions, runs
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.runs import Facts


def check_name(name: str) -> None:
    if not revisions.is_printable(name):
        raise UsageError(f"{name!r} cannot name a run: use printable text.")


def checkpoint(path: Path, step: int | None = None) -> Facts:
    """A file's hash, or for a folder the hash of its files' names and hashes."""

    def digest(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    inside = {str(f.relative_to(path)): digest(f) for f in path.rglob("*") if f.is_file()}
    found = sha256(canonical(inside)) if path.is_dir() else digest(path)
    return {"step": step, "path": str(path.absolute()), "sha256": found}


def described(
    store: Store, old: Facts, new: Facts, mixture: Mixture | None, execution: Execution | None
) -> Facts:
    """Old facts with new ones over them, pinned to the ledger."""
    old = dict(old)
    if "tokenizer" in new:
        old.pop("tokenizer_revision", None)
    if new.keys() & {"eval_set", "tokenizer"}:
        old.pop("eval_bytes_per_token", None)
    if "eval_set" in new:
        old.pop("eval_sha256", None)
    return pinning.pinned(store, settings.overlaid(old, new), mixture, execution)


def test_access(store: Store, name: str, facts: Facts, looks: int) -> list[Event]:
    """The access-log event for a run that measured a test loss `looks` times."""
    if not looks:
        return []
    ref = pinning.held_out(store, facts.get("test_set"), "test")
    label = f"{ref.name}:{ref.split}" if ref else facts.get("test_set", f"test set of run {name}")
    return [revisions.access(label, f"test loss of run {name}, values: {looks}", ref)]


def refuse_if_logging(store: Store, event: Event | None) -> None:
    if (
        event
        and event["facts"]["status"] == runs.LIVE
        and runs.is_logging(store, runs.log_key(event["run"]))
    ):
        raise LedgerError(f"Run {event['run']!r} is being logged by another process.")


def record(
    store: Store, name: str, given: Mapping[str, Any], execution: Execution, *, amend: bool
) -> None:
    """Add a run, or with `amend` change what is given and keep the rest."""
    check_name(name)
    given = dict(given)
    mixture, paths = given.pop("dataset", None), given.pop("checkpoints", ())
    new = settings.stated(given)
    before = runs.find(store, name) if amend else runs.latest(store).get(name)
    refuse_if_logging(store, before)
    old: Facts = (
        before["facts"] if before and (amend or before["facts"]["status"] == "planned") else {}
    )
    if not amend:
        new = {"status": "finished", **({"params_kind": "total"} if "params" in new else {}), **new}
    if paths:
        new["checkpoints"] = old.get("checkpoints", []) + [checkpoint(Path(p)) for p in paths]
    if mixture:
        store.require()
    with store.writing():
        facts = described(store, old, new, mixture, execution)
        log_file = before["files"][0] if before and before["files"] else None
        if before and old.get("status") == runs.LIVE:  # Its writer is gone; this seals its log.
            log_file = store.put("metrics", runs.log_bytes(store, before), "jsonl")
            facts["status"] = new.get("status", "interrupted")

        def events() -> list[Event]:
            now = runs.latest(store).get(name)
            if now and now["facts"] == facts:
                return []
            if now != before or (now and not old):
                raise LedgerError(
                    f"There is already a run {name!r}. Choose another name, or correct it with "
                    "`dataledger run amend`."
                )
            return [
                runs.run_event(name, facts, log_file),
                *test_access(store, name, facts, "test_loss" in new),
            ]

        store.journal.commit(events)
