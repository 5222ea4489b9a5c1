"""Bounds on a document's size."""

import polars as pl

from dataledger.steps.builtin.rules import (
    first_failure,
    texts_of,
)
from dataledger.steps.step import keep
from dataledger.text.words import words

VERSION = 1


@keep
def length(
    docs: pl.DataFrame,
    min_words: int = 50,
    max_words: int = 100_000,
    min_characters: int = 0,
    max_characters: int = 2**31,
) -> pl.Series:
    """Remove what is too short or too long. Words are as deduplication counts them."""
    counts, characters = (
        words(texts_of(docs["text"])).lengths,
        docs["text"].str.len_chars().to_numpy(),
    )
    return first_failure(
        {
            "too_short": (counts < min_words) | (characters < min_characters),
            "too_long": (counts > max_words) | (characters > max_characters),
        }
    )


STEP = length
