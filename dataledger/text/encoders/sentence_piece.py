"""A SentencePiece model, through `sentencepiece`."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import sentencepiece

from dataledger.errors import LedgerError
from dataledger.text.counters import word_cache
from dataledger.text.encoders.encoder import Counter, Encoder, Ids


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

    @cached_property
    def counter(self) -> Counter | None:
        """For a BPE model, whose scores are ranks.

        A Unigram model sums its scores over a whole text, and their rounding decides some cuts.
        """
        is_ranked = all(self._model.get_score(id).is_integer() for id in self.vocabulary.values())
        if is_ranked and "▁" in self.vocabulary and word_cache.joins_no_words(self.vocabulary):
            return word_cache.WordCache(partial(self._count, counter=None))
        return None

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self._model.encode(list(texts), num_threads=1)))

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        return [np.array(self._model.encode(text), np.uint32) for text in texts]

    def text(self, ids: Ids) -> str:
        return str(self._model.decode(ids.tolist()))
