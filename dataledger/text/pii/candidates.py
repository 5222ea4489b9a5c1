"""One pass over all the text for the few places that could hold personal data."""

import numpy as np

from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Indexes, kernel
from dataledger.text.vectors import BLOCK

_KINDS = 5
NUMBER, AT_SIGN, HEX_COLONS, TOKEN, LABELLED = range(_KINDS)
_DIGIT, _HEX, _WORDY, _JOINS, _VALUE, _BEFORE_VALUE = 1, 2, 4, 8, 16, 32
_CLASSES = np.zeros(256, np.uint8)
for _flag, _members in (
    (_DIGIT, b"0123456789"),
    (_HEX, b"0123456789abcdefABCDEF:"),
    (_WORDY, bytes(c for c in range(128) if chr(c).isalnum() or chr(c) in "_-")),
    (_JOINS, b" -.()"),
    (_VALUE, bytes(c for c in range(128) if chr(c).isalnum() or chr(c) in "_-+/~")),
    (_BEFORE_VALUE, b" :=\"'"),
):
    _CLASSES[list(_members)] |= _flag
_KEY_STARTS = b"AKI ASI AIz ghp gho ghu ghs ghr git glp hf_ npm xox sk_ rk_ pyp sk- eyJ BEG"
_LEADS = np.array([int.from_bytes(each) for each in _KEY_STARTS.split()])
"""The first three bytes of every kind of key and token that is looked for."""
_LABEL_PARTS = (
    "key sec tok pas pwd rer lic nal ity aad eis ein duire oun cct nto mpt uen"
    " 계좌 口座 账 賬 帳 여권 旅券 护 護 ポ сп 면허 免 驾 駕 외국 身 ナン 個"
)
_IS_LABEL_PART = np.zeros(1 << 16, np.bool_)
_LABEL_REACH, _SPREAD = 56, 40503
for _part in _LABEL_PARTS.split():
    _three = int.from_bytes(bytes(byte | 32 for byte in _part.encode()[-3:]))
    _IS_LABEL_PART[_three * _SPREAD >> 8 & 0xFFFF] = True
"""A hash of three bytes, in either case, from each label that the module `labelled` knows."""


@kernel
def _triggers(text: Bytes, first: int) -> np.uint64:
    """A bit for each byte of a block that is a digit or one of `:=@A_-`."""
    block = vectors.load(text, first, BLOCK)
    return vectors.bits(
        (block - 48 <= 10) | (block - 64 <= 1) | (block == 61) | (block == 95) | (block == 45)
    )


@kernel
def _number(text: Bytes, classes: Bytes, start: int) -> tuple[int, int, bool]:
    """A run of digits with gaps of up to two _JOINS bytes, and whether it is long enough.

    Under ten bare digits need a cue, so a text that is only those, like most ids, holds nothing.
    """
    end, probe, digits, dots = start + 1, start + 1, 1, 0
    while probe < min(len(text), end + 3) and classes[text[probe]] & (_DIGIT | _JOINS):
        if classes[text[probe]] & _DIGIT:
            digits, dots, end = digits + 1, dots + (text[probe - 1] == 46), probe + 1
        probe += 1
    is_serial = digits == len(text) and digits < 10
    return start, end, (digits >= 7 or dots >= 3) and not is_serial


@kernel
def _run(text: Bytes, classes: Bytes, at: int, member: int) -> tuple[int, int, bool]:
    """The run of _HEX or _WORDY bytes around a place, and if it may be an address or a key."""
    start, end, colons = at, at, 0
    while start > 0 and classes[text[start - 1]] & member:
        start -= 1
    while end < len(text) and classes[text[end]] & member:
        end, colons = end + 1, colons + (text[end] == 58)
    if member == _HEX:
        return start, end, colons > 1 and end - start > 8
    armour = end - start >= 10 and text[end - 6] == 45 and text[end - 5] == 66  # -BEGIN
    return start, end, end - start >= 20 or armour


@kernel
def _has_lead(text: Bytes, start: int, end: int) -> bool:
    for at in range(start, end - 2):
        if at == start or text[at - 1] == 45 or text[at - 1] == 95:
            three = np.int64(text[at]) << 16 | np.int64(text[at + 1]) << 8 | text[at + 2]
            for lead in _LEADS:
                if three == lead:
                    return True
    return False


@kernel
def _labelled(text: Bytes, classes: Bytes, at: int) -> tuple[int, int, bool]:
    """The run of _VALUE bytes around a place, or after a : or =, and if a label may precede it.

    A value is a secret of 16 bytes or more, a NUMBER, or 7 or more capitals and digits.
    """
    first = at
    while at < min(len(text), first + 4) and classes[text[at]] & _BEFORE_VALUE:
        at += 1
    start, end, small = at, at, 0
    while start > 0 and classes[text[start - 1]] & _VALUE:
        start -= 1
    while end < len(text) and classes[text[end]] & _VALUE:
        end += 1
    for place in range(start, min(end, start + 7)):
        small += text[place] > 90
    wanted = end - start >= 16 or (end - start >= 7 and not small and 65 <= text[start] <= 90)
    if end > start and classes[text[start]] & _DIGIT:
        _, last, is_number = _number(text, classes, start)
        end, wanted = max(end, last), wanted or is_number
    if wanted:
        three = np.int64(0)
        for place in range(start - 1, max(0, start - _LABEL_REACH) - 1, -1):
            if text[place] == 10:
                break
            three = three >> 8 | (np.int64(text[place]) | 32) << 16
            if _IS_LABEL_PART[three * _SPREAD >> 8 & 0xFFFF]:
                return start, end, True
    return start, end, False


@kernel
def _around(text: Bytes, classes: Bytes, at: int, kind: int) -> tuple[int, int, bool]:
    """The run of a kind around a trigger, and whether a finder must look at it."""
    if kind == NUMBER and classes[text[at]] & _DIGIT:
        return _number(text, classes, at)
    if kind == HEX_COLONS and text[at] == 58:
        return _run(text, classes, at, _HEX)
    if kind == TOKEN and classes[text[at]] & _WORDY:
        start, end, wanted = _run(text, classes, at, _WORDY)
        return start, end, wanted and _has_lead(text, start, end)
    if kind == LABELLED and text[at] != 64:
        return _labelled(text, classes, at)
    is_at_sign = kind == AT_SIGN and text[at] == 64 and 0 < at < len(text) - 1
    return at, at + 1, bool(is_at_sign and classes[text[at - 1]] & classes[text[at + 1]] & _VALUE)


@kernel
def _candidates(data: Bytes, starts: Indexes, classes: Bytes, done: Indexes, out: Indexes) -> int:
    """Fill rows of text, kind, start and end; return how many, or -1 if `out` is too small.

    `done[kind]` is where that kind's last run ended, so no byte is read twice for one kind.
    """
    found = 0
    for index in range(len(starts) - 1):
        text, done[:] = data[starts[index] : starts[index + 1]], 0
        for first in range(0, len(text), BLOCK):
            triggers = _triggers(text, first)
            while triggers:
                at = first + np.int64(vectors.lowest_bit(triggers)).item()
                triggers &= triggers - np.uint64(1)
                is_in_runs = at < min(done[NUMBER], done[TOKEN], done[LABELLED])
                if is_in_runs and classes[text[at]] & _DIGIT:  # A digit begins no other kind.
                    continue
                for kind in range(_KINDS):
                    if at < done[kind]:
                        continue
                    start, done[kind], wanted = _around(text, classes, at, kind)
                    if wanted:
                        if found == len(out):
                            return -1
                        out[found, 0], out[found, 1] = index, kind
                        out[found, 2], out[found, 3], found = start, done[kind], found + 1
    return found


def candidates(texts: Texts) -> Indexes:
    """Rows of text, kind, start and end, for each place that a finder must look at."""
    out, done = np.empty((1 << 13, 4), np.int64), np.empty(_KINDS, np.int64)
    while (found := _candidates(texts.data, texts.offsets, _CLASSES, done, out)) < 0:
        out = np.empty((4 * len(out), 4), np.int64)
    return out[:found]
