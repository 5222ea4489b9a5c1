"""Paths, folders and globs into the files to read, and the files that will not be."""

import glob
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dataledger.errors import InputError, UsageError
from dataledger.readers import remote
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
    "arrow": ("arrow", "arrow"),
    "feather": ("arrow", "arrow"),
    "html": ("html", "html"),
    "htm": ("html", "html"),
    "warc": ("warc", "warc"),
    "wet": ("warc", "warc"),
    "tar": ("tar", "archive"),
    "tgz": ("tar", "archive"),
    "zip": ("zip", "archive"),
}
"""Each extension's format, and the module that reads it."""
_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}
_MAGIC = {b"\x1f\x8b": "gz", b"\x28\xb5\x2f\xfd": "zst", b"BZh": "bz2", b"\xfd7zXZ": "xz"}
_SIDECARS = {
    "state.json": ("state.json", "dataset_info.json"),
    "dataset_dict.json": ("dataset_dict.json",),
    "dataset_infos.json": ("dataset_infos.json", "README.md"),
    "dataledger.json": ("dataledger.json", "README.md"),
}
"""The files that describe a saved dataset, by the one that marks its folder."""
_TABLES = ("jsonl", "parquet", "csv", "arrow")
_KNOWN = f"{', '.join('.' + name for name in FORMATS)}, plain or .gz, .zst, .bz2 or .xz"


@dataclass(frozen=True)
class Found:
    """`skipped` holds each path that is left unread, with the reason."""

    sources: list[Source]
    skipped: dict[str, str]


class _Match(NamedTuple):
    """`is_named` if the user gave this very file."""

    uri: str
    size: int
    modified: str
    is_named: bool
    hub_commit: str | None = None


def kind_of(name: str) -> tuple[str | None, str | None]:
    """The extension that gives a file's format, if a reader knows it, and its compression."""
    *_, inner, outer = ["", "", *PurePosixPath(name).name.lower().split(".")[1:]]
    extension = inner if outer in _COMPRESSIONS else outer
    return (
        extension if extension in FORMATS else None,
        "gz" if outer == "tgz" else _COMPRESSIONS.get(outer),
    )


def local_source(path: Path, extension: str) -> Source:
    uri = str(path.absolute())
    return Source(uri, *FORMATS[extension], kind_of(path.name)[1], *remote.stamp(uri))


def _fetched(uri: str, extension: str, copies: ExitStack) -> Source:
    """Standard input or a URL. It must be read twice, so it waits in a temporary file."""
    file = copies.enter_context(tempfile.NamedTemporaryFile(prefix="dataledger-"))  # noqa: SIM115
    shutil.copyfileobj(sys.stdin.buffer, file) if uri == "-" else remote.download(uri, file)
    size = file.tell()
    file.seek(0)
    head = file.read(8)
    compression = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)
    return Source(remote.shown(uri), *FORMATS[extension], compression, size, copy=file.name)


def _sidecars(names: set[str], *, is_repository: bool = False) -> set[str]:
    """Of the names in one folder. The README of a clone of a dataset is its card."""
    has_tables = "data" in names or any(kind_of(name)[0] in _TABLES for name in names)
    is_clone = is_repository or (".gitattributes" in names and has_tables)
    return ({"README.md"} if is_clone else set()) | {
        name
        for mark, group in _SIDECARS.items()
        if mark in names and (mark != "state.json" or names.issuperset(group))
        for name in group
    }


def _passed_over(name: str, sidecars: set[str]) -> str | None:
    if name.startswith("."):
        return "hidden"
    return "describes a saved dataset" if name in sidecars else None


def _walk(path: Path, skipped: dict[str, str], seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif not path.is_dir():
        skipped[str(path)] = "not a regular file"
    elif (path / "format.json").exists() and (path / "locks").is_dir():
        skipped[str(path)] = "a ledger"
    elif path.resolve() not in seen:
        seen.add(path.resolve())
        children = sorted(path.iterdir())
        sidecars = _sidecars({child.name for child in children})
        for child in children:
            if reason := _passed_over(child.name, sidecars):
                skipped[str(child)] = reason
            else:
                yield from _walk(child, skipped, seen)


def _globbed(pattern: list[str], parts: list[str]) -> int | None:
    """How many of a path's first parts match a pattern, as `glob` has it; None if none do."""
    if not pattern or pattern == ["**"]:
        return 0
    if not parts or (parts[0].startswith(".") and not pattern[0].startswith(".")):
        return None
    if pattern[0] == "**":
        if (here := _globbed(pattern[1:], parts)) is not None:
            return here
        below = _globbed(pattern, parts[1:])
    else:
        below = _globbed(pattern[1:], parts[1:]) if fnmatchcase(parts[0], pattern[0]) else None
    return None if below is None else below + 1


def _remote_matches(given: str, skipped: dict[str, str]) -> Iterator[_Match]:
    """The files that the same folder or glob would give on a disk."""
    found = remote.listing(given)
    children = defaultdict[tuple[str, ...], set[str]](set)
    for parts in (name.split("/") for name in found.files):
        for depth, part in enumerate(parts):
            children[tuple(parts[:depth])].add(part)
    at_root = bool(found.hub_commit and found.folder.endswith(found.hub_commit))
    sidecars = {f: _sidecars(n, is_repository=at_root and not f) for f, n in children.items()}
    for name, (size, modified) in sorted(found.files.items()):
        parts = name.split("/")
        named = 0 if found.pattern == name else _globbed(found.pattern.split("/"), parts)
        if found.pattern and named is None:
            continue
        walked = range(named or 0, len(parts))
        reasons = (_passed_over(parts[depth], sidecars[tuple(parts[:depth])]) for depth in walked)
        if reason := next(filter(None, reasons), None):
            skipped[remote.shown(found.address(name))] = reason
        else:
            yield _Match(found.address(name), size, modified, not name, found.hub_commit)


def _matches(given: str, skipped: dict[str, str]) -> list[_Match]:
    if remote.is_remote(given):
        before, matches = len(skipped), list(_remote_matches(given, skipped))
        if not matches and len(skipped) == before:
            raise InputError(f"{remote.shown(given)}: there is no such file or folder.")
        return matches
    path = Path(given).expanduser()
    found = [path] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not found:
        raise InputError(f"{path}: there is no such file or folder.")
    files = [str(file.absolute()) for match in found for file in _walk(Path(match), skipped, set())]
    return [_Match(file, *remote.stamp(file), path.is_file()) for file in files]


def discover(paths: Iterable[str | Source], copies: ExitStack, format: str | None = None) -> Found:
    """A file named outright must be readable; one in a folder or a glob may be skipped.

    `format` is an extension to read every file as. Temporary copies last until `copies` closes.
    """
    if format and format not in FORMATS:
        raise UsageError(f"--format must be one of: {', '.join(FORMATS)}.")
    sources: dict[str, Source] = {}
    skipped: dict[str, str] = {}
    for given in paths:
        if isinstance(given, Source):
            sources[given.uri] = given
            continue
        streamed = given == "-" or given.startswith(("http://", "https://"))
        matches = [_Match(given, 0, "", True)] if streamed else _matches(given, skipped)
        for uri, size, modified, is_named, commit in matches:
            extension, compression = kind_of(remote.shown(uri))
            if not (extension := format or extension or ("json" if uri == "-" else None)):
                if is_named:
                    raise InputError(
                        f"{remote.shown(uri)}: its extension names no format; give one with"
                        f" --format. These are read: {_KNOWN}."
                    )
                skipped[remote.shown(uri)] = "unknown format"
            elif streamed:
                sources[uri] = _fetched(uri, extension, copies)
            else:
                sources[uri] = Source(
                    uri, *FORMATS[extension], compression, size, modified, hub_commit=commit
                )
    if not sources:
        passed = f" Passed over: {', '.join(list(skipped)[:10])}." if skipped else ""
        raise InputError(f"There is no file to read.{passed} These are read: {_KNOWN}.")
    return Found(list(sources.values()), skipped)
