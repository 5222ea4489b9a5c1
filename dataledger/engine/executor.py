"""The engine's two operations, map and shuffle. Subclasses say where the tasks run."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Generic, TypeVar

import pyarrow as pa

from dataledger.engine.shuffle import Partition, partitions_of, write_file
from dataledger.execution import Execution
from dataledger.storage.folder import Folder

T = TypeVar("T")
R = TypeVar("R")
TaskResult = tuple[R, list[str]]
"""A task's result, and the warnings that it gave."""
log = logging.getLogger(__name__)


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


def call(function: Callable[[T], R], task: T) -> TaskResult[R]:
    """Run a task in a worker, and bring its warnings home with the result."""
    logger, held = logging.getLogger("dataledger"), BufferingHandler(1000)
    logger.addHandler(held)
    try:
        return function(task), [record.getMessage() for record in held.buffer]
    finally:
        logger.removeHandler(held)


class Shared(Generic[T]):
    """A value that many tasks read."""

    def __init__(self, get: Callable[[], T]) -> None:
        self.get = get


class Executor:
    """Runs tasks in this process, and times each stage."""

    def __init__(self, execution: Execution, workers: int = 1) -> None:
        self.execution, self.workers = execution, workers
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._report(name, 0, 1)
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        self._report(name, 1, 1)

    def share(self, value: T) -> Shared[T]:
        return Shared(lambda: value)

    def _report(self, name: str, done: float, total: float) -> None:
        if self.execution.progress:
            self.execution.progress(name, done, total)

    def _run(
        self, function: Callable[[T], R], tasks: Sequence[T]
    ) -> Iterator[tuple[int, TaskResult[R]]]:
        """Each task's number and outcome, as it ends."""
        return enumerate((function(task), []) for task in tasks)

    def map(self, name: str, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """The result of each task, in order. A task must be safe to run twice."""
        results: dict[int, R] = {}
        said: set[str] = set()
        with self.stage(name):
            for index, (result, warnings) in self._run(function, tasks):
                results[index] = result
                for warning in (warning for warning in warnings if warning not in said):
                    log.warning("%s", warning)
                    said.add(warning)
                self._report(name, len(results), len(tasks))
        return [results[index] for index in range(len(tasks))]

    def shuffle(
        self,
        name: str,
        produce: Callable[[T], Iterable[pa.Table]],
        tasks: Sequence[T],
        folder: Folder,
    ) -> list[Partition]:
        """Regroup the rows that the tasks produce by their PARTITION column, in `folder`."""
        names = [f"{name.replace(' ', '-')}-{number}" for number in range(len(tasks))]
        writes = [(produce, task, folder, file) for task, file in zip(tasks, names, strict=True)]
        indexes = self.map(name, write_file, writes)
        return partitions_of(folder, dict(zip(names, indexes, strict=True)))
