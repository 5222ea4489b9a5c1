"""A document's language, by CLD2 on a sample from its middle."""

import re

import pycld2

SAMPLE_CHARACTERS = 256
_LINK = re.compile(r"https?://\S+")
_CODES = {"un": None, "xxx": None, "iw": "he", "jw": "jv", "zh-Hant": "zh"}
KNOWN = frozenset(_CODES.get(code, code) for _, code in pycld2.LANGUAGES)


def detect(text: str) -> str | None:
    """An ISO 639 code; None if the text shows no language."""
    start = (len(text) - SAMPLE_CHARACTERS) // 2
    sample = text[start : start + SAMPLE_CHARACTERS] if start >= 0 else text
    if "://" in sample:  # Links read as English.
        sample = _LINK.sub(" ", sample)
    try:
        found = pycld2.detect(sample, isPlainText=True, bestEffort=True)
    except (pycld2.error, ValueError):  # It refuses control characters and noncharacters.
        plain = re.sub(r"[\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe-\U0010ffff]", " ", sample)
        found = pycld2.detect(plain, isPlainText=True, bestEffort=True)
    code: str = found[2][0][1]
    return None if code.startswith("xx-") else _CODES.get(code, code)
