"""A list of addresses, as people keep them."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from dataledger.errors import InputError, UsageError
from dataledger.steps.step import strings

_PREFIX = r"^(?:(?:0\.0\.0\.0|127\.0\.0\.1)\s+)?(?:[a-z][a-z0-9+.-]*://)?(?:[^/@?#]*@)?(?:\*?\.)?(?:www\.)?"


def bare(addresses: pl.Series) -> pl.Series:
    """In lower case, with no scheme, user, www, port, fragment or closing slash."""
    stripped = addresses.str.strip_chars(" \t\r\"',;").str.to_lowercase().str.replace(_PREFIX, "")
    hosted = stripped.str.replace(r"^([^/:?#]*?)\.?(?::[0-9]+)?([/?#]|$)", "${1}${2}")
    return hosted.str.replace(r"\s*#.*", "").str.strip_chars_end("/")


def entries(name: str, file: Path | None, listed: str | Sequence[str]) -> frozenset[str]:
    """An entry a line; # begins a comment."""
    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8. Save it so.") from None
    found = frozenset(bare(pl.Series([*lines, *strings(listed)], dtype=pl.String))) - {""}
    if not found:
        raise UsageError(f"The step {name} has nothing to block. Give {name}(file='list.txt').")
    if odd := [each for each in found if re.search(r"[\s\0]|^[^/]*[,;]", each)]:
        raise InputError(f"{file or name}: {min(odd)!r} is no address. Put one on each line.")
    return found
