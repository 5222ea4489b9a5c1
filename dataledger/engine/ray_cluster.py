"""Runs a stage's tasks on a Ray cluster. Tasks and results name files; they hold no corpus."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from dataledger.engine.executor import Executor, Outcome, Parallel, R, Shared, T, Task, Tasks, call
from dataledger.errors import LedgerError, option
from dataledger.execution import ENVIRONMENT, ONE_THREAD, Execution
from dataledger.model.values import JsonObject

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError:
    raise LedgerError(f"This {option('--engine')} needs the ray extra: pip install ray") from None

_GRACE_SECONDS = 3
_RETRIES = 5
_QUEUED_A_WORKER = 4


def _attempt(task: Task[R]) -> Outcome[R] | Exception:
    """A user's error comes back as it is; raised, Ray would wrap it in a traceback."""
    try:
        return call(task)
    except FileNotFoundError as error:
        return LedgerError(
            f"A Ray worker lacks a file ({error}). Every node must see the inputs, the output, and "
            f"the {option('--store')} or else the ledger folder, at the same paths."
        )
    except (LedgerError, OSError) as error:
        return error


@lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    """A worker unpacks a shared value once."""
    return ray.get(reference)


class _Cluster(Parallel):
    def __init__(self, execution: Execution, cores: int) -> None:
        queued = execution.workers or cores * _QUEUED_A_WORKER
        super().__init__(execution, execution.workers or cores, queued)
        own = {"env_vars": ENVIRONMENT | ONE_THREAD}  # By task, as the session may be the caller's.
        self._remote: Any = ray.remote(max_retries=_RETRIES, runtime_env=own)(_attempt)

    def share(self, value: T) -> Shared[T]:
        return Shared(partial(_fetched, ray.put(value)))

    def _start(self, task: Task[R]) -> Any:
        return self._remote.remote(task)

    def _ended(self, handles: list[Any], seconds: float | None) -> Iterator[tuple[Any, Any]]:
        for done in ray.wait(handles, timeout=seconds)[0] if handles else ():
            if isinstance(outcome := ray.get(done), Exception):
                raise outcome
            yield done, outcome

    def _cancel(self, handles: list[Any]) -> None:
        """Short tasks are left to end, since Ray can abort if one does so as it is cancelled."""
        if handles:
            for handle in ray.wait(handles, num_returns=len(handles), timeout=_GRACE_SECONDS)[1]:
                ray.cancel(handle, force=True)

    def _run(self, tasks: Tasks[R]) -> Iterator[tuple[int, Outcome[R]]]:
        try:
            yield from super()._run(tasks)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().split("\n")[-1]
            raise LedgerError(
                f"A Ray task failed ({cause}). The ledger is unchanged. Check that every node has "
                "this version of dataledger, and run the command again."
            ) from None


def _start(**settings: Any) -> Any:
    try:
        return ray.init(
            logging_level=logging.ERROR,
            log_to_driver=False,
            **settings,
        )
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise LedgerError(f"Cannot reach Ray ({error}). Check $RAY_ADDRESS.") from None


def start_head(ip: str | None) -> str:
    """A new cluster with no worker yet, by default on the default route. Returns its address."""
    if ray.is_initialized():
        raise LedgerError(
            f"This program has a Ray session already. Use {option('--engine')} ray with it."
        )
    head = _start(
        address="local", num_cpus=0, num_gpus=0, include_dashboard=False, _node_ip_address=ip
    )
    return str(head.address_info["gcs_address"])


def working_nodes() -> int:
    nodes: Callable[[], list[JsonObject]] = ray.nodes
    return sum(node["Alive"] and "CPU" in node["Resources"] for node in nodes())


@contextmanager
def connected(execution: Execution) -> Iterator[Executor]:
    """The caller's own Ray session; else $RAY_ADDRESS, a cluster running here, or a new one."""
    if ours := not ray.is_initialized():
        _start()
    try:
        cores = int(ray.cluster_resources().get("CPU", 1))
        yield _Cluster(execution, cores)
    finally:
        if ours:
            ray.shutdown()
