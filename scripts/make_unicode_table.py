"""Rebuild dataledger/text/characters.npz. Needs `regex` and `unicodedata2` of one Unicode version.

A new table changes what a word is: change UNICODE_VERSION in settings/recipe.py with it.
"""

from collections import defaultdict

import numpy as np
import regex
import unicodedata2 as ucd

from dataledger.text import characters as table

WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
FOLDS = regex.compile(r"\p{Changes_When_Casefolded}")
EVERY = [chr(point) for point in range(0x110000)]
LOWER = "".join(c for c in regex.findall(r"\p{Cased}", "".join(EVERY)) if not FOLDS.match(c))
JOINS = regex.compile(r"\p{NFC_Quick_Check=Maybe}")


def fold(char):
    """Python's case folding, extended to the letters that are newer than its tables."""
    if char.casefold() == char and FOLDS.match(char):
        partner = regex.search(regex.escape(char), LOWER, regex.IGNORECASE)
        return partner.group() if partner else char
    return char.casefold()


def entry(char):
    kind = table.BREAK
    if WORD.match(char):
        kind = table.ALONE if UNSPACED.match(char) else table.LETTER
    return ord(char) << table.VALUE_SHIFT | kind


def joining(char):
    """How a character that may compose does so with the one before it."""
    return table.AS_MARK if ucd.combining(char) else table.AS_LETTER


def ways_taken():
    """For each character that is the first of some canonical pair, how the seconds join it."""
    hangul = [*range(0x1100, 0x1113), *range(0xAC00, 0xD7A4, 28)]
    ways = defaultdict(int, dict.fromkeys(map(chr, hangul), table.AS_LETTER))
    for parts in (ucd.decomposition(char).split() for char in EVERY):
        if len(parts) == 2 and not parts[0].startswith("<"):
            first, second = (chr(int(part, 16)) for part in parts)
            composes = len(ucd.normalize("NFC", first + second)) == 1
            ways[first] |= joining(second) if composes else 0
    return ways


def bond(char, ways):
    """It errs towards joining, which only costs a call of the library."""
    apart = ucd.normalize("NFKD", char)
    joins = table.ALWAYS if apart != char else joining(char) if JOINS.match(char) else 0
    takes = table.ALWAYS | ways[ucd.normalize("NFKC", char)[-1]]
    if apart != char or ucd.combining(char):
        takes |= table.AS_MARK
    return ucd.combining(apart[-1]) | joins | takes << table.TAKES_SHIFT


def main():
    entries, expansions = [], []
    for char in EVERY:
        folded = [entry(c) for c in "".join(map(fold, ucd.normalize("NFKC", char)))]
        code = folded[0]
        if len(folded) > 1:
            code = len(expansions) << table.VALUE_SHIFT | table.EXPANDS
            expansions += [len(folded), *folded]
        first = ucd.normalize("NFKD", char)[0]
        entries.append(code | (table.JOINS if ucd.combining(first) or JOINS.match(first) else 0))
    steps = np.diff(np.array(entries, np.uint32), prepend=np.uint32(0))
    ways = ways_taken()
    bonds = np.array([bond(char, ways) for char in EVERY], np.uint16)
    np.savez_compressed(
        table.PATH, steps=steps, expansions=np.array(expansions, np.uint32), bonds=bonds
    )


if __name__ == "__main__":
    main()
