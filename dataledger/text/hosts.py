"""Which URLs lie on a domain."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataledger.errors import UsageError, option


def domain_named(given: str) -> str:
    """A domain as DNS spells it, from a name or from a site's address."""
    domain = path = ""
    with suppress(ValueError):
        parts = urlsplit(given.strip() if "//" in given else f"//{given.strip()}")
        domain = (parts.hostname or "").removeprefix("*").strip(".").encode("idna").decode()
        path = parts.path.strip("/")
    if path or not re.fullmatch(r"[\w-]+(?:\.[\w-]+)+", domain):
        raise UsageError(f"{option('--domain')} takes a name such as example.org, not {given!r}.")
    return domain.removeprefix("www.") if domain.count(".") > 1 else domain


def url_pattern(domains: Iterable[str]) -> str:
    """Matches the URLs on these domains and below them. Arrow and DuckDB read it alike."""
    spellings = {own for domain in domains for own in (domain, domain.encode().decode("idna"))}
    names = "|".join(sorted(spelling.replace(".", r"\.") for spelling in spellings))
    return (
        rf"(?i)^\s*(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/?#]*[@.])?(?:{names})\.?(?::\d*)?(?:[/?#]|$)"
    )


def on_domains(urls: pa.Array | pa.ChunkedArray, domains: Collection[str]) -> NDArray[np.bool_]:
    if not domains:
        return np.zeros(len(urls), bool)
    return np.asarray(pc.match_substring_regex(urls, url_pattern(domains)).fill_null(False))
