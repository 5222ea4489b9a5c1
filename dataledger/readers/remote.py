"""Files wherever they are: s3:// through Arrow, hf:// through the hub's client, and plain URLs."""

import io
import re
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any, BinaryIO
from urllib.error import HTTPError, URLError
from urllib.parse import unquote

from pyarrow import fs

from dataledger import hub, lazy
from dataledger.errors import InputError, LedgerError
from dataledger.storage.folder import filesystem_at

with lazy.imports():
    import huggingface_hub
    import tenacity


_READ_AHEAD = 4 << 20
_TIMEOUT_SECONDS = 60
_HUB_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>dataset|space|model)s/)?(?P<repository>[\w.-]+(?:/[\w.-]+)?)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/\w+|[^/]+))?(?P<path>/.*)?"
)


@dataclass(frozen=True)
class Listing:
    """The files at or below `folder`, by their path within it, each with its size and stamp.

    `pattern` is the rest of the address, from its first part with a wildcard.
    """

    folder: str
    query: str
    pattern: str
    files: dict[str, tuple[int, str]]
    hub_commit: str | None

    def address(self, name: str) -> str:
        return f"{self.folder}/{name}".rstrip("/") + self.query


def is_remote(uri: str) -> bool:
    return bool(re.match(r"\w+://", uri))


def split_query(uri: str) -> tuple[str, str]:
    """On a store, a ? that no `name=` follows is a wildcard."""
    found = re.search(r"\?" if uri.startswith("http") else r"\?(?=[\w-]+=)", uri)
    return (uri[: found.start()], uri[found.start() :]) if found else (uri, "")


def shown(uri: str) -> str:
    """An address without its query and its password, which may be secrets."""
    return re.sub(r"://[^/]*@", "://", split_query(uri)[0]) if is_remote(uri) else uri


@contextmanager
def _fetching(uri: str, kind: type[LedgerError]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each client has errors of its own.
        cause = str(error).strip() or type(error).__name__
        raise kind(f"{shown(uri)}: it cannot be fetched ({cause}).") from None


def _reaching(uri: str, kind: type[LedgerError] = InputError) -> AbstractContextManager[None]:
    return hub.reaching(uri) if uri.startswith("hf:") else _fetching(uri, kind)


@cache
def _filesystem(root: str) -> fs.FileSystem:
    return filesystem_at(root)[0]


def _locate(uri: str) -> tuple[fs.FileSystem, str]:
    address, query = split_query(uri)
    scheme, _, path = address.partition("://")
    return _filesystem(f"{scheme}://{path.partition('/')[0]}{query}"), path.rstrip("/")


def _stamp_of(info: fs.FileInfo) -> tuple[int, str]:
    return info.size, str((info.mtime_ns or 0) // 10**9)


def stamp(uri: str) -> tuple[int, str]:
    """A file's size, and something that changes when it does."""
    if not is_remote(uri):
        status = Path(uri).stat()
        return status.st_size, str(status.st_mtime_ns)
    with _reaching(uri, LedgerError):
        system, path = _locate(uri)
        return _stamp_of(system.get_file_info(path))


def stamp_if_there(uri: str) -> tuple[int, str] | None:
    """As `stamp`, and None where there is no such file."""
    if not is_remote(uri):
        return stamp(uri) if Path(uri).is_file() else None
    if uri.startswith("hf:"):
        with _reaching(uri):
            system: Any = huggingface_hub.HfFileSystem()
            path = uri.removeprefix("hf://")
            return (system.info(path)["size"], "") if system.isfile(path) else None
    size, modified = stamp(uri)
    return None if size is None else (size, modified)


def _pinned(uri: str) -> tuple[str, str]:
    """An hf:// address at the commit that it means now, and that commit."""
    if not (found := _HUB_ADDRESS.fullmatch(uri)):
        raise InputError(f"{uri}: write it like hf://datasets/OWNER/NAME[@REVISION][/PATH].")
    kind, revision = found["kind"] or "model", found["revision"]
    commit = hub.commit_of(found["repository"], kind, revision and unquote(revision))
    prefix = "" if kind == "model" else f"{kind}s/"
    return f"hf://{prefix}{found['repository']}@{commit}{found['path'] or ''}", commit


def _hub_files(folder: str) -> dict[str, tuple[int, str]]:
    system, base = huggingface_hub.HfFileSystem(), folder.removeprefix("hf://")
    found: Any = {base: system.info(base)}
    if found[base]["type"] != "file":
        found = system.find(base, detail=True)
    return {
        name[len(base) + 1 :]: (info["size"], "")
        for name, info in found.items()
        if info["type"] == "file"
    }


def _store_files(folder: str) -> dict[str, tuple[int, str]]:
    system, base = _locate(folder)
    found = [system.get_file_info(base)]
    if not found[0].is_file:
        found = system.get_file_info(fs.FileSelector(base, recursive=True))
    return {info.path[len(base) + 1 :]: _stamp_of(info) for info in found if info.is_file}


def listing(uri: str) -> Listing:
    address, query = split_query(uri)
    address, commit = _pinned(address) if uri.startswith("hf:") else (address, None)
    wild = re.search(r"/[^/]*[*?\[]", address)
    folder = address[: wild.start()] if wild else address.rstrip("/")
    with _reaching(uri):
        files = _hub_files(folder) if commit else _store_files(folder + query)
    return Listing(folder, query, address[len(folder) :].strip("/"), files, commit)


class _RemoteFile(io.RawIOBase):
    """A lost connection is no InputError, which --on-error skip would count as a bad record."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        with _reaching(uri, LedgerError):
            if uri.startswith("hf:"):
                self._file: Any = huggingface_hub.HfFileSystem().open(uri, cache_type="none")
            else:
                system, path = _locate(uri)
                self._file = system.open_input_file(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _reaching(self._uri, LedgerError):
            return int(self._file.readinto(buffer))


def open_file(uri: str) -> BinaryIO:
    return io.BufferedReader(_RemoteFile(uri), _READ_AHEAD)


def _may_pass(error: BaseException) -> bool:
    """Whether a failure is one that a later attempt may not meet."""
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    cause = error.reason if isinstance(error, URLError) else error
    return isinstance(cause, ConnectionError | TimeoutError | HTTPException)


def download(url: str, file: IO[bytes]) -> None:
    attempts = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(4),
        wait=tenacity.wait_exponential(0.25),
        reraise=True,
    )
    with _reaching(url):
        attempts(_download_once, url, file)


def _download_once(url: str, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        shutil.copyfileobj(response, file)
        if response.length:
            raise ConnectionError(f"the server stopped {response.length:,} bytes short")
