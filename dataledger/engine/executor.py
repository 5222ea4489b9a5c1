"""The engine's two operations, map and shuffle. Subclasses say where the tasks run."""

import enum
import itertools
import logging
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from dataledger.engine import shuffle
from dataledger.engine.shuffle import Partition, Shuffled, Writer
from dataledger.engine.usage import Spent, Usage, metered
from dataledger.execution import ByteCount, Execution
from dataledger.model.profile import StageCost
from dataledger.storage.folder import Folder

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger(__name__)
SHUFFLES = "shuffles"
"""The folder of a job's scratch that holds them. No later attempt reads what is there."""
_WRITERS_A_WORKER = 2
_POLL_SECONDS = 0.1


class Pause(enum.Enum):
    NOT_YET = enum.auto()
    """Stands among a flow's tasks where there is none now, but may be once others have run."""


Task = Callable[[], R]
"""A function with its arguments, as `functools.partial` makes it. It must be safe to run twice."""
Tasks = Iterable[Task[R] | Literal[Pause.NOT_YET]]


class Outcome(NamedTuple, Generic[R]):
    """A task's result. From another process, it brings its warnings and its cost home."""

    result: R
    warnings: Sequence[str] = ()
    usage: Usage | None = None


def grouped(items: Iterable[T], weight: Callable[[T], float], most: float) -> list[list[T]]:
    """Consecutive items, in groups that each end once they weigh `most`."""
    groups: list[list[T]] = []
    total = most
    for item in items:
        if total >= most:
            groups.append([])
            total = 0
        groups[-1].append(item)
        total += weight(item)
    return groups


def divided(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Consecutive items, in at most so many groups of about one length."""
    count = min(most, len(items))
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def call(task: Task[R]) -> Outcome[R]:
    """Run a task in a worker process."""
    logger, held = logging.getLogger("dataledger"), BufferingHandler(1000)
    logger.addHandler(held)
    try:
        with metered() as usage:
            result = task()
        return Outcome(result, [record.getMessage() for record in held.buffer], usage)
    finally:
        logger.removeHandler(held)


class Shared(Generic[T]):
    """A value that many tasks read."""

    def __init__(self, get: Callable[[], T]) -> None:
        self.get = get


class Executor:
    """Runs tasks in this process, and measures each stage."""

    def __init__(self, execution: Execution, workers: int = 1) -> None:
        self.execution, self.workers = execution, workers
        self._spent: dict[str, Spent] = {}

    @property
    def costs(self) -> list[StageCost]:
        return [spent.cost(name) for name, spent in self._spent.items()]

    @contextmanager
    def stage(self, name: str, total: float = 1) -> Iterator[None]:
        self.report(name, 0, total)
        spent = self._spent.setdefault(name, Spent(0, Usage(), Usage()))
        start = time.perf_counter()
        with metered() as usage:
            yield
        spent.seconds += time.perf_counter() - start
        spent.driver.add(usage)
        self.report(name, total, total)

    def share(self, value: T) -> Shared[T]:
        return Shared(lambda: value)

    def report(self, name: str, done: float, total: float) -> None:
        if self.execution.progress:
            self.execution.progress(name, done, total)

    def partitions(self, size: float) -> int:
        """How many there must be for each task to hold its share of `size` bytes."""
        fitting = math.ceil(size / self.execution.task_memory)
        return math.ceil(max(fitting, 1) / self.workers) * self.workers

    def _run(self, tasks: Tasks[R]) -> Iterator[tuple[int, Outcome[R]]]:
        """Each task's number and outcome, as it ends."""
        return enumerate(Outcome(task()) for task in tasks if task is not Pause.NOT_YET)

    def flow(self, name: str, tasks: Tasks[R]) -> Iterator[tuple[int, R]]:
        """Within a stage: each task's number and result, as it ends.

        A task is drawn only when a worker is about to be free, so it may depend on earlier results.
        """
        said: set[str] = set()
        for number, outcome in self._run(tasks):
            for warning in (warning for warning in outcome.warnings if warning not in said):
                log.warning("%s", warning)
                said.add(warning)
            if outcome.usage:
                self._spent[name].workers.add(outcome.usage)
            yield number, outcome.result

    def map(
        self,
        name: str,
        tasks: Sequence[Task[R]],
        sizes: Sequence[int] | None = None,
    ) -> list[R]:
        """The result of each task, in order.

        Given each task's size, progress goes by bytes.
        """
        results: dict[int, R] = {}
        done, total = 0, ByteCount(sum(sizes)) if sizes else len(tasks)
        with self.stage(name, total or 1):
            for number, result in self.flow(name, tasks):
                results[number] = result
                done += sizes[number] if sizes else 1
                self.report(name, done, total)
        return [results[number] for number in range(len(tasks))]

    def shuffle(
        self,
        name: str,
        tasks: Sequence[Task[Iterable[Any]]],
        scratch: Folder,
        partitions: int,
    ) -> Shuffled[Any]:
        """Regroup the rows that the tasks produce by their PARTITION column, under `partitions`.

        Whatever else a task yields comes back among the `notes`. The files of one level number a
        few times the workers, so those that are opened grow only with the partitions.
        """
        home, span = scratch / SHUFFLES / uuid.uuid4().hex, 1
        while span * shuffle.FAN_OUT < partitions:
            span *= shuffle.FAN_OUT
        most = _WRITERS_A_WORKER * self.workers
        buckets, notes = self._level(name, divided(tasks, most), home / str(span), span)
        while span > 1:
            before, span = home / str(span), span // shuffle.FAN_OUT
            shares = [
                [partial(shuffle.passed_on, replace(bucket, pieces=tuple(some)))]
                for bucket in buckets
                for some in divided(bucket.pieces, math.ceil(most / len(buckets)))
            ]
            buckets, _ = self._level(name, shares, home / str(span), span)
            before.clear()
        return Shuffled(home, buckets, notes)

    def _level(
        self,
        name: str,
        shares: Sequence[Sequence[Task[Iterable[Any]]]],
        folder: Folder,
        span: int,
    ) -> tuple[list[Partition], list[Any]]:
        writers = [Writer(tasks, folder, str(n), span) for n, tasks in enumerate(shares)]
        files = self.map(name, [partial(shuffle.write_file, writer) for writer in writers])
        return shuffle.buckets_of(folder, files), [note for file in files for note in file.notes]


class Parallel(Executor):
    """Keeps `queued` tasks with its workers. Subclasses start a task, and wait for one."""

    def __init__(self, execution: Execution, workers: int, queued: int) -> None:
        super().__init__(execution, workers)
        self._queued = queued

    def _start(self, task: Task[R]) -> Any:
        """A handle on the task."""
        raise NotImplementedError

    def _ended(self, handles: list[Any], seconds: float | None) -> Iterable[tuple[Any, Any]]:
        """The handle and the Outcome of those that have ended, once one has or the time is up."""
        raise NotImplementedError

    def _cancel(self, handles: list[Any]) -> None:
        raise NotImplementedError

    def _run(self, tasks: Tasks[R]) -> Iterator[tuple[int, Outcome[R]]]:
        waiting = iter(tasks)
        numbers = itertools.count()
        running: dict[Any, int] = {}
        try:
            while True:
                is_paused = False
                for task in itertools.islice(waiting, self._queued - len(running)):
                    if task is Pause.NOT_YET:
                        is_paused = True
                        break
                    running[self._start(task)] = next(numbers)
                if not running and not is_paused:
                    return
                for handle, outcome in self._ended(
                    [*running], _POLL_SECONDS if is_paused else None
                ):
                    yield running.pop(handle), outcome
        finally:
            self._cancel([*running])
