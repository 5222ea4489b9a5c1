"""How work is run. Nothing here changes a result."""

import atexit
import ctypes
import gc
import os
from collections.abc import Callable
from dataclasses import dataclass

from dataledger import quantities
from dataledger.errors import UsageError, option

Progress = Callable[[str, float, float], None]
"""Called with a stage's name, the work done and the work in all."""


class ByteCount(int):
    """The work in all, where a stage's progress goes by bytes."""


ENGINES = ("local", "ray", "slurm")
_DRIVER_BYTES = 200_000_000
_LEAST_WORKER_BYTES, _AMPLE_WORKER_BYTES = 400_000_000, 600_000_000
_LEAST_BYTES = 1_000_000_000
OWN_PROCESS = "DATALEDGER_OWN_PROCESS"
"""Set in the command line and its workers, where global settings are dataledger's to change."""
ENVIRONMENT = {
    OWN_PROCESS: "1",
    "TOKENIZERS_PARALLELISM": "false",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # Else a worker is restarted once it has its kernels.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # It would be idle, and rule out a fork.
    "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",  # Many S3 servers refuse the default.
}
ONE_THREAD = {"POLARS_MAX_THREADS": "1"}
"""What a worker has beside ENVIRONMENT, since each core has a worker of its own."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Settings for a process that is dataledger's own: the CLI or a worker, never a user's."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    atexit.register(gc.freeze)  # Spares the last collection, a pass over every library's objects.
    gc.set_threshold(500_000)  # Imports and batches of records are many objects and no garbage.
    # Have glibc keep freed memory for the next batch: faulting it in again took a sixth of ingest.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 96 << 20)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Execution:
    """By default every core works, within 2 GB or 600 MB a worker, whichever is more."""

    workers: int | None = None
    memory_limit: quantities.Quantity | None = None
    progress: Progress | None = None
    engine: str = ENGINES[0]

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UsageError(f"{option('--engine')} must be one of {', '.join(ENGINES)}.")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"{option('--workers')} must be at least 1.")
        if self.memory < _LEAST_BYTES:
            raise UsageError(
                f"{option('--memory-limit')} must be at least 1GB, not {self.memory_limit}."
            )

    @property
    def memory(self) -> int:
        """Bytes for all processes together."""
        if self.memory_limit is not None:
            return quantities.byte_size(self.memory_limit, option("--memory-limit"))
        return max(2 * _LEAST_BYTES, _AMPLE_WORKER_BYTES * (1 + (self.workers or _cores())))

    @property
    def processes(self) -> int:
        """The workers that fit in the memory limit."""
        return min(self.workers or _cores(), (self.memory - _DRIVER_BYTES) // _LEAST_WORKER_BYTES)

    @property
    def task_memory(self) -> int:
        """What one task may hold, beside the libraries that its process has loaded."""
        return self.memory // (5 * self.processes)
