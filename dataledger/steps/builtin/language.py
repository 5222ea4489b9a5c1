"""--language as a step, so that `derive` and a preset can take it."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dataledger.steps.functions import keep
from dataledger.steps.step import listed

VERSION = 1


@keep
def language(docs: pl.DataFrame, codes: str | Sequence[str] = "en") -> pl.Series:
    """Keep the documents that were detected to be in these languages."""
    return docs["language"].fill_null("unknown").is_in([code.lower() for code in listed(codes)])


STEP = replace(language, reason="language")
