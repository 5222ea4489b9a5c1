"""Pinned tokenizers: from the hub, a file or the ledger's own copies, named by their SHA-256."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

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


_OFFLINE = (
    f"You can also give a tokenizer.json with {option('--tokenizer', 'FILE')}, or count bytes with "
    f"{option('--tokenizer', 'bytes')}."
)
_END_KEYS = (
    ("tokenizer_config.json", "eos_token"),
    ("special_tokens_map.json", "eos_token"),
    ("config.json", "eos_token_id"),
)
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
        return hub.download(name, "tokenizer.json", commit)
    except LedgerError as error:
        raise LedgerError(f"{error} {_OFFLINE}") from None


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
    if found.hub_commit in (None, _DEFAULT_COMMIT):
        return found.eos_token
    try:
        return _stated_end(lambda name: hub.download(found.name, name, found.hub_commit))
    except LedgerError as error:
        raise LedgerError(
            f"{error} Name the token that ends a document with {option('--eod')}."
        ) from None


def pin(store: Store, spec: str, *, keep: bool = True) -> Pin:
    """Resolve `bytes`, FILE, REPO[@REV] or a tokenizer revision, and `keep` a copy."""

    def kept(name: str, data: bytes, commit: str | None = None) -> Pin:
        try:
            if commit != _DEFAULT_COMMIT:
                tokens.Tokenizer(data).check()
        except LedgerError as error:
            raise LedgerError(f"Tokenizer {spec!r} is {error}. {_OFFLINE}") from None
        if not keep:
            return Pin(name, files.sha256(data), commit)
        with store.writing():
            return Pin(name, Path(store.put("tokenizers", data, "json")).stem, commit)

    if spec.lower() == "bytes":
        return kept("bytes", tokens.BYTES_FILE)
    for path in (Path(spec).expanduser(), Path(spec).expanduser() / "tokenizer.json"):
        if path.is_file():
            found = kept(f"{path.resolve().parent.name}/{path.name}", path.read_bytes())
            return msgspec.structs.replace(found, eos_token=_stated_end(path.parent.joinpath))
    if used := known(store, spec):
        return used
    name, commit = _parsed(spec)
    if re.search(r"\.(json|model)$|^[./~]", name):
        raise LedgerError(f"There is no tokenizer file {spec!r}. {_OFFLINE}")
    path = _download(name, commit)
    return kept(name, path.read_bytes(), path.parent.name)


def chosen(store: Store, revision: str, spec: str | os.PathLike[str] | None) -> Pin:
    """The tokenizer that is named, else the one that the revision was first counted with."""
    return pin(store, os.fspath(spec)) if spec else revisions.manifest(store, revision).tokenizer
