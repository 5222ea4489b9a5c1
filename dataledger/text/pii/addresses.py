"""E-mail addresses and IP addresses, and what merely has their form."""

import ipaddress
import re
from collections.abc import Iterator

from dataledger.text.pii.span import Cue, Span, line_before

_LOCAL = re.compile(rb"(?:(?<![\w'])(?:\w{1,30}[._-])?[OoDd]')?[\w.%+-]{0,63}[\w+]\Z")
_ESCAPE = re.compile(rb"[nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}")
_HOST = re.compile(
    rb"@(?!self\.|this\.|cls\.)(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.){1,8}"
    rb"(?P<top>[A-Za-z][a-z]{1,23}(?![a-z])|[A-Z]{2,24}(?=E<)|[A-Z]{2,24}(?![A-Za-z]))"
)
_GOES_ON = re.compile(rb"\[(?!\d+\]\s)|_|-?\d|\.[A-Za-z_]|\((?![^)]{0,40} [A-Z])")
"""What follows a name in code, and not an address: an index, a call, more of the name."""
_FILE_TYPE = re.compile(
    rb"(?i)png|jpe?g|gif|svg|webp|ico|js|mjs|ts|css|json|html?|txt|pdf|tgz|zip|yaml|xml|service|py"
)
_USUAL_TOP = re.compile(rb"(?i)com|org|net|edu|gov|mil|info|biz|io")
_ASSIGNED = re.compile(rb"(?:\w = |>>> |\breturn )[^\"'#]*\Z")
_OPERATORS = re.compile(rb"[-+*/(,] ?\Z"), re.compile(rb" ?[-+*/)] ")
_ATTRIBUTE = re.compile(rb"weights?|bias|data|values|real|imag|shape|matrix|grad|array")
_MESSAGE_ID = Cue(
    "message.?id|msg.?id|selm|mid(?=[=./:])|in-reply-to|content-id|cid|references(?=: <)", 4
)
_IN_A_PATH = re.compile(rb"://[^\s/]+/[^\s?]*\Z")
_MACHINE_MADE = re.compile(
    rb"\d{12}|\.fsf\Z|(?:\d[A-Za-z.-]*[A-Za-z][.-]*(?=\d).*?){3}|\ACA[\w+=-]{20}"
)
_STAMPED = re.compile(rb"\d{12}[.-]\w|(?:\d{4,}\.){3}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AMONG_IDS = re.compile(
    rb"(?:[0-9a-f]\$|References: <\S+>(?:\s+<\S+>)*\s+<|<\S+@\S+> +<\S+@\S+> +<)\Z"
)
_ROLES_OF_MACHINES = (b"git", b"hg")
_SSH_NAME = re.compile(
    rb"(?:[\w.-]*[-\d][\w.-]*|zlib|keepalive|f?statvfs|fsync|hardlink|limits|eow)"
    rb"@(?:openssh\.com|libssh\.org)"
)
"""SSH names its algorithms and extensions in the form of an address (RFC 4251, section 6)."""

_IP = Cue("ips?|ipv4|ip_?addr(?:ess)?|addr|address(?:es)?|host|dns|ping|nameserver|https?", 8)
_NO_IP = Cue(
    "v|ver|versions?|release[ds]?|build|update|upgrade|firmware|sections?|sec|chapter|clause"
    "|paragraph|table|figure|spec|ec"
    "|oids?(?:_[a-z0-9_]+ =)?|objectidentifier|버전|§|[a-z_]+[=<>~](?==)",
    3,
)
_ALLOTTED = re.compile(rb"[23][0-9a-fA-F]{3}:|(?:\w{3,4}:\w{1,4}:){3}\w{1,4}:\w{1,4}")
_PACKAGE = re.compile(rb"[A-Za-z][-_/]\Z")
_PORT_OR_MASK = re.compile(rb":\d{2,5}(?![\d.])|/(?:8|1[26]|2\d|3[02])(?![\d./])")


def email(text: bytes, at: int, _: int) -> Iterator[Span]:
    """The address around an @."""
    host = _HOST.match(text, at)
    if not host or _FILE_TYPE.fullmatch(host["top"]):
        return
    if not (local := _LOCAL.search(text, max(0, at - 64), at)):
        return
    start = local.start()
    if text[start - 1 : start] == b"\\" and (escape := _ESCAPE.match(text, start, at)):
        start = escape.end()
    name = text[start:at].lstrip(b".%-")
    start, is_usual = at - len(name), bool(_USUAL_TOP.fullmatch(host["top"]))
    if not name or name in _ROLES_OF_MACHINES or _is_message_id(text, start, name):
        return
    if _SSH_NAME.match(text, start) or (not is_usual and _is_product(text, start, host)):
        return
    yield Span(start, host.end(), "email", not is_usual)


def _is_product(text: bytes, start: int, host: re.Match[bytes]) -> bool:
    """Whether the @ multiplies matrices, or is a decorator's."""
    if _GOES_ON.match(text, host.end()) or _ATTRIBUTE.fullmatch(host["top"]):
        return True
    before, (leading, trailing) = line_before(text, start), _OPERATORS
    is_operand = leading.search(before) or trailing.match(text, host.end())
    return len(host["top"]) > 2 and bool(is_operand and _ASSIGNED.search(before))


def _is_message_id(text: bytes, start: int, name: bytes) -> bool:
    before = line_before(text, start, 200)
    word = start - len(before) + max(before.rfind(mark) for mark in (b"<", b"/", b" ")) + 1
    if _MESSAGE_ID.precedes(text, start) or _MESSAGE_ID.precedes(text, word):
        return True
    if _STAMPED.search(name) or _AMONG_IDS.search(text, max(0, start - 80), start):
        return True
    return bool(_IN_A_PATH.search(before) and _MACHINE_MADE.search(text[word:start] + name))


def _is_public(address: bytes) -> bool:
    try:
        parsed = ipaddress.ip_address(address.decode())
    except ValueError:
        return False
    return parsed.is_global and not parsed.is_multicast


def is_ipv4(text: bytes, start: int, end: int) -> bool:
    """Four numbers of which one at most is large are a version or a section, unless cued."""
    value = text[start:end]
    if not _is_public(value) or _NO_IP.precedes(text, start):
        return False
    if _IP.precedes(text, start) or _PORT_OR_MASK.match(text, end):
        return True
    large = sum(int(number) >= 32 for number in value.split(b"."))
    is_named = _PACKAGE.search(text, max(0, start - 2), start) and int(value.split(b".")[0]) < 32
    return not is_named and (large > 1 or int(value.split(b".")[0]) >= 32)


def ipv6(text: bytes, start: int, end: int) -> Iterator[Span]:
    """The address that a run of hexadecimal digits and colons is."""
    start += text[start : start + 2] != b"::" and text[start] == ord(":")
    if end - start < 42:
        address = text[start:end]
        address = address if address.endswith(b"::") else address.rstrip(b":")
        alone = not (text[start - 1 : start].isalpha() or text[end : end + 1].isalpha())
        likely = _ALLOTTED.match(address) or _IP.precedes(text, start)
        if alone and likely and len(re.findall(rb"\w+", address)) > 2 and _is_public(address):
            yield Span(start, start + len(address), "ip")
