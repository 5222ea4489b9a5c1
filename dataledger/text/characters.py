"""The pinned character table: what each code point becomes after NFKC and case folding.

An entry is `value << VALUE_SHIFT | flags`. The value is the folded code point or, with EXPANDS, a
place in the expansions, which hold a length and then that many entries.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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

ORDER = 0xFF
"""A character's bond has, in these bits, the combining class of the last part of its NFKD."""
AS_LETTER, AS_MARK, ALWAYS = 0x100, 0x200, 0x400
"""In these bits, it has the ways in which the character may combine with the one before it."""
TAKES_SHIFT = 3
"""So many bits higher, it has the ways in which the next character may combine with this one."""


class Table(NamedTuple):
    """Each code point has an entry, and a bond that tells what NFKC does beside it."""

    entries: Codes
    expansions: Codes
    bonds: NDArray[np.uint16]


@cache
def load() -> Table:
    with np.load(PATH) as stored:
        entries = np.cumsum(stored["steps"], dtype=np.uint32)
        return Table(entries, stored["expansions"], stored["bonds"])
