"""Durable, write-once files and the locks around them. Standard library only, for the logger."""

import errno
import fcntl
import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger(__name__)


def canonical(value: object) -> bytes:
    """The one JSON spelling of a value, for hashing and storing."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sync(path: Path) -> None:
    """Flush a file's bytes, or a folder's names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def draft(folder: Path) -> Iterator[Path]:
    """A hidden, unused path in `folder`, gone at the end unless it was renamed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{uuid.uuid4().hex}.draft"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def publish(source: Path, target: Path) -> None:
    """Give a finished draft its lasting name, read-only, in place of any damaged copy."""
    source.chmod(0o444)
    sync(source)
    source.replace(target)
    sync(target.parent)


def overwrite(target: Path, data: bytes, *, flush: bool = False) -> None:
    """Replace a file whole, so that no reader sees half of it. `flush` writes it to disk first."""
    with draft(target.parent) as path:
        path.write_bytes(data)
        if flush:
            sync(path)
        path.replace(target)


def put_if_absent(target: Path, data: bytes) -> bool:
    """Create a read-only file whole, unless another process has. True if this call did."""
    with draft(target.parent) as path:
        path.write_bytes(data)
        path.chmod(0o444)
        sync(path)
        try:
            os.link(path, target)
        except FileExistsError:
            return False
    try:
        sync(target.parent)
    except OSError as error:  # Others can read the file already, so it cannot be taken back.
        log.warning("%s is written, but may not outlast a power cut (%s).", target, error)
    return True


def _open_lock(path: Path) -> BinaryIO:
    """NFS wants a file open for reading to lock it shared, and for writing to lock it alone."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a+b")
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS) or not path.exists():
            raise
        return path.open("rb")


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a `flock`, which dies with its process. Yields False if taken and not waited for."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    with _open_lock(path) as file:
        try:
            fcntl.flock(file, mode)
            held = True
        except BlockingIOError:
            held = False
        yield held
