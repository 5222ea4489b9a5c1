"""Penedo et al. 2024, section 3.6, with the thresholds that made the data."""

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
from dataledger.steps.step import keep
from dataledger.text import english
from dataledger.text.scripts import SENTENCE_ENDS

VERSION = 2
_SHORT_LINE = 30


@keep
def fineweb(
    docs: pl.DataFrame,
    min_ended_lines: float = 0.12,
    max_short_lines: float = 0.67,
    max_repeated: float = 0.01,
    max_lines_a_word: float = 0.3,
) -> pl.Series:
    """FineWeb's own rules: few lines that end a sentence, short lines, repeated lines and lists."""
    texts = docs["text"]
    lines = totals(
        pieces(texts).filter(PIECE.str.strip_chars() != ""),
        len(docs),
        every=LENGTH > 0,
        ended=PIECE.str.tail(1).str.contains(rf"[\p{{Sentence_Terminal}}{SENTENCE_ENDS}]"),
        short=LENGTH <= _SHORT_LINE,
        repeated=IS_REPEAT * LENGTH,
    )
    breaks = texts.str.count_matches("\n", literal=True).to_numpy()
    return first_failure(
        {
            "empty": lines["every"] == 0,
            "unended_lines": lines["ended"] < min_ended_lines * lines["every"],
            "short_lines": lines["short"] > max_short_lines * lines["every"],
            "repeated_lines": lines["repeated"]
            > max_repeated * (texts.str.len_chars().to_numpy() - breaks),
            "list": breaks > max_lines_a_word * english.tokens(texts_of(texts)).counts,
        }
    )


STEP = fineweb
