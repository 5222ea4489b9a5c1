"""What every kind of tokenizer can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy

with lazy.imports():
    from dataledger.text import batch

Ids = NDArray[np.uint32]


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

    def count(self, texts: "batch.Texts") -> NDArray[np.int64]:
        strings = [texts[row].decode() for row in range(len(texts))]
        return np.array([len(each) for each in self.ids(strings)], np.int64)
