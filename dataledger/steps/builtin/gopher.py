"""Rae et al. 2021, appendix A: the quality rules and the repetition rules of Table A1."""

import numpy as np
import polars as pl

from dataledger.steps.builtin.rules import (
    IS_REPEAT,
    LENGTH,
    PIECE,
    first_failure,
    pieces,
    texts_of,
    totals,
)
from dataledger.steps.functions import keep
from dataledger.text import english
from dataledger.text.kernel import Flags, Floats

VERSION = 2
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


def _repetition(texts: pl.Series, tokens: english.Tokens) -> dict[str, Flags]:
    size = texts.str.len_chars().to_numpy()
    top, repeated = english.ngram_characters(tokens)
    return {
        **_repeats(texts.str.strip_chars(), "\n\n", "paragraph", size),
        **_repeats(texts, "\n", "line", size),
        **{f"top_{n}_gram": top[:, n] > most * size for n, most in _TOP_NGRAMS.items()},
        **{
            f"repeated_{n}_grams": repeated[:, n] > most * size
            for n, most in _REPEATED_NGRAMS.items()
        },
    }


def _quality(
    texts: pl.Series, tokens: english.Tokens, min_words: int, min_lettered: float
) -> dict[str, Flags]:
    every, words = tokens.counts, tokens.sums(tokens.is_word)
    characters = tokens.sums(tokens.lengths * tokens.is_word)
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
        "too_short": words < min_words,
        "too_long": words > 100_000,
        "word_length": (characters < 3 * words) | (characters > 10 * words),
        "symbols": np.maximum(hashes, dots + ellipses) > 0.1 * every,
        "bullet_lines": lines["bullets"] > 0.9 * lines["every"],
        "ellipsis_lines": lines["trailing"] > 0.3 * lines["every"],
        "few_letters": tokens.sums(tokens.has_letter) < min_lettered * every,
        "stop_words": english.distinct_among(tokens, "the be to of and that have with") < 2,
    }


@keep
def gopher(
    docs: pl.DataFrame,
    quality: bool = True,
    repetition: bool = True,
    min_words: int = 50,
    min_lettered: float = 0.8,
) -> pl.Series:
    """Gopher's repetition and quality rules, for English."""
    texts = docs["text"]
    tokens = english.tokens(texts_of(texts))
    return first_failure(
        {
            "": np.zeros(len(docs), bool),
            **(_repetition(texts, tokens) if repetition else {}),
            **(_quality(texts, tokens, min_words, min_lettered) if quality else {}),
        }
    )


STEP = gopher
