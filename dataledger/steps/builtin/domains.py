"""A blocklist of hosts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from dataledger.steps.builtin.blocklist import bare, entries
from dataledger.steps.step import keep

VERSION = 2


def _load(file: Path | None = None, block: str | Sequence[str] = ()) -> frozenset[str]:
    listed = entries("domains", file, block, with_paths=False)
    return frozenset(each.partition("/")[0] for each in listed)


@keep(load=_load)
def domains(docs: pl.DataFrame, model: frozenset[str]) -> list[str | None]:
    """Remove the documents whose URL is on a listed domain, or below one."""

    def listed(host: str) -> str | None:
        labels = host.split(".")
        return next(
            filter(model.__contains__, (".".join(labels[i:]) for i in range(len(labels)))), None
        )

    return list(map(listed, bare(docs["url"].fill_null("")).str.replace(r"[/?].*", "")))


STEP = replace(domains, needs_url=True)
