"""The logger for training scripts: a line appended to a file for each call, and nothing more."""

import atexit
import logging
import operator
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.events import encoded
from dataledger.model.run import LIVE, RunFacts
from dataledger.model.values import Json, JsonObject
from dataledger.runs import completing, pinning, recording
from dataledger.runs.facts import facts_of
from dataledger.runs.ranks import own_rank
from dataledger.runs.watching import Watched
from dataledger.settings.declaring import one_of
from dataledger.settings.keywords import takes_run_settings
from dataledger.storage import files
from dataledger.store import runs
from dataledger.store.root import Store
from dataledger.store.runs import encode_line

with lazy.imports():
    from dataledger.consumption import streams
    from dataledger.runs import meter
    from dataledger.store import seen

B = TypeVar("B")
log = logging.getLogger(__name__)
_MOST_UNWRITTEN = 100_000
_CLOCK_SECONDS = 10
_EXIT_WAIT_SECONDS = 10
_ENDS = ("interrupted", "failed", "finished")
_OUTCOMES = ("steps", "tokens", "flops", "train_loss", "val_loss", "test_loss", "losses")
_FIXED = ("params", "tokenizer_revision", "seed")


@cache
def _refresh_at_exit(root: Path) -> None:
    """Have another process bring ledger.duckdb up to date once this one is done."""

    def refresh() -> None:
        command = [sys.executable, "-m", "dataledger", "--ledger", str(root), "sql", "SELECT 1"]
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, capture_output=True, timeout=_EXIT_WAIT_SECONDS, check=False)

    atexit.register(refresh)


class Run:
    """A live run. A failure is one warning, and training goes on.

    Leaving a `with` block finishes it, as `failed` if by an exception.
    """

    def __init__(self, name: str, ledger: Store | None = None, rank: int = 0) -> None:
        self.name = name
        self._ledger, self._rank, self._began = ledger, rank, time.time()
        """Every rank has the `_ledger` until it finishes. Only rank 0 has a `_store` to log to."""
        self._meter: meter.Meter | None = None
        self._last_step: int | None = None
        self.resumed_from: int | None = None
        """The last step that an earlier attempt logged."""
        self._store: Store | None = None
        self._facts = RunFacts()
        self._descriptor = -1
        self._held = ExitStack()
        self._unwritten: deque[bytes] = deque(maxlen=_MOST_UNWRITTEN)
        self._warned: set[str] = set()
        self._hashing: list[threading.Thread] = []
        self._measuring: list[subprocess.Popen[str]] = []
        self._execution = Execution()
        self._once: dict[str, float] = {}
        self._process = os.getpid()
        self._started = self._clocked = time.monotonic()

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def _warn(self, subject: str, cause: object) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            log.warning(
                "Run %s: could not record %s (%s). Training goes on.", self.name, subject, cause
            )

    @contextmanager
    def _quietly(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(subject, error)

    def _append(self, entry: object) -> None:
        """Once this returns, a kill cannot lose the line. If it fails, the next call retries."""
        line = (encode_line(entry) + "\n").encode()
        try:
            while self._unwritten:
                self._write(b"\n" + self._unwritten[0])  # The newline closes any torn line.
                self._unwritten.popleft()
            self._write(line)
        except OSError as error:
            self._unwritten.append(line)
            self._warn("metrics for now", error)

    def _write(self, data: bytes) -> None:
        if os.write(self._descriptor, data) < len(data):
            raise OSError("the disk is full")

    def _clock(self) -> None:
        self._clocked = time.monotonic()
        self._append({"facts": {"seconds": self._clocked - self._started}})

    def log(self, step: int, metrics: Mapping[str, Json] | None = None, /, **more: Json) -> None:
        """Record numbers at a step, the count of optimizer steps done so far.

        `batch_tokens=` changes B from this step on.
        """
        try:
            if not 0 <= (number := int(step)) < 2**63:
                raise ValueError(f"step {step} is out of range")
            if self._meter and number != self._last_step:
                self._meter.mark(number)
            self._last_step = number
            if self._descriptor < 0 or not (metrics or more):
                return
            values, self._once = self._once, {}
            for name, value in ({**metrics, **more} if metrics else more).items():
                try:
                    if value is not None:
                        values[name] = float(value.item() if hasattr(value, "item") else value)
                except Exception as error:
                    self._warn(f"the metric {name!r}", error)
            self._append((number, values))
            if "val_loss" in values and (label := self._usual_eval_set()):
                self.update(eval_set=label)
            if time.monotonic() - self._clocked > _CLOCK_SECONDS:
                self._clock()
        except Exception as error:
            self._warn("a step", error)

    def _usual_eval_set(self) -> str | None:
        """What a validation loss is taken to be measured on, if the run has not said."""
        if self._facts.eval_set or not self._store:
            return None
        return pinning.own_validation(self._store, self._facts)

    def _prepare_to_compare(self) -> None:
        """Tell the ranks what to watch for, or have another process find that out."""
        store, facts = self._store, self._facts
        if store and facts.datasets and not seen.share_watch_list(store, self.name, facts):
            self._measuring.append(completing.start(store, self.name, self._execution))

    def _saw(self, batch: Any, mask: Any = None, labels: Any = None, *, is_watched: bool) -> None:
        try:
            if not self._ledger or os.getpid() != self._process:
                return
            if not self._meter:
                stream = streams.Stream(rank=self._rank, started=self._began)
                self._meter = meter.Meter(
                    self._ledger, self.name, stream, self._quietly, self._prepare_to_compare
                )
                if self._last_step is not None:
                    self._meter.mark(self._last_step)
            self._meter.add(batch, mask, labels, is_watched=is_watched)
        except Exception as error:
            self._warn("a batch", error)

    def saw(self, input_ids: Any, attention_mask: Any = None, labels: Any = None) -> None:
        """Measure a batch that the model is trained on. Call it on every rank.

        It takes arrays or tensors, or a mapping of them. The mask, else the labels, show padding.
        """
        self._saw(input_ids, attention_mask, labels, is_watched=False)

    def watch(self, loader: Iterable[B]) -> Watched[B]:
        """The loader, with `saw` called on each batch that it gives."""
        return Watched(loader, partial(self._saw, is_watched=True))

    @takes_run_settings
    def update(self, **given: Json) -> None:
        """State more of the run, with the settings of `start_run`."""
        with self._quietly("new settings"):
            if self._store:
                mixture = given.pop("dataset", None)
                new = facts_of(given)
                self._facts = recording.described(
                    self._store, self.name, self._facts, new, mixture, None
                )
                self._state(self._store)

    def _state(self, store: Store) -> None:
        """Commit the facts, and have another process measure what the ledger lacks for them."""
        event = runs.run_event(self.name, self._facts.but(status=LIVE))
        store.journal.commit(lambda: [event])
        if self._facts.pending:
            self._measuring.append(completing.start(store, self.name, self._execution))

    def _await_measures(self) -> None:
        while self._measuring:
            process = self._measuring.pop()
            said = process.communicate()[1].strip()
            if process.returncode:
                self._warn("the counts of its data", said.split("\n")[-1])

    def checkpoint(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """Record a saved file or folder by its hash, which is worked out in the background."""

        def record() -> None:
            with self._quietly(f"the checkpoint {path}"):
                number = None if step is None else operator.index(step)
                self._append({"checkpoints": [encoded(recording.checkpoint(Path(path), number))]})

        with self._quietly("a checkpoint"):
            if self._meter:
                self._meter.save()
            if self._store:
                self._hashing.append(threading.Thread(target=record))
                self._hashing[-1].start()

    @takes_run_settings
    def finish(self, status: str = "finished", **given: Json) -> None:
        """Seal the log. `steps=` gives S if the last step was not logged.

        It waits for any count of the run's data, and raises only for an unknown `status`.
        """
        ended = facts_of({"status": one_of(*_ENDS)(status, "The status")})
        if not (ledger := self._ledger) or os.getpid() != self._process:
            return
        if self._meter:
            self._meter.close()
        if self._store:
            self._end(self._store, ended, given)
        self._ledger, self._meter = None, None
        if runs.seen_folder(ledger, self.name).exists():
            with self._quietly("the sealing of what it saw"):
                seen.seal(ledger, self.name)

    def _end(self, store: Store, ended: RunFacts, given: JsonObject) -> None:
        self._clock()
        if "val_loss" in given and (label := self._usual_eval_set()):
            given = {"eval_set": label} | given
        for name, value in given.items():  # One at a time, so that a mistake loses no other.
            with self._quietly(f"the setting {name}"):
                new = facts_of({name: value})
                self._facts = recording.described(store, self.name, self._facts, new, None, None)
        with self._quietly("the counts of its data"):
            if self._facts.pending and not self._measuring:
                self._state(store)
            self._await_measures()
            if runs.seen_folder(store, self.name).exists():
                self._prepare_to_compare()
                self._await_measures()
            self._facts = recording.described(store, self.name, self._facts, RunFacts(), None, None)
        self._facts = self._facts.under(ended)
        with self._quietly("its end"), self._held, store.writing():
            for thread in self._hashing:
                thread.join()
            path = runs.live_path(store, runs.log_key(self.name))
            data = b"\n".join([path.read_bytes(), *self._unwritten])
            event = runs.run_event(self.name, self._facts, store.put("metrics", data, "jsonl"))
            uses = recording.test_access(store, self.name, self._facts, data.count(b'"test_loss":'))
            store.journal.commit(lambda: [event, *uses])
            path.unlink()
        self._store, self._descriptor = None, -1

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        clean = error is None or (isinstance(error, SystemExit) and not error.code)
        self.finish("finished" if clean else "failed")

    def _lock(self, store: Store) -> None:
        for _ in range(50):  # A query that asks whether the run is alive holds the lock briefly.
            with ExitStack() as attempt:
                path = runs.lock_path(store, runs.log_key(self.name))
                if attempt.enter_context(files.locked(path, wait=False)):
                    self._held.enter_context(attempt.pop_all())
                    return
            time.sleep(0.01)
        raise LedgerError(f"Run {self.name!r} is being logged by another process.")

    def _open(self, store: Store, given: JsonObject, resume: bool, execution: Execution) -> None:
        given["planned_steps"] = given.pop("steps", given.get("planned_steps"))
        mixture, new = given.pop("dataset", None), facts_of(given)
        self._lock(store)
        before = runs.latest(store).get(self.name)
        recording.refuse_if_archived(before)
        old = before.facts if before else RunFacts(status="planned")
        if old.status == "finished" and not resume:
            raise LedgerError(
                f"Run {self.name!r} is finished. Choose another name, or pass resume=True."
            )
        old = old.but(**dict.fromkeys(_OUTCOMES))
        kind = "total" if new.params and not old.params_kind else None
        new = RunFacts(params_kind=kind).under(new).but(status=LIVE)
        facts = recording.described(store, self.name, old, new, mixture, None)
        data = runs.log_bytes(store, before) if before else b""
        if old.status != "planned":
            _check_same_run(self.name, old, facts)
            earlier = runs.replay(data)
            self.resumed_from = max((max(curve) for curve in earlier.curves.values()), default=None)
            self._started -= earlier.seconds or 0
            if old.batch_tokens and facts.batch_tokens and old.batch_tokens != facts.batch_tokens:
                self._once["batch_tokens"], facts.batch_tokens = (
                    facts.batch_tokens,
                    old.batch_tokens,
                )
        path = runs.live_path(store, runs.log_key(self.name))
        attempt = f"\n{encode_line({'attempt': self._began})}\n".encode()
        files.overwrite(path, data + attempt, flush=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._held.callback(os.close, descriptor)
        self._facts, self._execution = facts, execution
        self._state(store)
        self._store, self._descriptor = store, descriptor
        _refresh_at_exit(store.root)


def _check_same_run(name: str, old: RunFacts, new: RunFacts) -> None:
    def identity(facts: RunFacts) -> dict[str, object]:
        is_weighed = not (old.pending or new.pending)
        mixture = {each.revision: is_weighed and each.weight for each in facts.datasets or ()}
        return {key: getattr(facts, key) for key in _FIXED} | {"dataset": mixture or None}

    before, now = identity(old), identity(new)
    if changed := [key for key, value in before.items() if value is not None and value != now[key]]:
        raise LedgerError(
            f"Run {name!r} was started with another {' and '.join(changed)}: "
            f"{', '.join(str(before[key]) for key in changed)}. Give the same, or another name."
        )


def start_run(
    store: Store,
    name: str,
    given: JsonObject,
    execution: Execution,
    *,
    resume: bool,
    rank: int | None,
) -> Run:
    """A mistake in the arguments raises, before any training; a failing disk only warns."""
    recording.check_name(name)
    run = Run(name, store, rank := own_rank() if rank is None else rank)
    if rank == 0:
        if given.get("dataset"):
            store.require()
        with ExitStack() as undo:
            undo.callback(run._held.close)
            try:
                with store.writing():
                    run._open(store, given, resume, execution)
                undo.pop_all()
            except OSError as error:
                run._warn("its start, so nothing is logged", error)
    return run
