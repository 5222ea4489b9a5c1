"""The thread behind `run.saw`: it samples a rank's batches, and keeps its file current."""

import atexit
import queue
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dataledger.consumption import streams
from dataledger.consumption.batches import Copier, Taken, Unpacker
from dataledger.consumption.sampler import Sampler
from dataledger.consumption.streams import Stream
from dataledger.consumption.windows import WatchList
from dataledger.storage import files
from dataledger.store import runs, seen
from dataledger.store.root import Store

_QUEUED_TOKENS = 1 << 24
_POLL_SECONDS = 0.01
"""The thread looks for work, since waking it would cost the trainer more than copying a batch."""
_LONGEST_UNSAVED = 30
_PATIENCE = 20
"""Between saves it waits a twentieth of the run's age, and 20 times what the last save took."""


class Mark(NamedTuple):
    step: int


_SAVE, _END = "save", "end"


class Meter:
    """Samples one rank's batches on a thread of its own.

    `quietly` turns a failure into the run's warning. `prepare` is called before the first batch.
    The caller waits only if the thread is so far behind that the queue is full.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        stream: Stream,
        quietly: Callable[[str], AbstractContextManager[None]],
        prepare: Callable[[], None],
    ) -> None:
        self._store, self._stream = store, stream
        self._quietly, self._prepare = quietly, prepare
        self._file = runs.seen_folder(store, name) / f"{stream.rank}.rank"
        self._queue: queue.Queue[Taken | Mark | str] = queue.Queue(256)
        self._copier = Copier()
        self._held, self._is_locked = ExitStack(), False
        self._thread = threading.Thread(target=self._work, name="dataledger", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def add(self, batch: Any, mask: Any, labels: Any, *, is_watched: bool) -> None:
        self._stream.is_watched = is_watched
        self._queue.put(self._copier.take(batch, mask, labels))

    def mark(self, step: int) -> None:
        self._queue.put(Mark(step))

    def save(self) -> None:
        self._queue.put(_SAVE)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._thread.is_alive():
            self._queue.put(_END)
            self._thread.join()

    def _open(self) -> None:
        """Rank 0 may not have made the ledger yet."""
        if not self._is_locked:
            with self._store.writing():
                self._held.enter_context(files.locked(self._file.with_suffix(".lock"), wait=False))
            self._is_locked = True

    def _look_for_list(self, sampler: Sampler) -> None:
        with suppress(FileNotFoundError):
            name, _, hashes = self._file.with_name(seen.WATCH_LIST).read_bytes().partition(b"\n")
            sampler.watch(name.decode(), WatchList(np.frombuffer(hashes, np.uint64)))

    def _save(self, sampler: Sampler) -> None:
        with self._quietly("what it saw, for now"):
            self._open()
            self._stream.ended = time.time()
            files.overwrite(self._file, streams.encode(sampler.streams()))
            if not sampler.has_list:
                self._look_for_list(sampler)

    def _started(self) -> Sampler:
        earlier = []
        with self._quietly("what it saw, for now"):
            self._open()
            with suppress(FileNotFoundError, msgspec.DecodeError):
                earlier = streams.decode(self._file.read_bytes())
            self._prepare()
        sampler = Sampler(self._stream, earlier)
        with self._quietly("what it saw, for now"):
            self._look_for_list(sampler)
        return sampler

    def _work(self) -> None:
        sampler, unpacker, begun = self._started(), Unpacker(), time.monotonic()
        due, is_saved = begun, True
        while True:
            if self._queue.empty() and (is_saved or time.monotonic() < due):
                time.sleep(_POLL_SECONDS)
                continue
            item = _SAVE if self._queue.empty() else self._queue.get()
            with self._quietly("a batch"):
                if isinstance(item, Taken):
                    sampler.add(batch := unpacker.unpacked(item))
                    self._copier.give_back(item)
                    self._queue.maxsize = max(_QUEUED_TOKENS // max(batch.ids.size, 4096), 4)
                elif isinstance(item, Mark):
                    sampler.mark(item.step)
            before, is_saved = time.monotonic(), False
            if isinstance(item, str) or before > due:
                self._save(sampler)
                cost, age = time.monotonic() - before, before - begun
                due = before + max(_PATIENCE * cost, min(age / _PATIENCE, _LONGEST_UNSAVED))
                is_saved = True
            if item is _END:
                return self._held.close()
