"""Progress by bytes, within tasks too: a long one leaves its position in a file for the driver."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dataledger.engine.executor import Executor
from dataledger.execution import ByteCount
from dataledger.storage.folder import Folder

_SECONDS = 0.5
_SUFFIX = ".position"


@dataclass(frozen=True)
class Gauge:
    """With no folder, nobody is watching."""

    folder: Folder | None = None

    @classmethod
    def within(cls, executor: Executor, scratch: Folder) -> "Gauge":
        return cls(scratch / uuid.uuid4().hex if executor.execution.progress else None)

    @contextmanager
    def task(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes the bytes which the task has done so far."""
        name, last, has_file = uuid.uuid4().hex + _SUFFIX, time.monotonic(), False

        def reach(position: int) -> None:
            nonlocal last, has_file
            if self.folder and time.monotonic() - last >= _SECONDS:
                self.folder.write(name, str(position).encode())
                last, has_file = time.monotonic(), True

        yield reach
        if self.folder and has_file:
            self.folder.delete(name)

    def _in_running_tasks(self) -> int:
        total = 0
        with suppress(OSError, ValueError):  # A task may end meanwhile.
            for name in self.folder.listing() if self.folder else ():
                if self.folder and name.endswith(_SUFFIX):
                    total += int(self.folder.read(name))
        return total

    @contextmanager
    def stage(self, executor: Executor, name: str, size: int) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes the bytes of each task that has ended."""
        total, lock, over = ByteCount(size or 1), threading.Lock(), threading.Event()
        ended = shown = 0

        def show(running: int) -> None:
            nonlocal shown
            shown = min(max(shown, ended + running), total)
            executor.report(name, shown, total)

        def add(done: int) -> None:
            nonlocal ended
            with lock:
                ended += done
                show(0)

        def watch() -> None:
            while not over.wait(_SECONDS):
                with lock:
                    if running := self._in_running_tasks():
                        show(running)

        watcher = threading.Thread(target=watch, daemon=True)
        with executor.stage(name, total):
            watcher.start()
            try:
                yield add
            finally:
                over.set()
                watcher.join()
