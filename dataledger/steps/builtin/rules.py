"""What the rule sets share: lines as rows, and the first rule that a document fails."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from dataledger.text.batch import Texts
from dataledger.text.kernel import Flags, Floats


def texts_of(column: pl.Series) -> Texts:
    return Texts.of_arrow(column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))


def pieces(texts: pl.Series, separator: str = "\n") -> pl.LazyFrame:
    """A `piece` a row, with the number of its `document`."""
    return (
        pl.LazyFrame({"piece": texts.str.split(separator)})
        .with_row_index("document")
        .explode("piece")
    )


def totals(rows: pl.LazyFrame, documents: int, **values: pl.Expr) -> dict[str, Floats]:
    """Each value summed over each document's rows."""
    found = rows.select("document", **values).collect()
    owners = found["document"].to_numpy()
    return {
        name: np.bincount(owners, found[name].to_numpy(), documents).astype(float)
        for name in values
    }


PIECE, LENGTH = pl.col("piece"), pl.col("piece").str.len_chars()
IS_REPEAT = ~PIECE.hash().xor(pl.col("document").hash()).is_first_distinct()
"""Whether the piece stands earlier in its document."""


def first_failure(rules: Mapping[str, Flags]) -> pl.Series:
    failed = np.array(list(rules.values()))
    return pl.Series([*rules, None]).gather(np.where(failed.any(0), failed.argmax(0), len(rules)))
