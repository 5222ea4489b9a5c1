"""What every kind of tokenizer can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.text.counters import UNSURE

with lazy.imports():
    from dataledger.text import batch

Ids = NDArray[np.uint32]


class Counter(Protocol):
    def count(self, texts: "batch.Texts") -> NDArray[np.int64]:
        """The tokens of each of one text or more, or UNSURE."""


class Encoder(ABC):
    """It adds nothing to a text, and reads the spelling of a special token as text."""

    @property
    @abstractmethod
    def vocabulary(self) -> dict[str, int]:
        """The tokens that can be named by their text, with their ids."""

    @property
    @abstractmethod
    def added(self) -> dict[str, int]:
        """The tokens that were added to the learned ones, such as the end of a text."""

    @abstractmethod
    def ids(self, texts: Sequence[str]) -> list[Ids]: ...

    @abstractmethod
    def text(self, ids: Ids) -> str: ...

    @property
    def size(self) -> int:
        """One more than the largest id."""
        return max(self.vocabulary.values()) + 1

    @property
    def special_ids(self) -> list[int]:
        return list(self.added.values())

    @property
    def pieces(self) -> list[bytes] | None:
        """Each id's bytes, if a text is nothing but those of its ids in a row."""
        return None

    def check(self) -> None:
        """Raise if the library cannot load the file."""
        self.ids(["a"])

    @property
    def counter(self) -> Counter | None:
        """A faster way to count than the library's, if there is one."""
        return None

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self.ids(texts)))

    def _count(self, texts: "batch.Texts", counter: Counter | None) -> NDArray[np.int64]:
        """The library counts the texts that a counter is unsure of."""
        counts = counter.count(texts) if counter and len(texts) else np.full(len(texts), UNSURE)
        if len(rows := np.flatnonzero(counts == UNSURE)):
            counts[rows] = self._lengths(texts.take(rows).to_arrow().to_pylist())
        return counts

    def count(self, texts: "batch.Texts") -> NDArray[np.int64]:
        return self._count(texts, self.counter)
