"""Choose where tasks run: in this process for a little work, on a process a core, or on Ray."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psutil
import pyarrow as pa

from dataledger import lazy
from dataledger.engine.executor import Executor, Outcome, Parallel, R, Task, Tasks, call
from dataledger.errors import LedgerError, option
from dataledger.execution import ENVIRONMENT, ONE_THREAD, OWN_PROCESS, Execution, tune_process

with lazy.imports():
    import loky

    from dataledger.engine import ray_cluster, slurm


INLINE_BYTES = 12 << 20
"""Less text than this is done before a worker could start."""


def _spare_pandas() -> None:
    """Arrow imports pandas, if it is installed, to ask whether a list is a Series. It asks once."""
    if os.environ.get(OWN_PROCESS):
        with lazy.without("pandas"):
            pa.array([])


def _call_and_collect(task: Task[R]) -> Outcome[R]:
    """Free what a task left in cycles. What survives is libraries and caches, so it is frozen."""
    try:
        return call(task)
    finally:
        gc.collect()
        gc.freeze()


def _start_worker(driver: int, module: str) -> None:
    """Leave Ctrl-C to the driver, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(ONE_THREAD)
    threading.Thread(target=watch, daemon=True).start()
    tune_process()
    _spare_pandas()
    importlib.import_module(module)
    gc.freeze()


class _Pooled(Parallel):
    def __init__(self, execution: Execution, pool: futures.Executor) -> None:
        super().__init__(execution, execution.processes, queued=2 * execution.processes)
        self._pool = pool

    def _start(self, task: Task[R]) -> futures.Future[Outcome[R]]:
        if isinstance(self._pool, ThreadPoolExecutor):
            return self._pool.submit(lambda: Outcome(task()))
        return self._pool.submit(_call_and_collect, task)

    def _ended(self, handles: list[Any], seconds: float | None) -> Iterable[tuple[Any, Any]]:
        done, _ = futures.wait(handles, seconds, futures.FIRST_COMPLETED)
        return [(future, future.result()) for future in done]

    def _cancel(self, handles: list[Any]) -> None:
        """Shutting the pool down does."""

    def _run(self, tasks: Tasks[R]) -> Iterator[tuple[int, Outcome[R]]]:
        try:
            yield from super()._run(tasks)
        except BrokenExecutor:
            raise LedgerError(
                "A worker process was killed, perhaps for lack of memory. The ledger is unchanged. "
                f"Run the command again, with fewer {option('--workers')} if it happens again."
            ) from None


def _may_fork() -> bool:
    """A fork spares each worker its imports. It is safe with no other thread and no connection."""
    if sys.platform != "linux" or not os.environ.get(OWN_PROCESS):
        return False
    process = psutil.Process()
    return process.num_threads() == 1 and not process.net_connections()


@contextmanager
def started(execution: Execution, size: float, module: str | None = None) -> Iterator[Executor]:
    """An executor for `size` bytes of text. Its workers begin importing `module` at once.

    With no module they are threads, which suits short tasks that stay in Arrow and the kernels.
    """
    _spare_pandas()
    if execution.engine == "slurm":
        slurm.start_cluster()
    if execution.engine != "local":
        with ray_cluster.connected(execution) as cluster:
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
    pool = loky.ProcessPoolExecutor(
        execution.processes,
        initializer=_start_worker,
        initargs=(os.getpid(), module),
        context=multiprocessing.get_context("fork") if _may_fork() else None,
        env=ENVIRONMENT | ONE_THREAD,
    )
    try:
        pool.submit(int)
        yield _Pooled(execution, pool)
    finally:
        pool.shutdown(kill_workers=True)
