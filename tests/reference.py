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
