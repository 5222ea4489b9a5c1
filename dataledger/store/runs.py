"""Runs in the journal, and their logs.

Each `run` event states all that is known of a run, and takes the place of the one before it. A log
is JSON lines: `[step, {name: value}]` for metrics, or an object for a note.
"""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dataledger.errors import LedgerError
from dataledger.model.events import RunEvent
from dataledger.model.run import LIVE, Checkpoint, Curves, RunFacts
from dataledger.storage import files
from dataledger.store.root import Store

encode_line = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def log_key(name: str) -> str:
    return files.sha256(name.encode())[:32]


def live_path(store: Store, key: str) -> Path:
    return store.root / "live" / f"{key}.jsonl"


def lock_path(store: Store, key: str) -> Path:
    """Held for as long as a process is logging the run."""
    return store.lock_path(f"run-{key}")


def is_logging(store: Store, key: str) -> bool:
    with suppress(OSError), files.locked(lock_path(store, key), shared=True, wait=False) as free:
        return not free
    return False


def seen_folder(store: Store, name: str) -> Path:
    """Where each rank of a run keeps a file of what it saw, until the run is finished."""
    return store.root / "live" / f"{log_key(name)}.seen"


def live_logs(store: Store) -> dict[str, list[int]]:
    """For each run with unsealed files: numbers that change when those do, or its writer dies."""
    found: defaultdict[str, list[int]] = defaultdict(list)
    for path in sorted((store.root / "live").glob("*.*")):
        with suppress(FileNotFoundError):
            if path.suffix == ".jsonl":
                found[path.stem] += [path.stat().st_size, int(is_logging(store, path.stem))]
            elif path.suffix == ".seen":
                ranks = [each.stat() for each in path.glob("*.rank")]
                found[path.stem].append(sum(e.st_size + e.st_mtime_ns % 10**12 for e in ranks))
    return dict(found)


def latest(store: Store) -> dict[str, RunEvent]:
    return {event.run: event for event in store.journal.events(RunEvent)}


def find(store: Store, name: str) -> RunEvent:
    store.require()
    if name not in (known := latest(store)):
        raise LedgerError(f"There is no run {name!r}. `dataledger run list` lists them.")
    return known[name]


def run_event(name: str, facts: RunFacts, log_file: str | None = None) -> RunEvent:
    return RunEvent(name, facts, files=[file for file in (log_file, facts.seen) if file])


def put_curves(store: Store, curves: Curves) -> str | None:
    """Store imported curves as a sealed log."""
    steps: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for name, curve in sorted(curves.items()):
        for step, value in curve.items():
            steps[step][name] = value
    lines = "".join(encode_line(line) + "\n" for line in sorted(steps.items()))
    return store.put("metrics", lines.encode(), "jsonl") if lines else None


def log_bytes(store: Store, event: RunEvent) -> bytes:
    if event.facts.status != LIVE:
        return store.get(event.files[0]) if event.files else b""
    try:
        return live_path(store, log_key(event.run)).read_bytes()
    except FileNotFoundError:
        return b""


@dataclass
class Log:
    """What a log comes to. `seconds` is the wall-clock time of all its attempts."""

    curves: Curves = field(default_factory=lambda: defaultdict(dict))
    seconds: float | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)
    attempts: list[float] = field(default_factory=list)
    """When each began, in seconds since 1970. Logs before format 3 have True for that."""

    def extend(self, lines: list[tuple[int, dict[str, float]]]) -> None:
        """Add one attempt. It abandons what earlier ones logged past the step it resumed from."""
        if not lines:
            return
        first = next((step for step, values in lines if "train_loss" in values), lines[0][0])
        for name, curve in self.curves.items():
            self.curves[name] = {step: value for step, value in curve.items() if step <= first}
        for step, values in lines:
            for name, value in values.items():
                self.curves[name][step] = value


def replay(data: bytes) -> Log:
    """Read a log. A step logged again replaces its value, and a line torn by a kill is dropped."""
    log = Log()
    attempt: list[tuple[int, dict[str, float]]] = []
    for text in data.decode(errors="replace").split("\n")[:-1]:
        with suppress(ValueError):
            if isinstance(line := json.loads(text), list):
                attempt.append((line[0], line[1]))
            elif "attempt" in line:
                log.extend(attempt)
                attempt = []
                log.attempts.append(float(line["attempt"]))
            else:
                log.seconds = line.get("facts", {}).get("seconds", log.seconds)
                log.checkpoints += [Checkpoint(**each) for each in line.get("checkpoints", ())]
    log.extend(attempt)
    log.curves = {name: dict(sorted(curve.items())) for name, curve in log.curves.items() if curve}
    return log
