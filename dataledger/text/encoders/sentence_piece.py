"""A SentencePiece model, through `sentencepiece`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sentencepiece

from dataledger.errors import LedgerError
from dataledger.text.encoders.encoder import Encoder, Ids


class SentencePiece(Encoder):
    def __init__(self, file: bytes) -> None:
        try:
            self._model = sentencepiece.SentencePieceProcessor(model_proto=file)
        except (RuntimeError, ValueError):
            raise LedgerError(
                "not a tokenizer.json, a SentencePiece model or a tiktoken file"
            ) from None

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {self._model.id_to_piece(id): id for id in range(self._model.get_piece_size())}

    @cached_property
    def added(self) -> dict[str, int]:
        return {
            piece: id
            for piece, id in self.vocabulary.items()
            if self._model.is_control(id) or self._model.is_unknown(id)
        }

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        return [np.array(self._model.encode(text), np.uint32) for text in texts]

    def text(self, ids: Ids) -> str:
        return str(self._model.decode(ids.tolist()))
