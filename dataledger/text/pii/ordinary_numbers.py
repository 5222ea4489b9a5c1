"""Pass over the runs of digits in which `numbers` would find nothing, as in most dates and sums.

A run that is too short for any form, or too long, counts only beside a word for a phone, as a part
of an IBAN, or as the date in a resident's number that has spaces around its dash.
"""

import numpy as np

from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Flags, Indexes, kernel
from dataledger.text.pii.candidates import NUMBER

_MOST_CUED_DIGITS, _MOST_CARD_DIGITS, _LEAST_IBAN_BYTES = 8, 19, 8
_REACH = 32
"""No word for a phone, and no IBAN's start, counts from further away."""
_SPACE, _DASH, _DOT = b" -."
_CASE_BIT = 32
_PHONE_WORDS = "pho tel mob cel fax des cal wha off 화 처 폰"
_PHONE_PARTS = np.array(
    [int.from_bytes(bytes(b | _CASE_BIT for b in part.encode())) for part in _PHONE_WORDS.split()]
)
"""Three bytes, in either case, of each word for a phone that `numbers` knows."""


@kernel
def _is_ordinary(text: Bytes, start: int, end: int) -> bool:
    digits = dots = 0
    for byte in text[start:end]:
        digits, dots = digits + int(48 <= byte <= 57), dots + int(byte == _DOT)
    is_short = digits <= _MOST_CUED_DIGITS and dots < 3
    if not (is_short or end - start == digits > _MOST_CARD_DIGITS):
        return False
    if end + 1 < len(text) and text[end] == _SPACE and text[end + 1] == _DASH:
        return False
    three = letters = numerals = 0
    is_cued = False
    for byte in text[max(0, start - _REACH) : end + _REACH]:
        small = np.int64(byte).item() | _CASE_BIT
        three = (three << 8 | small) & 0xFFFFFF
        for part in _PHONE_PARTS:
            is_cued |= three == part
        letters = (letters << 1 | int(97 <= small <= 122)) & 0b1111
        numerals = (numerals << 1 | int(48 <= byte <= 57)) & 0b0011
        is_cued |= (letters == 0b1100) & (numerals == 0b0011) & (end - start >= _LEAST_IBAN_BYTES)
    return not is_cued


@kernel
def _mark(rows: Indexes, data: Bytes, starts: Indexes, out: Flags) -> None:
    for row in range(len(rows)):
        text = data[starts[rows[row, 0]] : starts[rows[row, 0] + 1]]
        out[row] = rows[row, 1] == NUMBER and _is_ordinary(text, rows[row, 2], rows[row, 3])


def among(candidates: Indexes, texts: Texts) -> Flags:
    """Whether each of the texts' candidates is such a run."""
    _mark(candidates, texts.data, texts.offsets, found := np.empty(len(candidates), bool))
    return found
