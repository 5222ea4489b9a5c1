"""Measure a live run's data, in a process other than the trainer's: its counts and its windows."""

import subprocess
import sys
from pathlib import Path

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.execution import Execution, tune_process
from dataledger.model.events import Event, RunEvent, encoded
from dataledger.runs import pinning
from dataledger.store import runs
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.runs import window_samples


def start(store: Store, name: str, execution: Execution) -> "subprocess.Popen[str]":
    """It outlives a trainer that is killed. Its standard error says why it failed."""
    how = [execution.engine, str(execution.processes), str(execution.memory)]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(store.root), name, *how],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def complete(store: Store, name: str, execution: Execution) -> None:
    def events() -> list[Event]:
        latest = runs.find(store, name)
        facts = pinning.pinned(store, latest.facts, None, None)
        return (
            []
            if encoded(facts) == encoded(latest.facts)
            else [RunEvent(name, facts, files=latest.files)]
        )

    with store.writing():
        pinning.pinned(store, runs.find(store, name).facts, None, execution)
        store.journal.commit(events)
    if runs.seen_folder(store, name).exists():
        window_samples.ensure(store, name, execution)


if __name__ == "__main__":
    tune_process()
    root, run, engine, workers, memory = sys.argv[1:]
    try:
        complete(Store(Path(root)), run, Execution(int(workers), int(memory), engine=engine))
    except (LedgerError, OSError) as error:
        sys.exit(str(error))
