"""Keys and tokens that have a known prefix, and private keys in their armour."""

import re
from collections.abc import Iterator

from dataledger.text.pii.span import Span

_KEY = re.compile(
    rb"(?<![A-Za-z0-9])(?:(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])|AIza[\w-]{35}"
    rb"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    rb"|(?:hf|npm)_[A-Za-z0-9]{30,}|xox[abeprs]-[\w-]{15,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    rb"|pypi-AgE[\w-]{40,}"
    rb"|sk-(?=[\w-]{0,60}[A-Z0-9])(?:proj-[\w-]{20,}|ant-[\w-]{20,}|[A-Za-z0-9]{20,}))"
)
_JWT = re.compile(rb"eyJ[\w-]{8,4000}\.eyJ[\w-]{8,8000}\.[\w-]{8,2000}")
_ARMOUR = rb"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_BEGIN, _END = re.compile(rb"-----BEGIN" + _ARMOUR), re.compile(rb"-----END" + _ARMOUR)
_BREAK = rb"(?:\s|\\{1,2}[rn])*+"
_HEADERS = rb"(?:%b[A-Z][\w-]{1,20}: [^\r\n\\\"']{0,100}){0,4}" % _BREAK
_WHOLE_BODY = re.compile(
    rb"%b%b[A-Za-z0-9+/=]{16,}+(?:%b[A-Za-z0-9+/=]++)*+%b" % (_HEADERS, _BREAK, _BREAK, _BREAK)
)
_BETWEEN_LINES = rb"(?:\\{1,2}[rn]|\b[bu](?=[\"'])|[\s\"'`+,#*>\\.]|//(?= )|<br ?/?>){0,200}+"
"""What parts the lines of a key that is written as several strings, or quoted, or in a comment."""
_FIRST_LINE = re.compile(
    rb"(?:%b%b){0,4}?%b([A-Za-z0-9+/=]{16,}+)" % (_BETWEEN_LINES, _HEADERS, _BETWEEN_LINES)
)
_NEXT_LINE = re.compile(
    rb"%b([A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=%b-----END))" % (_BETWEEN_LINES, _BETWEEN_LINES)
)


def _private_key(text: bytes, begin: re.Match[bytes]) -> Iterator[Span]:
    """The key with its armour, or else each line of it, so that the quotes between them stay."""
    body = _WHOLE_BODY.match(text, begin.end())
    if body and (end := _END.match(text, body.end())):
        yield Span(begin.start(), end.end(), "private_key")
        return
    line = _FIRST_LINE.match(text, begin.end())
    while line:
        yield Span(*line.span(1), "private_key", may_be_code=True)
        line = _NEXT_LINE.match(text, line.end())


def keys(text: bytes, start: int, end: int) -> Iterator[Span]:
    """The keys within a long run of letters, digits and hyphens, or that begin with it."""
    if begin := _BEGIN.match(text, max(0, end - 10)):
        yield from _private_key(text, begin)
    elif token := _JWT.match(text, start):
        yield Span(*token.span(), "api_key")
    else:
        yield from (Span(*key.span(), "api_key") for key in _KEY.finditer(text, start, end))
