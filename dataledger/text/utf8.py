"""Kernels that step through valid UTF-8."""

import numpy as np

from dataledger.text.kernel import Bytes, kernel

_ONE, _SIX = np.uint64(1), np.uint64(6)


@kernel
def width(lead: np.uint8) -> int:
    """The bytes of the character that begins with this one."""
    return 1 + int(lead >= 0xC0) + int(lead >= 0xE0) + int(lead >= 0xF0)


@kernel
def decoded(text: Bytes, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The code point that starts at a place, and the place after it."""
    point = lead = np.uint64(text[at])
    at += _ONE
    if lead >= 0x80:
        point, at = (lead & np.uint64(0x1F)) << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
        if lead >= 0xE0:
            point, at = point << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
        if lead >= 0xF0:
            point, at = (point & np.uint64(0x7FFF)) << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
    return point, at


@kernel
def point_before(text: Bytes, end: np.uint64) -> np.uint64:
    """The code point that ends at a place."""
    start = end - _ONE
    while text[start] & 0xC0 == 0x80:
        start -= _ONE
    return decoded(text, start)[0]
