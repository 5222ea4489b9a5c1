"""One pass over all the text for the few places that could hold personal data."""

import numpy as np

from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Indexes, kernel

NUMBER, AT_SIGN, HEX_COLONS, TOKEN = range(4)
_DIGIT, _HEX, _WORDY, _JOINS, _TRIGGER = 1, 2, 4, 8, 16
_CLASSES = np.zeros(256, np.uint8)
for _flag, _members in (
    (_DIGIT, b"0123456789"),
    (_HEX, b"0123456789abcdefABCDEF:"),
    (_WORDY, bytes(c for c in range(128) if chr(c).isalnum() or chr(c) in "_-")),
    (_JOINS, b" -.()"),
    (_TRIGGER, b"0123456789@:_-A"),
):
    _CLASSES[list(_members)] |= _flag


@kernel
def _candidates(data: Bytes, starts: Indexes, classes: Bytes, out: Indexes) -> int:
    """Fill rows of text, kind, start and end; return how many, or -1 if `out` is too small.

    `done[kind]` is where that kind's last run ended, so no byte is read twice for one kind.
    """
    found, done = 0, np.zeros(4, np.int64)
    for index in range(len(starts) - 1):
        text, done[:] = data[starts[index] : starts[index + 1]], 0
        for at in range(len(text)):
            if not classes[text[at]] & _TRIGGER:
                continue
            for kind in range(4):
                if at < done[kind]:
                    continue
                start, end, wanted = at, at + 1, False
                if kind == NUMBER and classes[text[at]] & _DIGIT:
                    digits, dots, probe = 1, 0, end
                    while probe < min(len(text), end + 3) and classes[text[probe]] & (
                        _DIGIT | _JOINS
                    ):
                        if classes[text[probe]] & _DIGIT:
                            digits, dots, end = (
                                digits + 1,
                                dots + (text[probe - 1] == 46),
                                probe + 1,
                            )
                        probe += 1
                    wanted = digits >= 7 or dots >= 3
                elif kind == AT_SIGN:
                    wanted = text[at] == 64
                elif (kind == HEX_COLONS and text[at] == 58) or (
                    kind == TOKEN and classes[text[at]] & _WORDY
                ):
                    member, colons = _HEX if kind == HEX_COLONS else _WORDY, 0
                    while start > 0 and classes[text[start - 1]] & member:
                        start -= 1
                    while end < len(text) and classes[text[end]] & member:
                        end, colons = end + 1, colons + (text[end] == 58)
                    armour = end - start >= 10 and text[end - 6] == 45 and text[end - 5] == 66
                    wanted = (
                        (colons > 0 and end - start > 8)
                        if kind == HEX_COLONS
                        else (end - start >= 20 or armour)
                    )
                done[kind] = end
                if wanted:
                    if found == len(out):
                        return -1
                    out[found], found = (index, kind, start, end), found + 1
    return found


def candidates(texts: Texts) -> Indexes:
    """Rows of text, kind, start and end, for each run of digits, @, run of hex or long token."""
    out = np.empty((1 << 13, 4), np.int64)
    while (found := _candidates(texts.data, texts.offsets, _CLASSES, out)) < 0:
        out = np.empty((4 * len(out), 4), np.int64)
    return out[:found]
