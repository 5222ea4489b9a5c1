"""The split patterns of the byte-level BPE families, as their files spell them."""

from typing import NamedTuple

GPT2 = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"""
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
O200K = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
)
LLAMA3 = rf"{_CONTRACTION}|{_LEAD}" + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
QWEN = LLAMA3.replace("{1,3}", "")


class Pattern(NamedTuple):
    """How a pattern differs from GPT-2's."""

    digits: int = 0
    """The most digits in a match, which no space then leads; 0 for any number of them."""
    leads_words: bool = False
    """Any one character but a line end may lead a word, and line ends join what is before them."""
    by_case: bool = False
    """A capital after a small letter begins a word, and a contraction ends its word."""
    whole_end: bool = False
    """The white space that ends a text is one match, even with a line end within it."""


LONE_DIGITS = Pattern(digits=1)
"""GPT-2's pattern between the digits, each of which is cut off first, as SmolLM2 has it."""
BY_SPELLING = {
    GPT2: Pattern(),
    LLAMA3: Pattern(digits=3, leads_words=True),
    QWEN: Pattern(digits=1, leads_words=True),
    CL100K: Pattern(digits=3, leads_words=True, whole_end=True),
    O200K: Pattern(digits=3, leads_words=True, by_case=True),
}
IN_JSON = (LLAMA3, QWEN, O200K)
"""The others have possessive counts, which the engine of a tokenizer.json reads in another way."""
