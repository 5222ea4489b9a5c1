"""Add and correct runs. A correction is a new record; no record is ever changed."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.model.events import AccessEvent, Event, RunEvent, encoded
from dataledger.model.run import LIVE, Checkpoint, Mixture, RunFacts
from dataledger.model.values import Json
from dataledger.runs import pinning, stages
from dataledger.runs.facts import facts_of, overlaid
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions, runs
from dataledger.store.root import Store


def check_name(name: str) -> None:
    if not revisions.is_printable(name):
        raise UsageError(f"{name!r} cannot name a run: use printable text.")


def checkpoint(path: Path, step: int | None = None) -> Checkpoint:
    """A file's hash, or for a folder the hash of its files' names and hashes."""

    def digest(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    inside = {str(f.relative_to(path)): digest(f) for f in path.rglob("*") if f.is_file()}
    found = sha256(canonical(inside)) if path.is_dir() else digest(path)
    return Checkpoint(step, str(path.absolute()), found)


def described(
    store: Store,
    name: str,
    old: RunFacts,
    new: RunFacts,
    mixture: Mixture | None,
    execution: Execution | None,
) -> RunFacts:
    """Old facts with new ones over them, pinned to the ledger."""
    if new.tokenizer:
        old = old.but(tokenizer_revision=None, eval_bytes_per_token=None)
    if new.eval_set:
        old = old.but(eval_sha256=None, eval_bytes_per_token=None)
    facts = overlaid(old, new)
    if new.parent_run:
        facts = stages.with_parent(store, name, facts, new.parent_run)
    return pinning.pinned(store, facts, mixture, execution)


def test_access(store: Store, name: str, facts: RunFacts, looks: int) -> list[Event]:
    """The access-log event for a run that measured a test loss `looks` times."""
    if not looks:
        return []
    ref = pinning.held_out(store, facts.test_set, "test")
    label = f"{ref.name}:{ref.split}" if ref else facts.test_set or f"test set of run {name}"
    return [AccessEvent.of(label, f"test loss of run {name}, values: {looks}", ref)]


def refuse_if_logging(store: Store, event: RunEvent | None) -> None:
    if event and event.facts.status == LIVE and runs.is_logging(store, runs.log_key(event.run)):
        raise LedgerError(f"Run {event.run!r} is being logged by another process.")


def refuse_if_archived(event: RunEvent | None) -> None:
    if event and event.facts.archived:
        raise LedgerError(
            f"Run {event.run!r} is archived. `dataledger run archive --undo` brings it back."
        )


def archive(store: Store, names: Sequence[str], *, undo: bool) -> list[str]:
    """Returns the runs whose state changed."""
    changed: list[RunEvent] = []

    def events() -> list[RunEvent]:
        changed.clear()
        for event in (runs.find(store, name) for name in dict.fromkeys(names)):
            refuse_if_logging(store, event)
            if not undo:
                stages.refuse_if_continued(store, event.run, set(names))
            if bool(event.facts.archived) == undo:
                facts = event.facts.but(archived=None if undo else True)
                changed.append(RunEvent(event.run, facts, files=event.files))
        return changed

    store.journal.commit(events)
    return [event.run for event in changed]


def record(
    store: Store, name: str, given: Mapping[str, Json], execution: Execution, *, amend: bool
) -> None:
    """Add a run, or with `amend` change what is given and keep the rest."""
    check_name(name)
    given = dict(given)
    mixture, paths = given.pop("dataset", None), given.pop("checkpoints", ())
    new = facts_of(given)
    before = runs.find(store, name) if amend else runs.latest(store).get(name)
    refuse_if_logging(store, before)
    refuse_if_archived(before)
    continued = before if before and (amend or before.facts.status == "planned") else None
    old = continued.facts if continued else RunFacts()
    if not amend:
        new = RunFacts(status="finished", params_kind="total" if new.params else None).under(new)
    if paths:
        new.checkpoints = [*(old.checkpoints or ()), *(checkpoint(Path(path)) for path in paths)]
    if mixture:
        store.require()
    with store.transaction() as store:
        facts = described(store, name, old, new, mixture, execution)
        log_file = before.files[0] if before and before.files else None
        if before and old.status == LIVE:  # Its writer is gone; this seals its log.
            log_file = store.put("metrics", runs.log_bytes(store, before), "jsonl")
            facts.status = new.status or "interrupted"

        def events() -> list[Event]:
            now = runs.latest(store).get(name)
            if now and encoded(now.facts) == encoded(facts):
                return []
            if now is not continued:
                raise LedgerError(
                    f"There is already a run {name!r}. Choose another name, or correct it with "
                    "`dataledger run amend`."
                )
            uses = test_access(store, name, facts, int(new.test_loss is not None))
            return [runs.run_event(name, facts, log_file), *uses]

        store.journal.commit(events)
