"""--language as a step, so that `derive` and a preset can take it."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dataledger.errors import LedgerError
from dataledger.steps.functions import keep
from dataledger.steps.language import UNKNOWN, check_codes, codes_of

VERSION = 2


@keep
def language(
    docs: pl.DataFrame, codes: str | Sequence[str] = "en", min_confidence: float = 0.0
) -> pl.Series:
    """Keep the documents that were detected to be in these languages, with this confidence."""
    check_codes(wanted := codes_of(codes))
    is_wanted = docs["language"].fill_null(UNKNOWN).is_in(wanted)
    if not min_confidence:
        return is_wanted
    if (docs["language"].is_not_null() & docs["language_confidence"].is_null()).any():
        raise LedgerError("It was stored with no language_confidence. Ingest its file again.")
    return is_wanted & (docs["language_confidence"].fill_null(1) >= min_confidence)


STEP = replace(language, reason="language")
