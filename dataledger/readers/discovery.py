"""Paths, folders and globs into the files to read, and the files that will not be."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from dataledger.errors import InputError
from dataledger.readers.source import Source

FORMATS = {
    "jsonl": ("jsonl", "json_records"),
    "ndjson": ("jsonl", "json_records"),
    "json": ("json", "json_records"),
    "parquet": ("parquet", "parquet"),
    "pq": ("parquet", "parquet"),
    "csv": ("csv", "delimited"),
    "tsv": ("tsv", "delimited"),
    "txt": ("text", "plain"),
    "text": ("text", "plain"),
    "md": ("text", "plain"),
    "markdown": ("text", "plain"),
    "rst": ("text", "plain"),
}
"""Each extension's format, and the module that reads it."""
_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}
_KNOWN = f"{', '.join('.' + name for name in FORMATS)}, plain or .gz, .zst, .bz2 or .xz"


@dataclass(frozen=True)
class Found:
    """`skipped` holds each path that is left unread, with the reason."""

    sources: list[Source]
    skipped: dict[str, str]


def kind_of(name: str) -> tuple[str | None, str | None]:
    """The extension that gives a file's format, if a reader knows it, and its compression."""
    *_, inner, outer = ["", "", *PurePosixPath(name).name.lower().split(".")[1:]]
    extension = inner if outer in _COMPRESSIONS else outer
    return extension if extension in FORMATS else None, _COMPRESSIONS.get(outer)


def local_source(path: Path, extension: str) -> Source:
    status = path.stat()
    compression = kind_of(path.name)[1]
    return Source(
        str(path.absolute()), *FORMATS[extension], compression, status.st_size, status.st_mtime_ns
    )


def _walk(path: Path, skipped: dict[str, str], seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif not path.is_dir():
        skipped[str(path)] = "not a regular file"
    elif (path / "format.json").exists() and (path / "locks").is_dir():
        skipped[str(path)] = "a ledger"
    elif path.resolve() not in seen:
        seen.add(path.resolve())
        for child in sorted(path.iterdir()):
            if child.name.startswith("."):
                skipped[str(child)] = "hidden"
            else:
                yield from _walk(child, skipped, seen)


def discover(paths: Iterable[str | os.PathLike[str]]) -> Found:
    """A file named outright must be readable; one in a folder or a glob may be skipped."""
    sources: dict[Path, Source] = {}
    skipped: dict[str, str] = {}
    for given in paths:
        path = Path(given).expanduser()
        if path.is_file() and not kind_of(path.name)[0]:
            raise InputError(f"{path}: its extension names no format. These are read: {_KNOWN}.")
        matches = [path] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: there is no such file or folder.")
        for match in matches:
            for file in _walk(Path(match), skipped, set()):
                if extension := kind_of(file.name)[0]:
                    sources[file.absolute()] = local_source(file, extension)
                else:
                    skipped[str(file)] = "unknown format"
    if not sources:
        passed = f" Passed over: {', '.join(list(skipped)[:10])}." if skipped else ""
        raise InputError(f"There is no file to read.{passed} These are read: {_KNOWN}.")
    return Found(list(sources.values()), skipped)
