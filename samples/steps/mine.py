"""Three steps of one's own: a score, a threshold on it, and a rewrite."""

import polars as pl

from dataledger import steps


@steps.score
def digits(docs: pl.DataFrame) -> pl.Series:
    return docs["text"].str.count_matches(r"\d") / docs["text"].str.len_chars()


@steps.keep
def few_digits(docs: pl.DataFrame, most: float = 0.2) -> pl.Series:
    return docs["digits"] <= most


@steps.rewrite
def no_footer(docs: pl.DataFrame) -> pl.Series:
    return docs["text"].str.replace(r"\nShare this page$", "")
