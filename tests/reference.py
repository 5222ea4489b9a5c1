"""Plain-Python twins of the kernels."""

import unicodedata

import regex

UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


def words(text):
    spaced = []
    for char in unicodedata.normalize("NFKC", text).casefold():
        if unicodedata.category(char)[0] not in "LMN":
            spaced.append("\0")
        else:
            spaced.append(f"\0{char}\0" if UNSPACED.match(char) else char)
    return [word for word in "".join(spaced).split("\0") if word]


def windows(text):
    found = tuple(words(text))
    return list(zip(*(found[i:] for i in range(5)), strict=False)) or ([found] if found else [])


def jaccard(a, b):
    left, right = set(windows(a)), set(windows(b))
    return len(left & right) / len(left | right) if left and right else 0


def removals(texts, threshold):
    """Compare each text, given in rank order, with every kept one: {removed: (kept, similarity)}."""
    kept, removed = [], {}
    for text in texts:
        best = max(kept, key=lambda other: jaccard(text, other), default=None)
        if best is not None and jaccard(text, best) >= threshold:
            removed[text] = (best, jaccard(text, best))
        else:
            kept.append(text)
    return removed


def coverage(field, document, boilerplate=()):
    """The most of a field's words in shingles that one window of the document holds, and of how many."""
    mine, theirs, size = windows(field), windows(document), len(words(field))
    ignored = {i + k for i, shingle in enumerate(mine) if shingle in boilerplate for k in range(5)}
    best = 0
    for start in range(len(theirs)):
        held = set(theirs[start : start + 2 * size - 4])
        covered = {i + k for i, shingle in enumerate(mine) if shingle in held for k in range(5)}
        best = max(best, len(covered - ignored))
    return best, size - len(ignored)
