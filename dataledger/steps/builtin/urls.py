"""A blocklist of addresses."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from dataledger.steps.builtin.blocklist import bare, entries
from dataledger.steps.step import keep

VERSION = 2


def _load(file: Path | None = None, block: str | Sequence[str] = ()) -> frozenset[str]:
    return entries("urls", file, block, with_paths=True)


@keep(load=_load)
def urls(docs: pl.DataFrame, model: frozenset[str]) -> list[bool]:
    """Remove the documents whose URL is listed, or lies below a listed one."""
    return [
        not any(url[: end.start()] in model for end in re.finditer(r"[/?&]|$", url))
        for url in bare(docs["url"].fill_null(""))
    ]


STEP = replace(urls, needs_url=True)
