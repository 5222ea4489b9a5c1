"""Pinned tokenizers: from the hub, a file or the ledger's own copies, named by their SHA-256."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dataledger.errors import LedgerError
from dataledger.recipe import DEFAULT_TOKENIZER
from dataledger.store import revisions
from dataledger.store.folder import Store

_OFFLINE = (
    "Without a network, give a tokenizer.json with --tokenizer FILE, or count bytes with "
    "--tokenizer bytes."
)
_DEFAULT_REPOSITORY, _DEFAULT_COMMIT = DEFAULT_TOKENIZER.split("@")


@dataclass(frozen=True)
class Pin:
    """One exact tokenizer. `revision` is the SHA-256 of its file."""

    name: str
    revision: str
    hub_commit: str | None = None

    @property
    def file(self) -> str:
        return f"tokenizers/{self.revision}.json"


def _parsed(spec: str) -> tuple[str, str]:
    name, _, commit = spec.partition("@")
    if name in ("gpt2", _DEFAULT_REPOSITORY):
        return _DEFAULT_REPOSITORY, commit or _DEFAULT_COMMIT
    return name, commit


def known(store: Store, spec: str) -> Pin | None:
    """A tokenizer that the ledger has used stays pinned, and needs no network again."""
    name, commit = _parsed(spec)
    for event in reversed(store.journal.events("count")):
        pin = Pin(**event["tokenizer"])
        by_name = pin.name == name and (pin.hub_commit or "").startswith(commit)
        if by_name or (len(name) >= 8 and pin.revision.startswith(name)):
            return pin
    return None


def _download(name: str, commit: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "tokenizer.json", revision=commit or None))
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        cause = str(error).strip().split("\n")[0]
        raise LedgerError(
            f"Tokenizer {name!r} is not a file, and the Hugging Face hub did not give it "
            f"({cause}). {_OFFLINE}"
        ) from None


def pin(store: Store, spec: str) -> Pin:
    """Resolve `bytes`, FILE, REPO[@REV] or a tokenizer revision, and keep a copy in the ledger."""

    def kept(name: str, data: bytes, commit: str | None = None) -> Pin:
        from dataledger.text.tokens import Tokenizer

        try:
            if commit != _DEFAULT_COMMIT:
                Tokenizer(data)
        except LedgerError as error:
            raise LedgerError(f"Tokenizer {spec!r} is {error}. {_OFFLINE}") from None
        with store.writing():
            return Pin(name, Path(store.put("tokenizers", data, "json")).stem, commit)

    if spec.lower() == "bytes":
        from dataledger.text.tokens import BYTES_FILE

        return kept("bytes", BYTES_FILE)
    for path in (Path(spec).expanduser(), Path(spec).expanduser() / "tokenizer.json"):
        if path.is_file():
            return kept(f"{path.resolve().parent.name}/{path.name}", path.read_bytes())
    if used := known(store, spec):
        return used
    name, commit = _parsed(spec)
    if re.search(r"\.(json|model)$|^[./~]", name):
        raise LedgerError(f"There is no tokenizer file {spec!r}. {_OFFLINE}")
    path = _download(name, commit)
    return kept(name, path.read_bytes(), path.parent.name)


def chosen(store: Store, revision: str, spec: str | os.PathLike[str] | None) -> Pin:
    """The tokenizer that is named, else the one that the revision was first counted with."""
    return (
        pin(store, os.fspath(spec))
        if spec
        else Pin(**revisions.manifest(store, revision)["tokenizer"])
    )
