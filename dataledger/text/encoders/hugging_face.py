"""A tokenizer.json, through Hugging Face's `tokenizers`."""

import json
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import metadata
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.execution import OWN_PROCESS
from dataledger.model.values import JsonObject
from dataledger.storage import kept_arrays
from dataledger.text import counters
from dataledger.text.encoders.encoder import Counter, Encoder, Ids

with lazy.imports():
    import tokenizers

    from dataledger.text.counters import byte_pairs, unigram, word_cache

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


class HuggingFace(Encoder):
    """Each way of encoding is set up when it is first used."""

    def __init__(self, file: bytes) -> None:
        self._file = file.decode("utf-8-sig", "replace")
        self._digest = xxh3_128_hexdigest(file)
        self._options: dict[str, bool] = {"add_special_tokens": False}

    @cached_property
    def _settings(self) -> JsonObject:
        return dict(json.loads(self._file))

    def _normalized(self, texts: Sequence[str]) -> list[str]:
        """Only some versions of the library offer this, so it is read from the ids of bytes."""
        vocabulary = {symbol: byte for byte, symbol in enumerate(byte_pairs.byte_symbols())}
        bytewise = {"add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        settings = {
            "version": "1.0",
            "normalizer": self._settings.get("normalizer"),
            "pre_tokenizer": {"type": "ByteLevel", **bytewise},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        }
        encoded = HuggingFace(json.dumps(settings).encode())._encode(texts)
        return [bytes(each.ids).decode() for each in encoded]

    def _tables(self) -> kept_arrays.Arrays:
        """Those of the counter that suits it, and whether its words can be counted apart."""
        with suppress(ValueError):
            return byte_pairs.of_json(self._settings)
        if not word_cache.suits(self._settings):
            return {}
        with suppress(ValueError):
            return {"by_word": np.ones(1), **unigram.of_json(self._settings, self._normalized)}
        return {"by_word": np.ones(1)}

    @cached_property
    def counter(self) -> Counter | None:
        tables = kept_arrays.kept(counters.__name__, self._digest, self._tables)
        if "merges" in tables:
            return byte_pairs.BytePairCounter(tables)
        of_words = unigram.UnigramCounter(tables) if "scores" in tables else None
        if not of_words and hasattr(self._engine, "no_padding"):
            _warn_of_old_library()
        return word_cache.WordCache(partial(self._count, counter=of_words)) if tables else None

    @cached_property
    def _engine(self) -> Any:
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(_for_plain_text(self._file))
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

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        learned = self._settings["model"]["vocab"]
        if isinstance(learned, list):  # Unigram's has each piece with its score.
            learned = {piece: id for id, (piece, _) in enumerate(learned)}
        return {**learned, **self.added}

    def check(self) -> None:
        """A large file takes the library half a second, so that it passed is remembered."""
        key = f"{self._digest} {metadata.version('tokenizers')}"
        kept_arrays.kept(__name__, key, lambda: {"loads": np.array([bool(self._engine)])})

    @property
    def added(self) -> dict[str, int]:
        return {each["content"]: each["id"] for each in self._settings.get("added_tokens") or ()}

    @property
    def special_ids(self) -> list[int]:
        return [each["id"] for each in self._settings.get("added_tokens") or () if each["special"]]

    @property
    def pieces(self) -> list[bytes] | None:
        if (self._settings.get("decoder") or {}).get("type") != "ByteLevel":
            return None
        byte_of = {ord(symbol): byte for byte, symbol in enumerate(byte_pairs.byte_symbols())}
        pieces, added = [b""] * self.size, self.added
        for piece, id in self.vocabulary.items():
            is_spelled = piece in added or not byte_of.keys() >= set(map(ord, piece))
            pieces[id] = piece.encode() if is_spelled else piece.translate(byte_of).encode("latin1")
        return pieces

    def _encode(self, texts: Sequence[str]) -> list[Any]:
        try:
            return list(self._engine.encode_batch(texts, **self._options))
        except Exception as error:
            raise LedgerError(f"The tokenizer cannot encode this text: {error}") from None

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self._encode(texts)))

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        return [
            np.asarray(
                np.from_dlpack(e.ids_dlpack) if hasattr(e, "ids_dlpack") else e.ids, np.uint32
            )
            for e in self._encode(texts)
        ]

    def text(self, ids: Ids) -> str:
        decoded: str = self._engine.decode(ids.tolist(), skip_special_tokens=False)
        return decoded.replace(_HIDDEN, "")

    def model_inputs(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids with the special tokens that a model expects around a text."""
        engine = self._engine
        options = self._options | {"add_special_tokens": True}
        return [list(each.ids) for each in engine.encode_batch(texts, **options)]
