"""Unicode's general categories, as Python has them."""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dataledger.storage import kept_arrays

POINTS = 0x32400
"""Past these are only tags, variation selectors and private use."""


def _listed() -> kept_arrays.Arrays:
    letters = "".join(map(unicodedata.category, map(chr, range(POINTS))))
    return {"categories": np.frombuffer(letters.encode(), "S2")}


@cache
def categories() -> NDArray[np.bytes_]:
    """Each code point's two letters."""
    return kept_arrays.kept(__name__, "", _listed)["categories"]


WHITE_SPACE = [
    *range(9, 14),
    32,
    0x85,
    0xA0,
    0x1680,
    *range(0x2000, 0x200B),
    0x2028,
    0x2029,
    0x202F,
    0x205F,
    0x3000,
]
