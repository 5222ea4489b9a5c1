"""A filter by the language that was detected."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.values import JsonObject
from dataledger.settings.declaring import names
from dataledger.settings.recipe import RULES
from dataledger.steps.step import keep
from dataledger.text import language_model

VERSION = RULES["language"]
_UNKNOWN, _CODES = "unknown", "language(codes=...)"


def _checked(settings: JsonObject) -> JsonObject:
    detected = {*language_model.load()[1][1:], _UNKNOWN}
    if unknown := [
        code for code in names(settings["codes"], _CODES) if code.lower() not in detected
    ]:
        raise UsageError(
            f"{unknown[0]!r} is no language that is detected. Give {option('--language')} or"
            f" {_CODES} ISO 639-1 codes, like en or ko."
        )
    return settings


@keep
def language(
    docs: pl.DataFrame, codes: str | Sequence[str] = "en", min_confidence: float = 0.0
) -> pl.Series:
    """Keep the documents that were detected to be in these languages, with this confidence."""
    wanted = [code.lower() for code in names(codes, _CODES)]
    is_wanted = docs["language"].fill_null(_UNKNOWN).is_in(wanted)
    if not min_confidence:
        return is_wanted
    if (docs["language"].is_not_null() & docs["language_confidence"].is_null()).any():
        raise LedgerError("It was stored with no language_confidence. Ingest its file again.")
    return is_wanted & (docs["language_confidence"].fill_null(1) >= min_confidence)


STEP = replace(language, reason="language", pin=_checked)
