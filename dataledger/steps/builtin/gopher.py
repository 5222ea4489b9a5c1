"""Rae et al. 2021, appendix A: the quality rules and the repetition rules of Table A1.

English is judged as datatrove judges it. For other languages the bounds follow the length of their
words, and punctuation counts as no word, as in the paper.
"""

import numpy as np
import polars as pl

from dataledger.settings.recipe import RULES
from dataledger.steps.builtin.rules import (
    IS_REPEAT,
    LENGTH,
    PIECE,
    first_failure,
    pieces,
    texts_of,
    totals,
)
from dataledger.steps.step import keep
from dataledger.text import english
from dataledger.text.kernel import Flags, Floats
from dataledger.text.scripts import UNSPACED

VERSION = RULES["quality"]
_ENGLISH = "en"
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
_WORDS_FOR_AN_ENGLISH_ONE = {
    **dict.fromkeys(("fi", "ta", "te", "kn", "am"), 0.7),
    **{"ml": 0.6, "ko": 0.65, "tr": 0.75, "et": 0.75, "hu": 0.8},
}
_WITH_SHORT_WORDS = ("ko", "vi", "ar", "fa", "he", "ur", "am", "bo")
_TOP_NGRAMS = {2: 0.2, 3: 0.18, 4: 0.16}
_REPEATED_NGRAMS = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.1}


def _repeats(texts: pl.Series, separator: str, name: str, size: Floats) -> dict[str, Flags]:
    rows = (
        pieces(texts, separator).with_columns(PIECE.str.strip_chars_start("\n")).filter(LENGTH > 0)
    )
    found = totals(
        rows.with_columns(again=IS_REPEAT),
        len(texts),
        every=LENGTH > 0,
        again=pl.col("again"),
        size=pl.col("again") * LENGTH,
    )
    return {
        f"repeated_{name}s": found["again"] > 0.3 * found["every"],
        f"repeated_{name}_characters": found["size"] > 0.2 * size,
    }


def _repetition(texts: pl.Series, languages: pl.Series, tokens: english.Tokens) -> dict[str, Flags]:
    """Outside English a token may be a whole clause, so an n-gram counts only if it repeats."""
    size = texts.str.len_chars().to_numpy()
    top, repeated = english.ngram_characters(tokens)
    top *= (repeated > 0) | (languages == _ENGLISH).to_numpy()[:, None]
    return {
        **_repeats(texts.str.strip_chars(), "\n\n", "paragraph", size),
        **_repeats(texts, "\n", "line", size),
        **{f"top_{n}_gram": top[:, n] > most * size for n, most in _TOP_NGRAMS.items()},
        **{
            f"repeated_{n}_grams": repeated[:, n] > most * size
            for n, most in _REPEATED_NGRAMS.items()
        },
    }


def _lacks_stop_words(tokens: english.Tokens, languages: pl.Series) -> Flags:
    lacks = np.zeros(len(languages), bool)
    for code in _STOP_WORDS.keys() & set(languages):
        few = english.distinct_among(tokens, _STOP_WORDS[code]) < 2
        lacks |= few & (languages == code).to_numpy()
    return lacks


def _quality(
    texts: pl.Series,
    languages: pl.Series,
    tokens: english.Tokens,
    min_words: int,
    min_lettered: float,
) -> dict[str, Flags]:
    """In a script without spaces, two characters count as a word."""
    is_english = (languages == _ENGLISH).to_numpy()
    density = languages.replace_strict(_WORDS_FOR_AN_ENGLISH_ONE, default=1.0).to_numpy()
    shortest = np.where(languages.is_in(_WITH_SHORT_WORDS).to_numpy(), 2, 3)
    unspaced = texts.str.count_matches(f"[{UNSPACED}]").to_numpy() * ~is_english
    words = tokens.sums(tokens.is_word) + unspaced / 2
    every = np.where(is_english, tokens.counts, words)
    characters = tokens.sums(tokens.lengths * tokens.is_word)
    has_odd_words = (characters < shortest * words) | (characters * density > 10 * words)
    line = PIECE.str.strip_chars()
    lines = totals(
        pieces(texts.str.strip_suffix("\n")),
        len(texts),
        every=PIECE.is_not_null(),
        bullets=line.str.starts_with("-") | line.str.starts_with("•"),
        trailing=line.str.ends_with("...") | line.str.ends_with("…"),
    )
    hashes, dots, ellipses = (
        texts.str.count_matches(mark, literal=True).to_numpy() for mark in ("#", "...", "…")
    )
    return {
        "too_short": words < min_words * density,
        "too_long": words > 100_000,
        "word_length": has_odd_words & (4 * unspaced <= characters),
        "symbols": np.maximum(hashes, dots + ellipses) * density > 0.1 * every,
        "bullet_lines": lines["bullets"] > 0.9 * lines["every"],
        "ellipsis_lines": lines["trailing"] > 0.3 * lines["every"],
        "few_letters": tokens.sums(tokens.has_letter) + unspaced / 2 < min_lettered * every,
        "stop_words": _lacks_stop_words(tokens, languages),
    }


@keep
def gopher(
    docs: pl.DataFrame,
    quality: bool = True,
    repetition: bool = True,
    min_words: int = 50,
    min_lettered: float = 0.8,
) -> pl.Series:
    """Gopher's repetition and quality rules, with bounds that follow the language."""
    texts = docs["text"]
    languages = docs.get_column("language", default=pl.Series([_ENGLISH] * len(docs))).fill_null("")
    tokens = english.tokens(texts_of(texts))
    return first_failure(
        {
            "": np.zeros(len(docs), bool),
            **(_repetition(texts, languages, tokens) if repetition else {}),
            **(_quality(texts, languages, tokens, min_words, min_lettered) if quality else {}),
        }
    )


STEP = gopher
