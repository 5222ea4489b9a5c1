"""What each stage of a command cost."""

from dataclasses import dataclass

from dataledger.model.result import Result


@dataclass(frozen=True, repr=False)
class StageCost(Result):
    """`cpu_seconds`, the bytes and the files are those of the driver and the workers together.

    The bytes are those that passed through reads and writes of files; only Linux counts them.
    `worker_peak_bytes` is the resident memory of the largest worker, and 0 if the driver did all.
    """

    stage: str
    seconds: float = 0
    cpu_seconds: float = 0
    driver_cpu_seconds: float = 0
    bytes_read: int = 0
    bytes_written: int = 0
    files_opened: int = 0
    driver_peak_bytes: int = 0
    worker_peak_bytes: int = 0
