"""The URLs and form data within texts, decoded, so that `%40` can be read as the @ that it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Codes, kernel
from dataledger.text.pii.span import Span
from dataledger.text.vectors import BLOCK

_PERCENT, _PLUS, _ZERO = b"%+0"
_REACH = 200
_CUE = 24
"""An escape this near before a match may be what hid it, or its label."""
_ESCAPE = re.compile(rb"%(?:25){0,3}(2[0-46-9A-Fa-f]|3[A-Fa-f]|40|5[Ff])|(?<=[\d)])\+(?=\d{3})")
"""Of ASCII punctuation, perhaps encoded again; or the plus that stands for a space in a number."""
_VISIBLE = re.compile(rb"[!-~]*+")


class Decoded(NamedTuple):
    """Byte i of `text` starts at `places[i]` of text `row`. One more place marks the end."""

    row: int
    text: bytes
    places: list[int]

    def placed(self, spans: list[Span]) -> list[Span]:
        """Those spans that the decoding may have brought to light, as spans of the whole text."""
        return [
            span._replace(start=self.places[span.start], end=self.places[span.end])
            for span in spans
            if self.places[span.end] - self.places[max(0, span.start - _CUE)]
            > min(span.end, span.end - span.start + _CUE)
        ]


def _decoded(row: int, run: bytes, offset: int) -> Decoded:
    text, places, at = bytearray(), list[int](), 0
    for escape in _ESCAPE.finditer(run):
        text += run[at : escape.start()]
        text.append(int(escape[1] or b"20", 16))
        places += range(offset + at, offset + escape.start() + 1)
        at = escape.end()
    return Decoded(
        row, bytes(text + run[at:]), [*places, *range(offset + at, offset + len(run) + 1)]
    )


def _visible(data: bytes | memoryview) -> int:
    found = _VISIBLE.match(data)
    return found.end() if found else 0


@kernel
def _marks(data: Bytes, out: Codes) -> int:
    """List each % and + that a digit follows."""
    found = 0
    for first in range(0, len(data), BLOCK):
        own, following = vectors.load(data, first, BLOCK), vectors.load(data, first + 1, BLOCK)
        marks = vectors.bits(((own == _PERCENT) | (own == _PLUS)) & (following - _ZERO < 10))
        while marks:
            out[found], found = np.uint64(first) + vectors.lowest_bit(marks), found + 1
            marks &= marks - np.uint64(1)
    return found


def decoded_runs(texts: Texts) -> Iterator[Decoded]:
    """Each run of visible ASCII that has an escape. A plus counts only after an =."""
    first, whole = int(texts.offsets[0]), texts.data.data
    data = texts.data[first : texts.offsets[-1]]
    room = np.empty(len(data) // 2, np.uint32)
    marks = room[: _marks(data, room)].astype(np.int64) + first
    done = 0
    for at in marks.tolist():
        if at < done or not _ESCAPE.match(whole, at):
            continue
        row = int(texts.offsets.searchsorted(at, "right")) - 1
        start, stop = texts.offsets[row : row + 2].tolist()
        before = bytes(whole[max(start, at - _REACH) : at])
        begin, end = at - _visible(before[::-1]), at + _visible(whole[at:stop])
        run, done = bytes(whole[begin:end]), end
        if (b"%" in run or b"=" in run) and (
            found := _decoded(row, run, begin - start)
        ).text != run:
            yield found
