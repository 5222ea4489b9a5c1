"""Licence expressions, such as `MIT OR Zlib`, against the licences that are allowed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl
from license_expression import AND, OR, LicenseExpression, Licensing

from dataledger.settings.declaring import names
from dataledger.settings.recipe import RULES
from dataledger.steps.step import keep

VERSION = RULES["license"]


def _key(name: str) -> str:
    return re.sub(r"[^\w.+:]+|_", "-", name.strip(" ()").casefold())


def _is_met(expression: LicenseExpression, keys: set[str]) -> bool:
    if isinstance(expression, AND | OR):
        met = [_is_met(inner, keys) for inner in expression.args]
        return all(met) if isinstance(expression, AND) else any(met)
    return _key(str(expression)) in keys


@lru_cache(maxsize=4096)
def _is_allowed(stated: str | None, allowed: tuple[str, ...]) -> bool:
    """No licence is the licence `unknown`. What cannot be parsed must match whole."""
    keys = set(map(_key, allowed))
    if _key(stated or "unknown") in keys:
        return True
    try:
        return _is_met(Licensing().parse(re.sub(r"[^\w.+:\s()]", "-", stated or "")), keys)
    except Exception:  # The parser lets IndexError and its kin through.
        return False


@keep
def license(docs: pl.DataFrame, allow: str | Sequence[str]) -> list[bool]:
    """Keep the documents whose licence is allowed. `unknown` allows those that have none."""
    allowed = names(allow, "license(allow=...)")
    return [_is_allowed(stated, allowed) for stated in docs["license"]]


STEP = replace(license, reason="license")
