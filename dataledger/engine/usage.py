"""Measure what a process spends on a task or a stage."""

import resource
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from dataledger.model.profile import StageCost
from dataledger.storage import traffic

_SAMPLE_SECONDS = 0.2
_RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass
class Usage:
    cpu_seconds: float = 0
    bytes_read: int = 0
    bytes_written: int = 0
    files_opened: int = 0
    peak_bytes: int = 0

    def add(self, other: "Usage", sign: int = 1) -> None:
        self.cpu_seconds += sign * other.cpu_seconds
        self.bytes_read += sign * other.bytes_read
        self.bytes_written += sign * other.bytes_written
        self.files_opened += sign * other.files_opened
        self.peak_bytes = max(self.peak_bytes, other.peak_bytes)


def _so_far(process: psutil.Process) -> Usage:
    usage = Usage(time.process_time(), 0, 0, traffic.files_opened(), process.memory_info().rss)
    if sys.platform == "linux":
        counters = process.io_counters()
        usage.bytes_read, usage.bytes_written = counters.read_chars, counters.write_chars
    return usage


def _high_water() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RUSAGE_UNIT


@contextmanager
def metered() -> Iterator[Usage]:
    """What this process spends within the block, known once it ends.

    The peak is exact if it is the highest yet, and otherwise the highest of some samples.
    """
    process, usage, ended = psutil.Process(), Usage(), threading.Event()

    def sample() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            usage.peak_bytes = max(usage.peak_bytes, process.memory_info().rss)

    before, highest = _so_far(process), _high_water()
    threading.Thread(target=sample, daemon=True).start()
    try:
        yield usage
    finally:
        ended.set()
    usage.add(_so_far(process))
    usage.add(before, -1)
    if _high_water() > highest:
        usage.peak_bytes = _high_water()


@dataclass
class Spent:
    """By one stage."""

    seconds: float
    driver: Usage
    workers: Usage

    def cost(self, stage: str) -> StageCost:
        both = total([self.driver, self.workers])
        return StageCost(
            stage=stage,
            seconds=self.seconds,
            cpu_seconds=both.cpu_seconds,
            driver_cpu_seconds=self.driver.cpu_seconds,
            bytes_read=both.bytes_read,
            bytes_written=both.bytes_written,
            files_opened=both.files_opened,
            driver_peak_bytes=self.driver.peak_bytes,
            worker_peak_bytes=self.workers.peak_bytes,
        )


def total(usages: Iterable[Usage]) -> Usage:
    found = Usage()
    for each in usages:
        found.add(each)
    return found
