"""The stored tables of an audit, without the text of the items that a takedown erased."""

from collections.abc import Collection

import polars as pl


def set_without(fields: pl.DataFrame, items: Collection[int]) -> pl.DataFrame:
    """A frozen set in which those items keep their places and their ids."""
    stays = ~pl.col("item").is_in(list(items))
    lists = [name for name in ("answers", "choices") if name in fields.columns]
    text = pl.when(stays).then("text").otherwise(pl.lit("")).alias("text")
    return fields.with_columns(text, *(pl.when(stays).then(name) for name in lists))


def leaks_without(leaks: pl.DataFrame, items: Collection[int]) -> pl.DataFrame:
    """The rows of `leaks` in which those items keep their verdicts."""
    stays = ~pl.col("item").is_in(list(items))
    return leaks.with_columns(pl.when(stays).then(pl.col("evidence", "item_text")))
