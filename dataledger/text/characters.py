"""The pinned character table: what each code point becomes after NFKC and case folding.

An entry is `value << VALUE_SHIFT | flags`. The value is the folded code point or, with EXPANDS, a
place in the expansions, which hold a length and then that many entries.
"""

from functools import cache
from pathlib import Path

import numpy as np

from dataledger.text.kernel import Codes

PATH = Path(__file__).with_name("characters.npz")
BREAK = 0
LETTER = 1
ALONE = 2
"""A word by itself: scripts that are written without spaces."""
EXPANDS = 4
JOINS = 8
"""NFKC may combine or reorder it with what precedes, so the table alone cannot fold it."""
VALUE_SHIFT = 4


@cache
def load() -> tuple[Codes, Codes]:
    """The entry of each code point, and the expansions."""
    with np.load(PATH) as stored:
        return np.cumsum(stored["steps"], dtype=np.uint32), stored["expansions"]
