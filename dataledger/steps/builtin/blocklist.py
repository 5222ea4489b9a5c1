"""A list of addresses, in the forms in which people keep and publish them."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from dataledger.errors import InputError, UsageError
from dataledger.settings.declaring import texts

_PREFIX = r"^(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/@?#]*@)?(?:\*?\.)?(?:www\.)?"
_PLAIN = r"^[\w.*-]+(?:/[^\s,;^$|]*)?$"
_ADDRESS = re.compile(
    r"(?i)(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/@\s]*@)?[\w*%-]*[.。][\w.。%-]+(?::\d+)?(?:[/?]\S*|#[^#@?$]\S*)?"
)
_COMMENT = re.compile(r"^(?:[!;\[]|//\s|\$).*|(?:^|\s)#.*")
_ADBLOCK = re.compile(r"\|\|?(?P<address>[^|^$*]+)\*?\^?\|?(?:\$(?P<options>.*))?")
_WHOLE_PAGES = {"all", "document", "doc", "important", "popup", "third-party", "3p"}
"""Adblock's options that do not narrow a rule to some resources, or to some sites."""
_RESOLVER = re.compile(r"(?:address|server|local)=/([^/]+)/.*|local-zone:\s*\"([^\"]+)\".*")
_OWN_HOSTS = re.compile(r"localhost(?:\.localdomain)?|local|broadcasthost|ip6-.*|0\.0\.0\.0")


def _ascii_host(address: str) -> str:
    """A host in another script, or percent-encoded, as DNS spells it; and a path decoded."""
    host, slash, path = unquote(address).partition("/")
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return host.rstrip(".") + slash + path.lower()


def bare(addresses: pl.Series) -> pl.Series:
    """In lower case and ASCII, with no scheme, user, www, port, fragment or closing slash."""
    stripped = addresses.str.strip_chars(" \t\r\"',;<>").str.to_lowercase().str.replace(_PREFIX, "")
    hosted = stripped.str.replace(r"^([^/:?#]*?)\.?(?::[0-9]+)?([/?#]|$)", "${1}${2}")
    found = hosted.str.replace(r"\s*#.*", "").str.strip_chars_end("/")
    unusual = found.str.contains(r"[%[^ -~]]").arg_true()
    return found.scatter(unusual, pl.Series(map(_ascii_host, found[unusual]), dtype=pl.String))


def _is_ip(cell: str) -> bool:
    try:
        ipaddress.ip_address(cell)
    except ValueError:
        return False
    return True


def _addresses(line: str) -> list[str] | None:
    """Those of a row of a table, or a line of a hosts file or a resolver. None if it is neither."""
    if zone := _RESOLVER.fullmatch(line):
        return [zone[1] or zone[2]]
    cells = [cell.strip("\"'<>") for cell in re.split(r"[\s,;|]+", line) if cell]
    if len(cells) > 1 and _is_ip(cells[0]) and not re.search("[,;|]", line):
        return [host for host in cells[1:] if not _OWN_HOSTS.fullmatch(host)]
    found = [
        cell for cell in cells if _ADDRESS.fullmatch(cell) and not re.fullmatch(r"\d+\.\d+", cell)
    ]
    return found if len(found) == len(cells) and "/" not in line else found[:1] or None


def _adblock_addresses(lines: list[str], with_paths: bool) -> Iterator[str]:
    """Only the rules that block whole pages count: none that hides an element or allows a page."""
    for rule in filter(None, map(_ADBLOCK.fullmatch, lines)):
        is_whole = not rule["options"] or _WHOLE_PAGES.issuperset(rule["options"].split(","))
        has_path = "/" in rule["address"].rpartition("://")[2].rstrip("/")
        if is_whole and (with_paths or not has_path):
            yield rule["address"]


def _listed(lines: pl.Series, where: str, with_paths: bool) -> pl.Series:
    """What stands above the first address is a title or a header."""
    is_plain = lines.str.contains(_PLAIN)
    others = [_COMMENT.sub("", line).strip() for line in lines.filter(~is_plain)]
    if any(line.startswith("||") for line in others):
        found = list(_adblock_addresses(others, with_paths))
        return pl.concat(
            [lines.filter(is_plain & ~lines.str.contains("/")), pl.Series(found, dtype=pl.String)]
        )
    found, first_plain = [], (is_plain & lines.str.contains(".", literal=True)).arg_true().min()
    for number, line in zip((~is_plain).arg_true(), others, strict=True):
        if (own := _addresses(line) if line.strip(",;") else []) is not None:
            found += own
        elif found or (isinstance(first_plain, int) and first_plain < number):
            raise InputError(f"{where}, line {number + 1}: {line[:60]!r} holds no address.")
    return pl.concat([lines.filter(is_plain), pl.Series(found, dtype=pl.String)])


def entries(
    name: str, file: Path | None, listed: str | Sequence[str], with_paths: bool
) -> frozenset[str]:
    """The addresses of a file and those that are given, each as `bare` spells it."""
    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8. Save it so.") from None
    stripped = pl.Series(lines, dtype=pl.String).str.strip_chars()
    in_file = _listed(stripped, str(file), with_paths)
    if file and not in_file.str.contains(r"[.。]\w").any():
        raise InputError(f"{file} lists no address, so the step {name} would block nothing.")
    given = _listed(
        pl.Series(texts(listed, f"{name}(block=...)"), dtype=pl.String), name, with_paths
    )
    if not (found := frozenset(bare(pl.concat([in_file, given]))) - {""}):
        raise UsageError(f"The step {name} has nothing to block. Give {name}(file='list.txt').")
    return found
