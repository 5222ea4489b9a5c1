"""Numbers that are known by their form and check digits, or by a word before them.

A new form of under nine digits, or a new word for a phone, must enter `ordinary_numbers` too.
"""

import re
from collections.abc import Iterator

from dataledger.text.pii import addresses
from dataledger.text.pii.span import Cue, Span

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
    rb"(?=[\d(+])(?<![A-Za-z0-9])(?<!\d[.-])(?<![ \d][a-z]\.)(?:"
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
_COUNTRY = re.compile(
    rb"\+(1[2-9]\d{9}|7\d{10}|(2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58])\d{8,11}"
    rb"|(21[1-368]|2[2-69]\d|3[578]\d|42[013]|5[09]\d|6[7-9]\d|8[58]\d|9[679]\d)\d{7,10})"
)
_CARD_CUE = Cue("cards?|cc|visa|mastercard|maestro|amex|카드", 24)
_SSN_CUE = Cue("ssn|social security", 24)
_RESIDENT_CUE = Cue("주민", 24)
_CATALOGUE_CUE = Cue("isbn(-1[03])?|issn|doi|pmid|oclc", 3)
_PHONE_CUE = Cue(
    "(tele|cell)?phone|tel|mobile(?![.]\\w)|cell(?= ?[:#])|fax|desk"
    "|call(?: me| us)? (?:at|on)|whatsapp"
    "|전화|연락처|휴대폰",
    14,
)
_PHONE_AFTER = re.compile(rb"(?i)[ -]\(?(office|fax|mobile|cell)\b(?! [a-z])")
_BEFORE_AN_OPERAND = re.compile(
    rb"(?:[\w\]][(\[]|\w = \[?|[=!<>]= ?|[\w)] ?[*%^] ?|[\w)] [-+/] "
    rb"|\d{8}[Ln]?,\s+|[(\[=,] ?-|\[\[)\Z"
)
_AFTER_AN_OPERAND = re.compile(rb" ?[*%^] ?[\d(]| [+/] [\d(]|,\s+-?\d{8}")
_MORE_GROUPS = re.compile(rb" [0-9A-Fa-f]{4}(?![\w/])")
_EXPRESSION = re.compile(rb"\+?\(?\d+\)?(?: ?- ?\d+)*")
_HASH = re.compile(rb"[a-f0-9]+")


def _luhn(digits: bytes) -> bool:
    doubled = (sum(divmod(2 * (digit - 48), 10)) for digit in digits[-2::-2])
    return (sum(digit - 48 for digit in digits[::-2]) + sum(doubled)) % 10 == 0


def _is_operand(text: bytes, start: int, end: int) -> bool:
    """Whether a number is an argument, a term of a sum or one of a list of numbers."""
    before = text[max(0, start - 40) : start]
    return bool(_BEFORE_AN_OPERAND.search(before) or _AFTER_AN_OPERAND.match(text, end))


def _is_card(text: bytes, start: int, end: int) -> bool:
    value = text[start:end]
    digits = value.translate(None, b" .-")
    if not _luhn(digits):
        return False
    if _CARD_CUE.precedes(text, start):
        return True
    if not _ISSUER.fullmatch(digits) or text[start - 1 : start] in (b"/", b"_", b"-", b"#"):
        return False
    if value.isdigit():
        return not _is_operand(text, start, end)
    in_a_dump = _MORE_GROUPS.match(text, end) and text[end : end + 6].count(b" ") == 2
    return not in_a_dump and not _MORE_GROUPS.fullmatch(b" " + text[max(0, start - 5) : start - 1])


def _is_phone(found: re.Match[bytes], digits: bytes, text: bytes) -> bool:
    """For a number in no country's own form: it has a country code, or a word beside it."""
    value, (start, end) = found[0], found.span()
    if len(digits) > 15 or _NO_PHONE.fullmatch(value):
        return False
    if _PHONE_CUE.precedes(text, start) or _PHONE_AFTER.match(text, end):
        return True
    if not value.startswith(b"+") or value.startswith(b"+0") or text[start - 1 : start] == b")":
        return False
    if value[1:].isdigit():
        return bool(_COUNTRY.fullmatch(value)) and not _is_operand(text, start, end)
    return len(digits) >= 10 - (b" " in value)


def _kind(found: re.Match[bytes], text: bytes) -> str | None:
    """What a number is, by its form, its check digit and the words before it."""
    form, value, (start, end) = found.lastgroup, found[0], found.span()
    if form == "ip":
        return "ip" if addresses.is_ipv4(text, start, end) else None
    digits = value.partition(b"x")[0].translate(None, b" .-()+e")
    if len(digits) < 7 or not digits.strip(b"01"):
        return None
    if form == "card" and _is_card(text, start, end):
        return "card"
    if form in ("resident", "ssn", "phone"):
        return None if _CATALOGUE_CUE.precedes(text, start) else form
    if len(digits) == 13 and _RESIDENT_CUE.precedes(text, start):
        return "resident"
    if len(digits) == 9 and _SSN_CUE.precedes(text, start):
        return "ssn"
    return "phone" if _is_phone(found, digits, text) else None


def _ibans(text: bytes, start: int, end: int) -> Iterator[Span]:
    for found in _IBAN.finditer(text, max(0, start - 28), end + 28):
        size, compact = _IBANS.get(found[2].upper(), 99), found[1].translate(None, b" .-")
        turned = (compact[4:size] + compact[:4]).decode()
        if len(compact) >= size and int("".join(str(int(c, 36)) for c in turned)) % 97 == 1:
            last = [i for i, byte in enumerate(found[1]) if byte not in b" .-"][size - 1]
            stop = found.start() + last + 1
            is_hash = _HASH.fullmatch(compact[:size]) and not compact[2:size].isdigit()
            if not is_hash and not text[stop : stop + 1].isalnum():
                yield Span(found.start(), stop, "iban", text[found.start() : stop].isalnum())


def numbers(text: bytes, start: int, end: int) -> Iterator[Span]:
    """The cards, IBANs, phone numbers, ids and IPv4 addresses in a run of digits and gaps."""
    if end - start >= 8 and _IBAN_START.search(text, max(0, start - 28), end + 4):
        yield from _ibans(text, start, end)
    if end - start > 15:
        for card in _ODD_CARD.finditer(text, start, end + 2):
            if _is_card(text, *card.span()):
                yield Span(*card.span(), "card")
    at = max(0, start - 2)
    while (found := _NUMBER.search(text, at, end + 14)) and found.start() < end:
        if kind := _kind(found, text):
            yield Span(*found.span(), kind, may_be_code=bool(_EXPRESSION.fullmatch(found[0])))
        gap = found[0].find(b" ")  # What is no number as a whole may end in one.
        at = found.end() if kind or gap < 0 else found.start() + gap + 1
