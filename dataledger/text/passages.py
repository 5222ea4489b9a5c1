"""Cut a long text into the passages by which an audit also judges it."""

from typing import NamedTuple

import numpy as np

from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Indexes, kernel
from dataledger.text.scripts import SENTENCE_ENDS
from dataledger.text.utf8 import decoded
from dataledger.text.words import placed_words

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
_OTHER_ENDS = np.array(list(map(ord, SENTENCE_ENDS)), np.uint64)


@kernel
def _mark_ends(data: Bytes, ends: Bytes) -> None:
    """Mark each byte that ends a line, or begins a character that ends a sentence."""
    for at in range(np.uint64(len(data))):
        ends[at] = _ENDS[data[at]]
        if data[at] >= 0xC0:
            point = decoded(data, np.uint64(at))[0]
            for end in _OTHER_ENDS:
                ends[at] |= _SENTENCE * int(point == end)


@kernel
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


@kernel
def _choose_all(
    ends: Bytes, offsets: Indexes, starts: Indexes, words: Indexes, firsts: Indexes, counts: Indexes
) -> None:
    """As `_choose`, for each text in turn, with how many passages it has in `counts`.

    The words of text i are those of `starts` from `words[i]` to `words[i + 1]`.
    """
    found = 0
    for text in range(len(counts)):
        own = starts[words[text] : words[text + 1]]
        counts[text] = _choose(ends[offsets[text] : offsets[text + 1]], own, firsts[found:])
        found += counts[text]


class Passages(NamedTuple):
    """Those of some texts, in order: each one's text, its owner's row and its first word there."""

    texts: Texts
    owners: Indexes
    first_words: Indexes


def passages(texts: Texts) -> Passages:
    """Pieces that end with a line or else a sentence, of TELLING_WORDS to about 50 words.

    Each text must have a word.
    """
    placed = placed_words(texts)
    offsets, starts = placed.texts.offsets, np.ascontiguousarray(placed.spans[:, 0])
    ends = np.zeros(offsets[-1], np.uint8)
    _mark_ends(placed.texts.data[offsets[0] : offsets[-1]], ends[offsets[0] :])
    firsts, counts = np.empty(len(starts) + 1, np.int64), np.empty(len(texts), np.int64)
    _choose_all(ends, offsets, starts, placed.firsts, firsts, counts)
    owners = np.repeat(np.arange(len(texts)), counts)
    starts = starts + np.repeat(offsets[:-1], np.diff(placed.firsts))
    cuts = starts[firsts[: len(owners)] + placed.firsts[owners]]
    # What stands before a text's first word lies between two passages, and is left out.
    edges = np.insert(cuts, np.cumsum(counts), offsets[1:])
    pieces = Texts(placed.texts.data, np.append(edges, offsets[-1]))
    # One character can fold to several words, and a passage then begins with the first of them.
    first_words = starts.searchsorted(cuts) - placed.firsts[owners]
    return Passages(pieces.take(np.arange(len(cuts)) + owners), owners, first_words)
