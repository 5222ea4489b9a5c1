"""Find and redact personal data and secrets. Names and postal addresses are not found.

Patterns run only around candidates, and each has a bounded length or consumes what it reads, so
the time is linear in the text.
"""

import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from dataledger.text import percent_encoding, pii_candidates
from dataledger.text.batch import Texts

Span = tuple[int, int, str]
"""Start and end in bytes, and the kind."""
_IBAN_LENGTHS = {
    15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV", 22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "LY PT ST", 26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV", 29: "BR EG PS QA UA",
    30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}  # fmt: skip
_IBANS = {code.encode(): size for size, codes in _IBAN_LENGTHS.items() for code in codes.split()}
_IBAN_START = re.compile(rb"[A-Za-z][A-Za-z]\d\d")
_IBAN = re.compile(rb"(?<![A-Za-z0-9])(?=(([A-Za-z]{2})\d\d(?:[ .-]?[A-Za-z0-9]){11,29}))")
_EXTENSION = rb"(?: ?(?:x|ext\.? ?)\d{1,5})?"
_AREA = rb"0(?:2|[3-6][1-5]|70)"
_PHONES = (  # North American, Korean mobile, Korean landline, French.
    rb"(?:(?:\+?1|001)[-. ]?)?"
    rb"(?:\([2-9]\d\d\) ?\d{3}[-. ]|[2-9]\d\d(?P<mark>[-.])\d{3}(?P=mark))\d{4}" + _EXTENSION,
    rb"01[016789][-. ]?\d{3,4}[-. ]?\d{4}",
    rb"(?:\(%b\) ?|%b(?:-|\) ?))\d{3,4}-\d{4}" % (_AREA, _AREA),
    rb"0[1-9](?:\.\d\d){4}",
)
_CARD = rb"\d{12,19}|\d{4}(?P<gap>[ -])(?:\d{6}(?P=gap)\d{4,5}|\d{4}(?P=gap)\d{4}(?P=gap)\d{4})"
_ODD_CARD = re.compile(  # Nineteen or fifteen digits in fours, and sixteen between dots.
    rb"(?<![A-Za-z0-9])(?<!\d[ .-])"
    rb"(?:\d{4}([ .-])(?:\d{4}\1){2,3}\d{3}|\d{4}(?:\.\d{4}){3}|\d{6} \d{13})"
    rb"(?![A-Za-z0-9]|[.-]\d)"
)
_ANY_NUMBER = (
    rb"\+?(?:\((?=\+?\d{1,5}\))\+?)?\d{1,12}(?:(?:[ .-]|\) ?| ?\((?=\d{1,5}\)))\d{1,10}){0,5}"
    + _EXTENSION
)
_NUMBER = re.compile(
    rb"(?=[\d(+])(?<![A-Za-z0-9])(?<!\d[.-])(?:"
    rb"(?P<ip>(?:\d{1,3}\.){3}\d{1,3})"
    rb"|(?P<resident>\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]) ?- ?[1-8]\d{6})"
    rb"|(?P<ssn>(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4})"
    rb"|(?P<phone>%b)|(?P<card>%b)|(?P<other>%b)"
    rb")(?![A-Za-z0-9]|[.-]\d)" % (b"|".join(_PHONES), _CARD, _ANY_NUMBER)
)
_ISSUER = re.compile(
    rb"4(\d{12}|\d{15}|\d{18})|(5[0-8]|6\d|35)\d{14,17}|2(2[2-9]|[3-6]\d|7[0-2])\d{13}|3[47]\d{13}"
    rb"|3[0689]\d{12}|(1800|2131)\d{11}|(5018|5020|5038|5893|6304|6759|676[1-3])\d{8,11}"
)
_NO_PHONE = re.compile(
    rb"\+?\d+\.\d+|(1[5-9]|20)\d\d\D.{0,2}(1[5-9]|20)\d\d.*|\d{4}[-.]\d\d?[-.]\d\d?(\D.*)?"
    rb"|\d\d?[-.]\d\d?[-.](19|20)\d\d.*|\+?\d{1,3}( 000)+"
)


def _cue(words: str, gap: int) -> re.Pattern[bytes]:
    return re.compile(rb"(?i)(?<![a-z])(?:%b)(?![a-z])[^\d]{0,%d}$" % (words.encode(), gap))


_CUES = {
    "card": _cue("cards?|cc|visa|mastercard|maestro|amex|카드", 24),
    "ssn": _cue("ssn|social security", 24),
    "resident": _cue("주민", 24),
    "ip": _cue("ip|address|host|server|dns|ping|nameserver|https?", 6),
    "version": _cue(r"v|ver|version|release|build|section|chapter|ec|oid|버전|[a-z_]+=(?==)", 2),
    "isbn": _cue("isbn(-1[03])?|issn|doi|pmid|oclc", 3),
    "phone": _cue(
        "(tele|cell)?phone|tel|mobile|cell|fax|desk|call(?: me| us)?"
        " (?:at|on)|whatsapp|전화|연락처|휴대폰",
        14,
    ),
}
_PHONE_AFTER = re.compile(rb"(?i)[ -]\(?(office|fax|mobile|cell)\b(?! [a-z])")
_LOCAL = re.compile(rb"[\w.%+'-]{0,63}[\w+]$")
_HOST = re.compile(
    rb"@(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.){1,8}(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}(?![A-Za-z])"
)
_KEY = re.compile(
    rb"(?<![A-Za-z0-9])(?:(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])|AIza[\w-]{35}|gh[pousr]_\w{30,}"
    rb"|github_pat_\w{30,}|glpat-[\w-]{20,}|(?:hf|npm)_[A-Za-z0-9]{30,}|xox[abeprs]-[\w-]{15,}"
    rb"|[sr]k_(?:live|test)_\w{16,}|pypi-AgE[\w-]{40,}|sk-(?=[\w-]{0,60}[A-Z0-9])(?:proj-[\w-]{20,}|ant-[\w-]{20,}|[A-Za-z0-9]{20,}))"
)
_JWT = re.compile(rb"eyJ[\w-]{8,4000}\.eyJ[\w-]{8,8000}\.[\w-]{8,2000}")
_ARMOUR = rb"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE = re.compile(
    rb"-----BEGIN"
    + _ARMOUR
    + rb"(?:(?:[^-]|-(?!----))*+-----END"
    + _ARMOUR
    + rb"|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,})*+)"
)


def _after(cue: str, text: bytes, at: int) -> bool:
    return bool(_CUES[cue].search(text, max(0, at - 44), at))


def _luhn(digits: bytes) -> bool:
    doubled = (sum(divmod(2 * (digit - 48), 10)) for digit in digits[-2::-2])
    return (sum(digit - 48 for digit in digits[::-2]) + sum(doubled)) % 10 == 0


def _is_public(address: bytes) -> bool:
    try:
        parsed = ipaddress.ip_address(address.decode())
    except ValueError:
        return False
    return parsed.is_global and not parsed.is_multicast


def _kind(found: re.Match[bytes], text: bytes) -> str | None:
    """What a number is, by its form, its check digit and the words before it."""
    form, value, at = found.lastgroup, found[0], found.start()
    if form == "ip":
        small = max(map(int, value.split(b"."))) < 32  # As likely a version or a section.
        likely = _after("ip", text, at) if small else not _after("version", text, at)
        return "ip" if likely and _is_public(value) else None
    digits = value.partition(b"x")[0].translate(None, b" .-()+e")
    if len(digits) < 7:
        return None
    if form == "card" and _luhn(digits):
        if (_ISSUER.fullmatch(digits) and text[at - 1 : at] != b"/") or _after("card", text, at):
            return "card"
    elif form in ("resident", "ssn", "phone"):
        return None if _after("isbn", text, at) else form
    if len(digits) == 13 and _after("resident", text, at):
        return "resident"
    if len(digits) == 9 and _after("ssn", text, at):
        return "ssn"
    if len(digits) > 15 or _NO_PHONE.fullmatch(value):
        return None
    dialled = (
        value.startswith(b"+")
        and not value.startswith(b"+0")
        and len(digits) >= 10 - (b" " in value)
    )
    return (
        "phone"
        if dialled or _after("phone", text, at) or _PHONE_AFTER.match(text, found.end())
        else None
    )


def _ibans(text: bytes, start: int, end: int) -> Iterator[Span]:
    for found in _IBAN.finditer(text, max(0, start - 28), end + 28):
        size, compact = _IBANS.get(found[2].upper(), 99), found[1].translate(None, b" .-")
        turned = (compact[4:size] + compact[:4]).decode()
        if len(compact) >= size and int("".join(str(int(c, 36)) for c in turned)) % 97 == 1:
            last = [i for i, byte in enumerate(found[1]) if byte not in b" .-"][size - 1]
            yield found.start(), found.start() + last + 1, "iban"


def _odd_cards(text: bytes, start: int, end: int) -> Iterator[Span]:
    for card in _ODD_CARD.finditer(text, start, end + 2):
        digits = card[0].translate(None, b" .-")
        if _luhn(digits) and (_ISSUER.fullmatch(digits) or _after("card", text, card.start())):
            yield *card.span(), "card"


def _numbers(text: bytes, start: int, end: int) -> Iterator[Span]:
    if end - start >= 8 and _IBAN_START.search(text, max(0, start - 28), end + 4):
        yield from _ibans(text, start, end)
    if end - start > 15:
        yield from _odd_cards(text, start, end)
    at = max(0, start - 2)
    while (found := _NUMBER.search(text, at, end + 14)) and found.start() < end:
        if kind := _kind(found, text):
            yield found.start(), found.end(), kind
        gap = found[0].find(b" ")  # What is no number as a whole may end in one.
        at = found.end() if kind or gap < 0 else found.start() + gap + 1


def _email(text: bytes, start: int, end: int) -> Iterator[Span]:
    if (host := _HOST.match(text, start)) and (
        local := _LOCAL.search(text, max(0, start - 64), start)
    ):
        name = local[0].lstrip(b".%'-")
        if name != b"git":
            yield start - len(name), host.end(), "email"


def _ipv6(text: bytes, start: int, end: int) -> Iterator[Span]:
    start += text[start : start + 2] != b"::" and text[start] == 58
    if end - start < 42:
        address = text[start:end]
        address = address if address.endswith(b"::") else address.rstrip(b":")
        alone = not (text[start - 1 : start].isalpha() or text[end : end + 1].isalpha())
        if alone and len(re.findall(rb"\w+", address)) > 2 and _is_public(address):
            yield start, start + len(address), "ip"


def _secrets(text: bytes, start: int, end: int) -> Iterator[Span]:
    if private := _PRIVATE.match(text, max(0, end - 10)):
        yield *private.span(), "private_key"
    elif token := _JWT.match(text, start):
        yield *token.span(), "api_key"
    else:
        yield from ((*found.span(), "api_key") for found in _KEY.finditer(text, start, end))


_FINDERS = {
    pii_candidates.NUMBER: _numbers,
    pii_candidates.AT_SIGN: _email,
    pii_candidates.HEX_COLONS: _ipv6,
    pii_candidates.TOKEN: _secrets,
}


def _spans(texts: Texts) -> dict[int, list[Span]]:
    found: defaultdict[int, list[Span]] = defaultdict(list)
    text = lru_cache(maxsize=1)(texts.__getitem__)
    for index, kind, start, end in pii_candidates.candidates(texts).tolist():
        found[index] += _FINDERS[kind](text(index), start, end)
    if encoded := list(percent_encoding.decoded_runs(texts)):
        for run, spans in _spans(Texts.of_bytes([each.text for each in encoded])).items():
            index, _, places = encoded[run]
            found[index] += [(places[start], places[end], kind) for start, end, kind in spans]
    return found


def find(texts: Texts) -> dict[int, list[Span]]:
    """The spans of each text that has any, in order. Overlaps merge, as the first one's kind."""
    merged: dict[int, list[Span]] = {}
    for index, spans in _spans(texts).items():
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
            if (kept := merged.setdefault(index, [])) and start < kept[-1][1]:
                kept[-1] = (kept[-1][0], max(end, kept[-1][1]), kept[-1][2])
            else:
                kept.append((start, end, kind))
    return merged


def redacted(text: bytes, spans: Sequence[Span], counts: Counter[str]) -> bytes:
    """The text with a mark such as <EMAIL> for each span, which is counted by its kind."""
    pieces, at = [], 0
    for start, end, kind in spans:
        pieces += [text[at:start], f"<{kind.upper()}>".encode()]
        counts[kind] += 1
        at = end
    return b"".join([*pieces, text[at:]])
