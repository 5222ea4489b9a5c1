"""Pinned tokenizers: from the hub, a file or the ledger's own copies, named by their SHA-256."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dataledger import hub, lazy
from dataledger.errors import LedgerError, option
from dataledger.model.constants import DEFAULT_TOKENIZER
from dataledger.model.events import CountEvent
from dataledger.model.manifest import Pin
from dataledger.storage import files
from dataledger.store import revisions
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.text import tokens
    from dataledger.text.encoders import ranked_bytes, utf8


if TYPE_CHECKING:
    from dataledger.storage.folder import Folder

_OFFLINE = (
    f"You can also give a tokenizer's file with {option('--tokenizer', 'FILE')}, or count bytes"
    f" with {option('--tokenizer', 'bytes')}."
)
_END_KEYS = (
    ("tokenizer_config.json", "eos_token"),
    ("special_tokens_map.json", "eos_token"),
    ("config.json", "eos_token_id"),
)
_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
"""What a model's folder or repository may call its tokenizer, in the order of the search."""
_DEFAULT_REPOSITORY, _DEFAULT_COMMIT = DEFAULT_TOKENIZER.split("@")


def _parsed(spec: str) -> tuple[str, str]:
    name, _, commit = spec.partition("@")
    if name in ("gpt2", _DEFAULT_REPOSITORY):
        return _DEFAULT_REPOSITORY, commit or _DEFAULT_COMMIT
    return name, commit


def known(store: Store, spec: str) -> Pin | None:
    """A tokenizer that the ledger has used stays pinned, and needs no network again."""
    name, commit = _parsed(spec)
    for event in reversed(store.journal.events(CountEvent)):
        pin = event.tokenizer
        by_name = pin.name == name and (pin.hub_commit or "").startswith(commit)
        if by_name or (len(name) >= 8 and pin.revision.startswith(name)):
            return pin
    return None


def _download(name: str, commit: str) -> Path:
    try:
        for file in _FILES:
            with suppress(hub.NotOnHub):
                return hub.download(name, file, commit)
    except LedgerError as error:
        raise LedgerError(f"{error} {_OFFLINE}") from None
    raise LedgerError(f"{_FILES[0]} of {name}: the repository has no such file. {_OFFLINE}")


def _stated_end(read: Callable[[str], Path]) -> str | int | None:
    """The end-of-text token, or its id, in the files that go with a tokenizer.json."""
    for name, key in _END_KEYS:
        with suppress(hub.NotOnHub, FileNotFoundError, ValueError):
            found = json.loads(read(name).read_bytes()).get(key)
            found = found.get("content") if isinstance(found, dict) else found
            if isinstance(found, str | int):
                return found
    return None


def end_token(found: Pin) -> str | int | None:
    """What the tokenizer's own configuration ends a text with, if that can be had."""
    if found.eos_token is not None or found.hub_commit in (None, _DEFAULT_COMMIT):
        return found.eos_token
    try:
        return _stated_end(lambda name: hub.download(found.name, name, found.hub_commit))
    except LedgerError as error:
        raise LedgerError(
            f"{error} Name the token that ends a document with {option('--eod')}."
        ) from None


def pin(store: Store, spec: str, *, keep: bool = True) -> Pin:
    """Resolve `bytes`, FILE[#FAMILY], REPO[@REV], a tiktoken name or a tokenizer revision.

    The ledger is to `keep` a copy of it.
    """

    def kept(name: str, data: bytes, commit: str | None = None) -> Pin:
        try:
            if commit != _DEFAULT_COMMIT:
                tokens.Tokenizer(data).check()
        except LedgerError as error:
            raise LedgerError(f"Tokenizer {spec!r} is {error}. {_OFFLINE}") from None
        found = Pin(name, files.sha256(data), commit, extension=tokens.extension_of(data))
        if keep:
            with store.writing():
                store.put("tokenizers", data, found.extension)
        return found

    if spec.lower() == "bytes":
        return kept("bytes", utf8.FILE)
    place, _, family = spec.rpartition("#")
    is_ranked = bool(place) and family in ranked_bytes.FAMILIES
    given = Path(place if is_ranked else spec).expanduser()
    for path in (given, *(given / name for name in _FILES)):
        if path.is_file():
            data = (
                ranked_bytes.of_family(path.read_bytes(), family)
                if is_ranked
                else path.read_bytes()
            )
            found = kept(f"{path.resolve().parent.name}/{path.name}", data)
            return msgspec.structs.replace(found, eos_token=_stated_end(path.parent.joinpath))
    if used := known(store, spec):
        return used
    if spec in ranked_bytes.NAMES:
        try:
            return kept(spec, ranked_bytes.fetched(spec))
        except LedgerError as error:
            raise LedgerError(f"{error} {_OFFLINE}") from None
    name, commit = _parsed(spec)
    if re.search(r"\.(json|model|tiktoken)(#|$)|^[./~]", name):
        raise LedgerError(f"There is no tokenizer file {spec!r}. {_OFFLINE}")
    path = _download(name, commit)
    found = kept(name, path.read_bytes(), path.parent.name)
    with suppress(LedgerError):  # Only token files need it, and `end_token` tries again.
        found = msgspec.structs.replace(found, eos_token=end_token(found))
    return found


def chosen(store: Store, revision: str, spec: str | os.PathLike[str] | None) -> Pin:
    """The tokenizer that is named, else the one that the revision was first counted with."""
    return pin(store, os.fspath(spec)) if spec else revisions.manifest(store, revision).tokenizer


_loaded: "dict[str, tokens.Tokenizer]" = {}


def loaded(folder: "Folder", file: str) -> "tokens.Tokenizer":
    """A pinned tokenizer from a folder that has its file, set up once a process."""
    if not (found := _loaded.get(file)):
        if len(_loaded) > 1:  # A count of token files needs two: theirs, and its own.
            _loaded.clear()
        found = _loaded[file] = tokens.Tokenizer(folder.read(file))
    return found


def share(store: Store, pin: Pin, folder: "Folder") -> None:
    """Put a tokenizer where workers, which may not see the ledger, will look for it."""
    kind, _, name = pin.file.partition("/")
    (folder / kind).write(name, store.get(pin.file))
