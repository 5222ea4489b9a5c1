"""Tokens of the text alone: nothing added, cut or padded, and special strings read as text."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.errors import LedgerError, option
from dataledger.execution import OWN_PROCESS

with lazy.imports():
    import tokenizers

    from dataledger.text import batch, byte_pairs


BYTES_FILE = b'{"dataledger_tokenizer": "bytes", "ids": "UTF-8 bytes; 256 ends a document"}\n'
"""Stands for the built-in tokenizer, so that it has a revision like any other."""
_BYTES_END = 256
_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|eos|>", "[EOS]")
BYTES_REVISION = hashlib.sha256(BYTES_FILE).hexdigest()
_NEEDS_CHANGES = re.compile(r'"dropout": ?[0-9]|"unk_id"|"(?:WordLevel|max_input_chars_per_word)"')
_HIDDEN = "\uffff special\uffff "
"""No piece of a text starts so."""

log = logging.getLogger(__name__)


@cache
def _warn_of_old_library() -> None:
    log.warning(
        "tokenizers 1.0 counts this tokenizer some thirty times faster, but transformers cannot use"
        " it: `pipx install .` in a clone gives the command an environment of its own."
    )


def _for_plain_text(file: str) -> str:
    """The tokenizer with no dropout, and with no way to make a special token of a text.

    Unigram and word models would find `</s>` in their own vocabularies, so there it is renamed.
    """
    if not _NEEDS_CHANGES.search(file):
        return file
    settings = json.loads(file)
    model, added = settings["model"], settings.get("added_tokens") or []
    if "merges" in model:
        model["dropout"] = None
        return json.dumps(settings)
    special = {each["content"] for each in added if each["special"]} - {model.get("unk_token")}
    names = {content: _HIDDEN + content for content in special}
    for each in added:
        each["content"] = names.get(each["content"], each["content"])
    if isinstance(vocabulary := model["vocab"], dict):
        model["vocab"] = {names.get(piece, piece): id for piece, id in vocabulary.items()}
    else:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in vocabulary]
    return json.dumps(settings)


class Tokenizer:
    """A tokenizer.json, or BYTES_FILE. Each way of encoding is set up when it is first used."""

    def __init__(self, file: bytes) -> None:
        self._file = file
        self._options: dict[str, bool] = {"add_special_tokens": False}

    def check(self) -> None:
        """Raise if the library cannot load the file."""
        _ = self._engine

    @cached_property
    def _counter(self) -> "byte_pairs.BytePairCounter | None":
        return byte_pairs.BytePairCounter.of(self._file.decode("utf-8-sig", "replace"))

    @cached_property
    def _engine(self) -> Any:
        """The library's tokenizer; None for bytes."""
        if self._file == BYTES_FILE:
            return None
        try:
            text = _for_plain_text(self._file.decode("utf-8-sig"))
            loaded: Any = tokenizers.Tokenizer.from_str(text)
            if not hasattr(loaded, "compile"):
                loaded.no_padding()
                loaded.no_truncation()
                loaded.encode_special_tokens = True
                return loaded
            if os.environ.get(OWN_PROCESS):
                tokenizers.set_max_threads(1)
            loaded.padding = loaded.truncation = None
            self._options["encode_special_tokens"] = True
            return loaded.compile()
        except Exception as error:  # The library raises plain Exception.
            raise LedgerError(f"not a tokenizer.json ({error})") from None

    def _encode(self, texts: Sequence[str]) -> list[Any]:
        try:
            return list(self._engine.encode_batch(texts, **self._options))
        except Exception as error:
            raise LedgerError(f"The tokenizer cannot encode this text: {error}") from None

    def count(self, texts: "Sequence[str] | batch.Texts") -> NDArray[np.int64]:
        texts = texts if isinstance(texts, batch.Texts) else batch.Texts.of(texts)
        if self._file == BYTES_FILE:
            return np.diff(texts.offsets)
        counts = (
            self._counter.count(texts) if self._counter else np.full(len(texts), byte_pairs.UNSURE)
        )
        if len(rows := np.flatnonzero(counts == byte_pairs.UNSURE)):
            if not self._counter and not self._is_compiled:
                _warn_of_old_library()
            counts[rows] = list(
                map(len, self._encode([texts[row].decode() for row in rows.tolist()]))
            )
        return counts

    @property
    def _is_compiled(self) -> bool:
        return not hasattr(self._engine, "no_padding")

    @property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return max(self._engine.get_vocab().values()) + 1 if self._engine else _BYTES_END + 1

    @property
    def special_ids(self) -> list[int]:
        added = json.loads(self._file).get("added_tokens") or ()
        return [each["id"] for each in added if each["special"]] if self._engine else [_BYTES_END]

    def ids(self, texts: Sequence[str]) -> list[NDArray[np.uint32]]:
        if not self._engine:
            return [np.frombuffer(text.encode(), np.uint8).astype(np.uint32) for text in texts]
        found = self._encode(texts)
        return [
            np.asarray(
                np.from_dlpack(e.ids_dlpack) if hasattr(e, "ids_dlpack") else e.ids, np.uint32
            )
            for e in found
        ]

    def model_inputs(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids with the special tokens that a model expects around a text."""
        engine = self._engine
        options = self._options | {"add_special_tokens": True}
        return [list(each.ids) for each in engine.encode_batch(texts, **options)]

    def end_of_document(self, token: str | int | None) -> int:
        """The id of a token given as text or as a number.

        With none given, the file must have exactly one special token that is known to end a text.
        """
        if str(token).isdecimal() and int(str(token)) < self.vocab_size:
            return int(str(token))
        if not self._engine and token in (None, _ENDS[0]):
            return _BYTES_END
        added = json.loads(self._file).get("added_tokens") or ()
        ends = [each["content"] for each in added if each["content"] in _ENDS]
        if token is None and len(ends) != 1:
            raise LedgerError(
                "The tokenizer does not say which token ends a document. Name one with"
                f" {option('--eod')}, or pass {option('--eod', 'none')}."
            )
        pieces = self._engine.get_vocab() if self._engine else {}
        vocabulary = {piece.removeprefix(_HIDDEN): id for piece, id in pieces.items()}
        if (name := ends[0] if token is None else token) not in vocabulary:
            raise LedgerError(
                f"The tokenizer has no token {name}. Name another with {option('--eod')}."
            )
        return int(vocabulary[name])
