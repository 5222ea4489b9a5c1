"""Files wherever they are: s3:// through Arrow, hf:// through the hub's client, and plain URLs."""

import fnmatch
import io
import re
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, BinaryIO

from pyarrow import fs

from dataledger.errors import InputError

_READ_AHEAD = 4 << 20
_TIMEOUT_SECONDS = 60


def is_remote(uri: str) -> bool:
    return bool(re.match(r"\w+://", uri))


def shown(uri: str) -> str:
    """An address without its query and its password, which may be secrets."""
    return re.sub(r"://[^/]*@", "://", uri.partition("?")[0]) if is_remote(uri) else uri


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each client has errors of its own.
        raise InputError(
            f"{shown(uri)}: it cannot be fetched ({str(error).strip() or type(error).__name__})."
        ) from None


@cache
def _filesystem(root: str) -> Any:
    if root.startswith("hf:"):
        from huggingface_hub import HfFileSystem

        return fs.PyFileSystem(fs.FSSpecHandler(HfFileSystem()))
    return fs.FileSystem.from_uri(root)[0]


def _locate(uri: str) -> tuple[Any, str]:
    address, mark, query = uri.partition("?")
    scheme, _, path = address.partition("://")
    return _filesystem(f"{scheme}://{path.partition('/')[0]}{mark}{query}"), path.rstrip("/")


def stamp(uri: str) -> tuple[int, str]:
    """A file's size, and something that changes when it does."""
    if not is_remote(uri):
        status = Path(uri).stat()
        return status.st_size, str(status.st_mtime_ns)
    with _reaching(uri):
        system, path = _locate(uri)
        info = system.get_file_info(path)
        return info.size, str((info.mtime_ns or 0) // 10**9)


def listing(uri: str) -> list[tuple[str, int, str]]:
    """The address and stamp of a file, or of each below a folder or matching a pattern with *."""
    with _reaching(uri):
        system, path = _locate(uri)
        folder = path.partition("*")[0].rpartition("/")[0] if "*" in path else path
        found = [system.get_file_info(folder)]
        if not found[0].is_file:
            found = system.get_file_info(fs.FileSelector(folder, recursive=True))
    paths = sorted(
        i.path
        for i in found
        if i.is_file and ("*" not in path or fnmatch.fnmatchcase(i.path, path))
    )
    uris = [
        f"{uri.partition('://')[0]}://{each}{''.join(uri.partition('?')[1:])}" for each in paths
    ]
    return [(each, *stamp(each)) for each in uris]


def open_file(uri: str) -> BinaryIO:
    system, path = _locate(uri)
    return io.BufferedReader(system.open_input_file(path), _READ_AHEAD)


def download(url: str, file: IO[bytes]) -> None:
    with _reaching(url), urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        shutil.copyfileobj(response, file)
        if response.length:
            raise OSError(f"the server stopped {response.length:,} bytes short")
