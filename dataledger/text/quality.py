"""The Gopher quality rules (Rae et al. 2021), with bounds that follow the language."""

from collections.abc import Sequence

import numpy as np

from dataledger.text import characters
from dataledger.text.batch import Texts
from dataledger.text.characters import ALONE, EXPANDS, LETTER
from dataledger.text.kernel import Bytes, Codes, Flags, Indexes, kernel
from dataledger.text.scripts import SENTENCE_ENDS, WORD_SEPARATORS
from dataledger.text.survivors import shingle_sets
from dataledger.text.words import Runs, shingles, words

_TOKENS, _CHARACTERS, _LETTERED, _UNSPACED, _HASHES = range(5)
_ELLIPSES, _LINES, _BULLETS, _TRAILING = range(5, 9)
_STOP_WORDS = {
    "en": "the be to of and that have with",
    "de": "der die das und ist von mit den zu",
    "es": "el la de que y en los se con",
    "fr": "le la les de et des est que un",
    "it": "il la di che e un per con non",
    "nl": "de het een van en is dat met",
    "pt": "o a de que e do da em para",
}
"""Only for languages whose function words stand alone; Korean's are suffixes."""
_DENSE = {
    "ko": 0.65,
    "fi": 0.7,
    "hu": 0.8,
    "tr": 0.75,
    "et": 0.75,
    "ta": 0.7,
    "ml": 0.6,
    "te": 0.7,
    "kn": 0.7,
    "am": 0.7,
}
"""About how many words these take for each English one."""
_SHORT_WORDS = ("ko", "vi", "ar", "fa", "he", "ur", "am", "bo")
_APART = np.zeros(1 << 16, np.bool_)
_APART[[*range(33), *map(ord, WORD_SEPARATORS + SENTENCE_ENDS)]] = True


@kernel
def _count(data: Bytes, starts: Indexes, entries: Codes, apart: Flags, out: Indexes) -> None:
    """Count for each text. A token is a run of characters between those that stand `apart`."""
    for index in range(len(starts) - 1):
        row, at, end = out[index], starts[index], starts[index + 1]
        inside, lettered, begun, trailing, dots = False, False, False, False, 0
        while at <= end:
            point = np.int64(data[at]) if at < end else 10
            more = int(point >= 0xC0) + int(point >= 0xE0) + int(point >= 0xF0)
            point &= 0x3F >> more if more else 0x7F
            for step in range(more):
                point = (point << 6) | (data[at + 1 + step] & 0x3F)
            at, dots = at + 1 + more, dots + 1 if point == 46 else 0
            if point < len(apart) and apart[point]:
                row[_TOKENS] += inside
                row[_LETTERED] += lettered
                inside, lettered = False, False
                if point == 10:
                    row[_LINES] += begun
                    row[_TRAILING] += trailing
                    begun, trailing = False, False
                continue
            row[_BULLETS] += not begun and point in (45, 42, 0x2022, 0x25CF)
            trailing = dots >= 3 or point == 0x2026
            row[_ELLIPSES] += dots == 3 or point == 0x2026
            row[_HASHES] += point == 35
            row[_CHARACTERS] += 1
            row[_UNSPACED] += entries[point] & ALONE > 0
            lettered |= bool(entries[point] & (LETTER | ALONE | EXPANDS) > 0 and point > 57)
            inside, begun = True, True


def _lacks_stop_words(found: Runs, languages: Sequence[str | None]) -> list[bool]:
    lists = words(Texts.of(list(_STOP_WORDS.values())))
    stops = {code: lists[i][:, None] for i, code in enumerate(_STOP_WORDS)}
    return [
        code in stops and (stops[code] == found[i][:2000]).any(1).sum() < 2
        for i, code in enumerate(languages)
    ]


def failures(texts: Texts, found: Runs, languages: Sequence[str | None]) -> list[str | None]:
    """The first rule that each text fails, if any. `found` are the texts' words."""
    counts = np.zeros((len(texts), 9), np.int64)
    _count(texts.data, texts.offsets, characters.load()[0], _APART, counts)
    count = counts.T
    unspaced = count[_UNSPACED] > count[_CHARACTERS] / 4
    size = np.maximum(count[_TOKENS] + count[_UNSPACED] / 2, 1)
    density = np.array([_DENSE.get(code or "", 1) for code in languages])
    shortest = np.array([2 if code in _SHORT_WORDS else 3 for code in languages])
    length, lines = count[_CHARACTERS] / size, np.maximum(count[_LINES], 1)
    windows = shingles(found)
    rules = {
        "too_short": size < 50 * density,
        "too_long": size > 100_000,
        "word_length": ~unspaced & ((length < shortest) | (length > 10 / density)),
        "symbols": np.maximum(count[_HASHES], count[_ELLIPSES]) > 0.1 * size / density,
        "bullet_lines": count[_BULLETS] > 0.9 * lines,
        "ellipsis_lines": count[_TRAILING] > 0.3 * lines,
        "few_letters": count[_LETTERED] + count[_UNSPACED] / 2 < 0.8 * size,
        "stop_words": _lacks_stop_words(found, languages),
        "repetition": shingle_sets(windows).lengths < 0.7 * windows.lengths,
    }
    names: list[str | None] = [*rules, None]
    return [names[first] for first in np.argmax([*rules.values(), np.ones(len(texts), bool)], 0)]
