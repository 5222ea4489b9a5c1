"""Runs a stage's tasks on a Ray cluster. Tasks and results name files; they hold no corpus."""

import itertools
import logging
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from dataledger.engine.executor import Executor, R, Shared, T, TaskResult, call
from dataledger.errors import LedgerError
from dataledger.execution import ENVIRONMENT, Execution

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError:
    raise LedgerError("--engine ray needs the ray extra: pip install ray") from None

_RETRIES = 5
_QUEUED_A_WORKER = 4


def _attempt(function: Callable[[T], R], task: T) -> TaskResult[R] | Exception:
    """A user's error comes back as it is; raised, Ray would wrap it in a traceback."""
    try:
        return call(function, task)
    except FileNotFoundError as error:
        return LedgerError(
            f"A Ray worker lacks a file ({error}). Every node must see the inputs, the output, and "
            "the --store or else the ledger folder, at the same paths."
        )
    except (LedgerError, OSError) as error:
        return error


@lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    """Unpickled once a worker. Ray's own arrays are read-only, which would recompile kernels."""
    return pickle.loads(ray.get(reference))


class _Cluster(Executor):
    def share(self, value: T) -> Shared[T]:
        return Shared(partial(_fetched, ray.put(pickle.dumps(value))))

    def _run(
        self, function: Callable[[T], R], tasks: Sequence[T]
    ) -> Iterator[tuple[int, TaskResult[R]]]:
        remote: Any = ray.remote(max_retries=_RETRIES)(_attempt)
        waiting, running = enumerate(tasks), dict[Any, int]()
        most = self.workers * (1 if self.execution.workers else _QUEUED_A_WORKER)
        try:
            while True:
                for number, task in itertools.islice(waiting, most - len(running)):
                    running[remote.remote(function, task)] = number
                if not running:
                    return
                [done], _ = ray.wait(list(running))
                if isinstance(outcome := ray.get(done), Exception):
                    raise outcome
                yield running.pop(done), outcome
        except ray.exceptions.RayError as error:
            cause = str(error).strip().split("\n")[-1]
            raise LedgerError(
                f"A Ray task failed ({cause}). The ledger is unchanged. Check that every node has "
                "this version of dataledger, and run the command again."
            ) from None
        finally:
            for reference in running:
                ray.cancel(reference, force=True)


@contextmanager
def connected(execution: Execution) -> Iterator[Executor]:
    """The caller's own Ray session; else $RAY_ADDRESS, a cluster running here, or a new one."""
    if ours := not ray.is_initialized():
        try:
            ray.init(
                logging_level=logging.ERROR,
                log_to_driver=False,
                runtime_env={"env_vars": ENVIRONMENT},
            )
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise LedgerError(f"Cannot reach Ray ({error}). Check $RAY_ADDRESS.") from None
    try:
        cores = int(ray.cluster_resources().get("CPU", 1))
        yield _Cluster(execution, execution.workers or cores)
    finally:
        if ours:
            ray.shutdown()
