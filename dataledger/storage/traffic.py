"""A count of the files that this process has opened through dataledger, for a stage's cost."""

import threading

_lock = threading.Lock()
_opened = 0


def count_open() -> None:
    global _opened
    with _lock:
        _opened += 1


def files_opened() -> int:
    return _opened
