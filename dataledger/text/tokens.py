"""Tokens of the text alone: nothing added, cut or padded, and special strings read as text."""

import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataledger.errors import LedgerError

BYTES_FILE = b'{"dataledger_tokenizer": "bytes", "ids": "UTF-8 bytes; 256 ends a document"}\n'
"""Stands for the built-in tokenizer, so that it has a revision like any other."""
_BYTES_END = 256
BYTES_REVISION = hashlib.sha256(BYTES_FILE).hexdigest()


class Tokenizer:
    """A tokenizer.json, or BYTES_FILE, ready to encode on the calling thread."""

    def __init__(self, file: bytes) -> None:
        self._engine: Any = None
        self._options: dict[str, bool] = {"add_special_tokens": False}
        if file == BYTES_FILE:
            return
        import tokenizers

        try:
            text = file.decode("utf-8-sig")
            if '"dropout"' in text and '"dropout": null' not in text.replace('":n', '": n'):
                settings = json.loads(text)
                settings["model"]["dropout"] = None
                text = json.dumps(settings)
            loaded: Any = tokenizers.Tokenizer.from_str(text)
            if hasattr(loaded, "compile"):
                tokenizers.set_max_threads(1)
                loaded.padding = loaded.truncation = None
                self._engine = loaded.compile()
                self._options["encode_special_tokens"] = True
            else:
                os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
                loaded.no_padding()
                loaded.no_truncation()
                loaded.encode_special_tokens = True
                self._engine = loaded
        except Exception as error:  # The library raises plain Exception.
            raise LedgerError(f"not a tokenizer.json ({error})") from None

    def _encode(self, texts: Sequence[str]) -> list[Any]:
        try:
            return list(self._engine.encode_batch(texts, **self._options))
        except Exception as error:
            raise LedgerError(f"The tokenizer cannot encode this text: {error}") from None

    def count(self, texts: Sequence[str]) -> NDArray[np.int64]:
        encoded = self._encode(texts) if self._engine else map(str.encode, texts)
        return np.fromiter(map(len, encoded), np.int64, len(texts))

    @property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return max(self._engine.get_vocab().values()) + 1 if self._engine else _BYTES_END + 1
