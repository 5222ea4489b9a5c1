"""Tokens of the text alone: nothing added, cut or padded, and special strings read as text."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.errors import LedgerError, option
from dataledger.text.encoders import ranked_bytes, utf8
from dataledger.text.encoders.encoder import Encoder, Ids
from dataledger.text.encoders.hugging_face import HuggingFace

with lazy.imports():
    import pyarrow as pa

    from dataledger.text import batch, spelling
    from dataledger.text.encoders import sentence_piece

_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|eos|>", "[EOS]")
_AROUND_A_DOCUMENT = re.compile(
    r"(?i)[<\[]\|?(s|bos|cls|sep|pad|padding|begin_of_text|startoftext|finetune_right_pad_id)\|?[>\]]"
)
"""The other tokens that stand before or after a text."""


def extension_of(file: bytes) -> str:
    """That of a tokenizer's file, by its content."""
    if re.match(rb"(\xef\xbb\xbf)?\s*\{\s*[\"}]", file):
        return "json"
    return "tiktoken" if ranked_bytes.is_tiktoken(file) else "model"


class Tokenizer:
    """A tokenizer.json, a SentencePiece model, a tiktoken file, or the built-in one of bytes."""

    def __init__(self, file: bytes) -> None:
        self._file = file

    @cached_property
    def _encoder(self) -> Encoder:
        if self._file == utf8.FILE:
            return utf8.Utf8()
        match extension_of(self._file):
            case "json":
                return HuggingFace(self._file)
            case "tiktoken":
                return ranked_bytes.RankedBytes(self._file)
            case _:
                return sentence_piece.SentencePiece(self._file)

    def check(self) -> None:
        """Raise if its library cannot load the file."""
        self._encoder.check()

    def count(self, texts: "Sequence[str] | batch.Texts") -> NDArray[np.int64]:
        return self._encoder.count(
            texts if isinstance(texts, batch.Texts) else batch.Texts.of(texts)
        )

    @cached_property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return self._encoder.size

    @property
    def special_ids(self) -> list[int]:
        return self._encoder.special_ids

    @property
    def framing_ids(self) -> list[int]:
        """Those that begin, end or pad a document."""
        added = self._encoder.added.items()
        return [id for name, id in added if name in _ENDS or _AROUND_A_DOCUMENT.fullmatch(name)]

    @property
    def marker_ids(self) -> list[int]:
        """The other special ones, such as a chat's roles, but for that of an unknown piece."""
        usual = {id for name, id in self._encoder.added.items() if "unk" in name.lower()}
        return sorted(set(self.special_ids).difference(usual, self.framing_ids))

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        return self._encoder.ids(texts)

    @cached_property
    def _speller(self) -> "spelling.Speller | None":
        pieces = self._encoder.pieces
        return spelling.Speller(pieces) if pieces else None

    def texts(self, documents: Sequence[NDArray[np.integer]]) -> "pa.Array":
        """The text of each document's ids. A broken character becomes U+FFFD."""
        if self._speller and documents:
            return self._speller.texts(documents)
        texts = [self._encoder.text(ids.astype(np.uint32)) for ids in documents]
        return pa.array(texts, pa.string())

    def end_of_document(self, token: str | int | None) -> int:
        """The id of a token given as text or as a number.

        With none given, the file must have exactly one special token that is known to end a text.
        """
        if str(token).isdecimal() and int(str(token)) < self.vocab_size:
            return int(str(token))
        ends = [name for name in self._encoder.added if name in _ENDS]
        if token is None and len(ends) != 1:
            raise LedgerError(
                "The tokenizer does not say which token ends a document. Name one with"
                f" {option('--eod')}, or pass {option('--eod', 'none')}."
            )
        if (name := ends[0] if token is None else str(token)) not in self._encoder.vocabulary:
            raise LedgerError(
                f"The tokenizer has no token {name}. Name another with {option('--eod')}."
            )
        return self._encoder.vocabulary[name]
