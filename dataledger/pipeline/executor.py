"""Runs a stage's tasks: in this process for a little work, else on a process a core."""

import gc
import importlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, Generic, TypeVar

from dataledger.errors import LedgerError
from dataledger.execution import ENVIRONMENT, Execution, tune_process

T = TypeVar("T")
R = TypeVar("R")
Outcome = tuple[R, list[str]]
"""A task's result, and the warnings that it gave."""
log = logging.getLogger(__name__)
INLINE_BYTES = 12 << 20
"""Less text than this is done before a worker could start."""
_HUGE_PAGES = {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")}
"""For workers: a tokenizer's tables are read at random, and small pages cost it a twentieth."""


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


def call(function: Callable[[T], R], task: T) -> Outcome[R]:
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
    ) -> Iterator[tuple[int, Outcome[R]]]:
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


def _start_worker(driver: int, module: str) -> None:
    """Leave Ctrl-C to the driver, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    tune_process()
    importlib.import_module(module)
    gc.freeze()


class _Pooled(Executor):
    def __init__(self, execution: Execution, pool: Any) -> None:
        super().__init__(execution, execution.processes)
        self._pool = pool

    def _run(
        self, function: Callable[[T], R], tasks: Sequence[T]
    ) -> Iterator[tuple[int, Outcome[R]]]:
        try:
            futures = {self._pool.submit(call, function, task): i for i, task in enumerate(tasks)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenExecutor:
            raise LedgerError(
                "A worker process was killed, perhaps for lack of memory. The ledger is unchanged. "
                "Run the command again, with fewer --workers if it happens again."
            ) from None


@contextmanager
def started(execution: Execution, size: float, module: str | None = None) -> Iterator[Executor]:
    """An executor for `size` bytes of text. Its workers begin importing `module` at once.

    With no module they are threads, which suits short tasks that stay in Arrow and the kernels.
    """
    if execution.engine == "ray":
        from dataledger.pipeline.ray_engine import connected

        with connected(execution) as cluster:
            yield cluster
        return
    if size < INLINE_BYTES or execution.processes == 1:
        yield Executor(execution)
        return
    if not module:
        threads = ThreadPoolExecutor(execution.processes)
        try:
            yield _Pooled(execution, threads)
        finally:
            threads.shutdown(cancel_futures=True)
        return
    from loky import ProcessPoolExecutor  # Unlike multiprocessing, it needs no __main__ guard.

    pool = ProcessPoolExecutor(
        execution.processes,
        initializer=_start_worker,
        initargs=(os.getpid(), module),
        env=ENVIRONMENT | _HUGE_PAGES,
    )
    try:
        pool.submit(int)
        yield _Pooled(execution, pool)
    finally:
        pool.shutdown(kill_workers=True)
