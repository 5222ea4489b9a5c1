"""Cut a long text into the passages by which an audit also judges it."""

import re

import numpy as np

from dataledger.text.kernel import Bytes, Indexes, lean_kernel
from dataledger.text.scripts import SENTENCE_ENDS
from dataledger.text.words import word_spans

TELLING_WORDS = 13
"""A shorter run of words turns up by chance."""
LONG_WORDS = 40
"""A text with more words is also judged passage by passage."""
RUN_WORDS = 50
"""This many words of a long text, in consecutive passages that are all leaked, make it partial."""
LEAST_COUNTABLE = 20
"""The coverage of a text's passages together is taken over at least this many words."""
_SENTENCE_WORDS, _MOST_PASSAGE_WORDS = 20, 50
_SENTENCE, _LINE = 1, 2
_ENDS = np.zeros(256, np.uint8)
_ENDS[list(b".!?")], _ENDS[ord("\n")] = _SENTENCE, _LINE
_OTHER_ENDS = re.compile("|".join(SENTENCE_ENDS).encode())


@lean_kernel
def _choose(ends: Bytes, starts: Indexes, firsts: Indexes) -> int:
    """List each passage's first word, and return how many. `ends` marks the bytes that end one.

    The word that follows a mark may begin a passage.
    """
    firsts[0], found, at = 0, 1, 0
    for word in range(len(starts) + 1):
        marks = 0
        while at < len(ends) and (word == len(starts) or at <= starts[word]):
            marks, at = marks | int(ends[at]), at + 1
        if marks or word == len(starts):
            while word - firsts[found - 1] >= _MOST_PASSAGE_WORDS + TELLING_WORDS:
                firsts[found], found = firsts[found - 1] + _MOST_PASSAGE_WORDS, found + 1
            least = TELLING_WORDS if marks & _LINE else _SENTENCE_WORDS
            if firsts[found - 1] + least <= word <= len(starts) - TELLING_WORDS:
                firsts[found], found = word, found + 1
    return found


def _cuts(data: bytes, starts: Indexes) -> Indexes:
    """The first word of each passage, given the byte at which each word starts."""
    ends = np.frombuffer(bytearray(data).translate(_ENDS.data), np.uint8)
    if not data.isascii():
        ends[[end.start() for end in _OTHER_ENDS.finditer(data)]] = _SENTENCE
    firsts = np.empty(len(starts) + 1, np.int64)
    return firsts[: _choose(ends, np.ascontiguousarray(starts), firsts)]


def passages(text: str) -> list[str]:
    """Pieces that end with a line or else a sentence, of TELLING_WORDS to about 50 words."""
    data, spans = word_spans(text.encode())
    starts = spans[_cuts(data, spans[:, 0]), 0].tolist()
    return [data[a:b].decode() for a, b in zip(starts, [*starts[1:], len(data)], strict=True)]


def first_words(text: bytes) -> list[int]:
    """The number of the word with which each of a text's `passages` begins."""
    data, spans = word_spans(text)
    starts = np.ascontiguousarray(spans[:, 0])
    # One character can fold to several words, and a passage then begins with the first of them.
    return list(starts.searchsorted(starts[_cuts(data, starts)]).tolist())
