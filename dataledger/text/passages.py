"""Cut a long text into the passages by which an audit also judges it."""

import re

import numpy as np

from dataledger.text.kernel import Indexes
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
_IS_END = np.isin(np.arange(256), list(b".!?"))
_OTHER_ENDS = re.compile("|".join(SENTENCE_ENDS).encode())


def _cuts(data: bytes, starts: Indexes) -> list[int]:
    """The first word of each passage, given the byte at which each word starts."""
    codes = np.frombuffer(data, np.uint8)
    # The word that follows each mark may begin a passage.
    lines = set(starts.searchsorted(np.flatnonzero(codes == ord("\n"))).tolist())
    sentences = starts.searchsorted(np.flatnonzero(_IS_END[codes])).tolist()
    if not data.isascii():
        sentences += starts.searchsorted(
            [end.start() for end in _OTHER_ENDS.finditer(data)]
        ).tolist()
    firsts, last = [0], len(starts) - TELLING_WORDS
    for word in sorted({*lines, *sentences, len(starts)}):
        while word - firsts[-1] >= _MOST_PASSAGE_WORDS + TELLING_WORDS:
            firsts.append(firsts[-1] + _MOST_PASSAGE_WORDS)
        least = TELLING_WORDS if word in lines else _SENTENCE_WORDS
        if firsts[-1] + least <= word <= last:
            firsts.append(word)
    return firsts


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
