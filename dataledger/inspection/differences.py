"""How two texts differ, word by word."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dataledger.text.scripts import SENTENCE_ENDS, WORD

_SENTENCE = re.compile(rf"[^\n.{SENTENCE_ENDS}]*[\n.{SENTENCE_ENDS}]\s*|[^\n.{SENTENCE_ENDS}]+")
_CONTEXT_WORDS, _CONTEXT = 6, 80
_MOST_UNITS = 5000
"""Matching takes time with the square of these, so longer texts are matched by lines."""


class Stretch(NamedTuple):
    """Of the first text and of the second. They are equal where the texts agree."""

    first: str
    second: str


def _shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    return next(
        (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


def _matched(a: list[str], b: list[str], by_lines: bool) -> Iterator[Stretch]:
    start = _shared_start(a, b)
    end = _shared_start(a[start:][::-1], b[start:][::-1])
    yield Stretch(*["".join(a[:start])] * 2)
    left, right = a[start : len(a) - end], b[start : len(b) - end]
    texts = Stretch("".join(left), "".join(right))
    if by_lines and max(map(len, texts)) < 6 * _MOST_UNITS:
        yield from _matched(WORD.findall(texts.first), WORD.findall(texts.second), False)
    elif max(len(left), len(right)) <= _MOST_UNITS:
        for _, i, j, k, m in difflib.SequenceMatcher(None, left, right).get_opcodes():
            yield Stretch("".join(left[i:j]), "".join(right[k:m]))
    else:
        yield texts
    yield Stretch(*["".join(a[len(a) - end :])] * 2)


def stretches(first: str, second: str) -> list[Stretch]:
    """Both texts, whole, in stretches that agree and differ in turn."""
    lines = [_SENTENCE.findall(text) for text in (first, second)]
    joined: list[Stretch] = []
    for each in filter(any, _matched(lines[0], lines[1], True)):
        if joined and (joined[-1].first == joined[-1].second) == (each.first == each.second):
            each = Stretch(*map(str.__add__, joined.pop(), each))
        joined.append(each)
    return joined


def difference(removed: str, kept: str) -> list[dict[str, str]]:
    """Each place where two texts differ, with a few words on either side."""
    changes, at = [], 0
    for own, other in stretches(removed, kept):
        if own != other:
            before = WORD.findall(removed[max(at - _CONTEXT, 0) : at])[-_CONTEXT_WORDS:]
            after = WORD.findall(removed[at + len(own) : at + len(own) + _CONTEXT])[:_CONTEXT_WORDS]
            changes.append(
                {"before": "".join(before), "removed": own, "kept": other, "after": "".join(after)}
            )
        at += len(own)
    return changes
