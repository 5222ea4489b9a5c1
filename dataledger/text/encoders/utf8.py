"""The built-in tokenizer, whose tokens are the bytes of UTF-8."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.text.encoders.encoder import Encoder, Ids

with lazy.imports():
    from dataledger.text import batch

FILE = b'{"dataledger_tokenizer": "bytes", "ids": "UTF-8 bytes; 256 ends a document"}\n'
"""Stands for it in a ledger, so that it has a revision like any other."""

_END = "<|endoftext|>"


class Utf8(Encoder):
    @property
    def vocabulary(self) -> dict[str, int]:
        return self.added

    @property
    def added(self) -> dict[str, int]:
        return {_END: 256}

    @property
    def pieces(self) -> list[bytes]:
        return [*(bytes([byte]) for byte in range(256)), _END.encode()]

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        return [np.frombuffer(text.encode(), np.uint8).astype(np.uint32) for text in texts]

    def text(self, ids: Ids) -> str:
        return ids[ids < 256].astype(np.uint8).tobytes().decode(errors="replace")

    def count(self, texts: "batch.Texts") -> NDArray[np.int64]:
        return np.diff(texts.offsets)
