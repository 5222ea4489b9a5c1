"""Paths, folders and globs into the files to read, and the files that will not be."""

import glob
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from dataledger.errors import InputError, UsageError, option
from dataledger.model.constants import SPLITS
from dataledger.readers import hub_datasets, own_splits, remote
from dataledger.readers.formats import FORMATS, TOKEN_FORMATS, TOKEN_READER, is_data, kind_of
from dataledger.readers.source import Source

_MAGIC = {b"\x1f\x8b": "gz", b"\x28\xb5\x2f\xfd": "zst", b"BZh": "bz2", b"\xfd7zXZ": "xz"}
_SIDECARS = {
    "state.json": ("state.json", "dataset_info.json"),
    "dataset_dict.json": ("dataset_dict.json",),
    "dataset_infos.json": ("dataset_infos.json", "README.md"),
    "dataledger.json": ("dataledger.json", "README.md", "croissant.json"),
}
"""The files that describe a saved dataset, by the one that marks its folder."""
_DESCRIBES = "describes a saved dataset"
_TABLES = ("jsonl", "parquet", "csv", "arrow")
_WEIGHTS = re.compile(r"(?i).*/(?:[^/]*model|training_args|optimizer|scheduler)[^/]*\.bin")
_INDEXES = re.compile(r"(?i)\.(?:idx|ds\.(?:index|metadata|loss)|csv\.gz)$")

Formats = Mapping[str, tuple[str, str]]
WITH_TOKENS: Formats = FORMATS | TOKEN_FORMATS


@dataclass(frozen=True)
class Found:
    """`skipped` holds each path that is left unread, with the reason.

    `own_splits` has the split of each file that is of a dataset with splits, by its address.
    """

    sources: list[Source]
    skipped: dict[str, str]
    own_splits: dict[str, str]


class _Match(NamedTuple):
    """`is_named` if the user gave this very file."""

    uri: str
    size: int
    modified: str
    is_named: bool
    hub_commit: str | None = None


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
    return Source(remote.shown(uri), *WITH_TOKENS[extension], compression, size, copy=file.name)


def _sidecars(names: set[str], *, is_repository: bool = False) -> set[str]:
    """Of the names in one folder. The README of a clone of a dataset is its card."""
    has_tables = "data" in names or any(kind_of(name)[0] in _TABLES for name in names)
    is_clone = is_repository or (".gitattributes" in names and has_tables)
    return ({"README.md", "requirements.txt"} if is_clone else set()) | {
        name
        for mark, group in _SIDECARS.items()
        if mark in names and (mark != "state.json" or names.issuperset(group))
        for name in group
    }


def _passed_over(name: str, sidecars: set[str]) -> str | None:
    if name.startswith(".") and name != ".well-known":
        return "hidden"
    return _DESCRIBES if name in sidecars else None


def _walk(path: Path, skipped: dict[str, str], seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif not path.is_dir():
        skipped[str(path)] = "not a regular file"
    elif path.name == ".well-known":
        yield from path.glob("tdmrep.json")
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


def _card_in(folder: str) -> bytes:
    path = f"{folder}/README.md"
    if remote.is_remote(folder):
        found = remote.listing(folder)
        if "README.md" not in found.files:
            return b""
        with remote.open_file(found.address("README.md")) as file:
            return file.read()
    return Path(path).read_bytes() if Path(path).is_file() else b""


def _common_folder(uris: Sequence[str]) -> str:
    levels = zip(*(uri.split("/")[:-1] for uri in uris), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _own_splits(sources: Sequence[Source], folder: str | None) -> dict[str, str]:
    """The splits of some files that were given together, as a `folder` with a card or otherwise."""
    paths = {remote.shown(source.uri): source for source in sources}
    root = folder or _common_folder(list(paths))
    named = {path.removeprefix(f"{root}/"): source for path, source in paths.items()}
    data = [name for name in named if is_data(name) or named[name].reader == TOKEN_READER]
    declared = own_splits.by_card(_card_in(root), data, root) if folder and data else {}
    if roles := own_splits.roles_by_card(declared):
        roles = {name: own_splits.role_of_path(name) or SPLITS[0] for name in named} | roles
    else:
        sizes = {name: source.size for name, source in named.items()}
        roles = own_splits.roles_in(sizes, data, [n for n in data if named[n].format != "text"])
    return {named[name].uri: role for name, role in roles.items()}


def _folder_of(given: str, matches: Sequence[_Match]) -> str | None:
    """The folder that an argument names, as its files' addresses spell it; None for a glob."""
    if not remote.is_remote(given):
        path = Path(given).expanduser()
        return str(path.absolute()) if path.is_dir() else None
    if matches and (commit := matches[0].hub_commit):
        return matches[0].uri[: matches[0].uri.index(commit) + len(commit)]
    return None


def _listed(formats: Formats) -> str:
    arrays = "; and token files as .bin, .npy or .ds" * (formats is WITH_TOKENS)
    return f"{', '.join('.' + name for name in FORMATS)}, plain or .gz, .zst, .bz2 or .xz{arrays}"


def _of_one_kind(found: dict[str, Source], skipped: dict[str, str]) -> dict[str, Source]:
    """A folder's token files if they are over a fifth of its bytes, and else its other files.

    So a text is not read beside its own tokens, and no stray array is taken for a corpus.
    """
    arrays = {uri for uri, source in found.items() if source.reader == TOKEN_READER}
    tokens = {uri for uri in arrays if not _WEIGHTS.fullmatch(remote.shown(uri))}
    others = {uri for uri in found.keys() - arrays if not _INDEXES.search(remote.shown(uri))}
    are_most = sum(found[uri].size for uri in tokens) > sum(found[uri].size for uri in others) / 4
    wanted = tokens if are_most else found.keys() - arrays
    for uri in found.keys() - wanted:
        skipped[remote.shown(uri)] = "beside token files" if are_most else "unknown format"
    for uri in [uri for uri in skipped if are_most and _INDEXES.search(uri)]:
        del skipped[uri]
    return {uri: source for uri, source in found.items() if uri in wanted}


def _as_token_files(paths: Sequence[str | Source]) -> Iterator[str | Source]:
    """Less the indexes that a shell's glob lists beside their files, and from Megatron's prefix."""
    named = {given for given in paths if isinstance(given, str)}
    for given in paths:
        if not isinstance(given, str):
            yield given
        elif not Path(given).exists() and Path(f"{given}.bin").is_file():
            yield f"{given}.bin"
        elif (stem := _INDEXES.sub("", given)) == given or not any(
            f"{stem}.{extension}" in named for extension in TOKEN_FORMATS
        ):
            yield given


def _source_of(
    match: _Match, format: str | None, copies: ExitStack | None, formats: Formats
) -> Source | None:
    """None for a file of no known format. Given `copies`, the file is fetched into one."""
    uri = match.uri
    extension, compression = kind_of(remote.shown(uri), formats)
    if not (extension := format or extension or ("json" if uri == "-" else None)):
        if match.is_named:
            raise InputError(
                f"{remote.shown(uri)}: its extension names no format; give one with"
                f" {option('--format')}. These are read: {_listed(formats)}."
            )
        return None
    if copies:
        return _fetched(uri, extension, copies)
    reader = formats[extension]
    return Source(
        uri, *reader, compression, match.size, match.modified, hub_commit=match.hub_commit
    )


def discover(
    paths: Iterable[str | Source],
    copies: ExitStack,
    format: str | None = None,
    formats: Formats = FORMATS,
) -> Found:
    """A file named outright must be readable; one in a folder or a glob may be skipped.

    `format` is an extension to read every file as. Temporary copies last until `copies` closes.
    """
    if format and format not in formats:
        raise UsageError(f"{option('--format')} must be one of: {', '.join(formats)}.")
    sources: dict[str, Source] = {}
    skipped: dict[str, str] = {}
    splits: dict[str, str] = {}
    named_outright: list[Source] = []
    for given in _as_token_files(list(paths)) if formats is WITH_TOKENS else paths:
        if isinstance(given, Source):
            sources[given.uri] = given
            continue
        if hub_datasets.is_narrowed(given) and (on_hub := hub_datasets.splits_of(given)):
            sources |= {file.uri: file for each in on_hub for file in each.files}
            splits |= {file.uri: each.role or SPLITS[0] for each in on_hub for file in each.files}
            continue
        streamed = given == "-" or given.startswith(("http://", "https://"))
        matches = [_Match(given, 0, "", True)] if streamed else _matches(given, skipped)
        found = {}
        for match in matches:
            if source := _source_of(match, format, copies if streamed else None, formats):
                found[match.uri] = source
            else:
                skipped[remote.shown(match.uri)] = "unknown format"
        if matches and matches[0].is_named:
            named_outright += found.values()
        elif found := _of_one_kind(found, skipped):
            folder = _folder_of(given, matches)
            splits |= (own := _own_splits(list(found.values()), folder))
            if own and (card := f"{folder}/README.md") in found:
                del found[card]
                skipped[remote.shown(card)] = _DESCRIBES
        sources |= found
    if not sources:
        passed = f" Passed over: {', '.join(list(skipped)[:10])}." if skipped else ""
        raise InputError(f"There is no file to read.{passed} These are read: {_listed(formats)}.")
    if len(named_outright) > 1:
        splits |= _own_splits(named_outright, None)
    return Found(list(sources.values()), skipped, splits)
