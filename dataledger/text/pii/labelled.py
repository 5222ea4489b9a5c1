"""Values that have no form of their own, and are known by the label before them."""

import re
from collections.abc import Iterator

from dataledger.text.pii.span import Span, line_before

LABELS = {
    "bank_account": "(?:bank|checking|savings)[ _-]?(?:account|acct)"
    "|(?:account|acct)[ _.-]{0,2}(?:number|no|num|#)|kontonummer|numéro de compte"
    "|número de cuenta|계좌|口座|账号|賬號|帳號|账户",
    "passport": "passport|reisepass|passnummer|passeport|pasaporte"
    "|Паспорт|паспорт|여권|旅券|パスポート|护照|護照",
    "driving_license": "driv(?:ing|er(?:'|’)?s?)[ _-]?licen[cs]e|führerschein|permis de conduire"
    "|운전 ?면허|면허증|면허 ?번호|免許証|驾驶证|駕照",
    "national_id": "national[ _-]?(?:id|identity|insurance)|identity[ _-]?card|aadhaar"
    "|personalausweis|외국인 ?등록|身份证|身分證|マイナンバー|個人番号",
}
"""The words for each kind of number, as patterns."""
_WORD = rb"(?:[\xea-\xed][\x80-\xbf]{2}){1,8}+|[A-Z]{2,5}(?![A-Z0-9])"
"""A bank or a region: in Hangul, or its initials."""
_FILLER = "(?i:numbers?|nummer|no|nr|num|id|is|was|card)(?![a-z])|：|は|是|番号|号码|號碼|号|№"
_AFTER_LABEL = rb"(?:%b|[ \t:=#._\"'()\[\]*|-]|%b){0,12}+\Z" % (_FILLER.encode(), _WORD)
_LABELLED = {
    kind: re.compile(rb"(?<![A-Za-z])(?i:%b)%b" % (words.encode(), _AFTER_LABEL))
    for kind, words in LABELS.items()
}
_ANY_LABEL = re.compile("|".join(LABELS.values()).encode())
_IDENTIFIER = re.compile(
    rb"(?<![A-Za-z0-9])[A-Z]{0,5}\d[A-Z0-9]{0,19}+(?:[ -]\d{1,10}+){0,5}(?![A-Za-z0-9]|[.,]\d)"
)
_DATE_OR_AMOUNT = re.compile(rb"(?:19|20)\d\d-(?:\d\d?-\d\d?|(?:19|20)\d\d)|\d{1,4}(?: ?000)+")
_UNIT = re.compile("[ ]?(?:원|명|개|건|円|元|人|件)".encode())

_SECRET_LABEL = re.compile(
    rb"(?i)(?:(?P<aws>secret[ _-]?(?:access[ _-]?)?key|aws[ _-]?secret)"
    rb"|(?:api|access|account|auth|app|license|private|signing|encryption|subscription)[ _-]?key"
    rb"|secret|(?<!page_)(?<!page)(?<!next_)(?<!next)token|passw(?:or)?d|(?P<header>bearer))"
    rb"(?: \[None\]| is)?[\"'\]*`]{0,3}(?:[ \t]{0,20}(?:=>|:=|[:=,>])[ \t]{0,20}|(?P<space> ))"
    rb"[bu]?[\"'`]?\Z"
)
_SECRET_WORD = re.compile(rb"(?:key|secret|token|passw|bearer).{0,54}[^a-z0-9/.]\Z")
"""A quick test, before the one of the whole label."""
_SECRET = re.compile(rb"[A-Za-z0-9+/_~-]{16,512}+={0,2}(?![\w(\[]|\.\w)")
_AWS_SECRET = re.compile(rb"[A-Za-z0-9+/]{40}")
_CHANGE = re.compile(rb"(?=[a-z][A-Z0-9]|[0-9][A-Za-z]|[A-Z][0-9])")
_HEXADECIMAL = re.compile(rb"[0-9a-f]+")
_WORDS = re.compile(rb"[A-Z]?[a-z]{4,}|[A-Z]{5,}")


def identity_numbers(text: bytes, start: int, _: int) -> Iterator[Span]:
    """A bank account, passport, driving licence or national id that starts here."""
    value = _IDENTIFIER.match(text, start)
    if not value or _DATE_OR_AMOUNT.fullmatch(value[0]) or _UNIT.match(text, value.end()):
        return
    digits = sum(byte in b"0123456789" for byte in value[0])
    before = line_before(text, start)
    if len(value[0]) < 7 or digits < 4 or not _ANY_LABEL.search(before.lower()):
        return
    for kind, label in _LABELLED.items():
        if (digits >= 7 or kind != "bank_account") and label.search(before):
            yield Span(*value.span(), kind, may_be_code=b" " not in value[0])
            return


def _is_generated(value: bytes) -> bool:
    """Whether letters and digits alternate as they do by chance, and not as in a name."""
    in_words = sum(map(len, _WORDS.findall(value)))
    if len(value) < 24 and (value.isalpha() or _HEXADECIMAL.fullmatch(value)):
        return False
    return len(_CHANGE.findall(value)) * 7 >= len(value) and in_words * 3 < 2 * len(value)


def secret(text: bytes, start: int, _: int) -> Iterator[Span]:
    """A key, token or password of 16 characters or more that starts here."""
    value = _SECRET.match(text, start)
    before = line_before(text, start, 64)
    if not value or not _SECRET_WORD.search(before.lower()):
        return
    if not (label := _SECRET_LABEL.search(before)):
        return
    is_aws = label["aws"] and _AWS_SECRET.fullmatch(value[0])
    is_assigned = not label["space"] or label["aws"] or label["header"]
    if is_aws or (is_assigned and _is_generated(value[0])):
        yield Span(*value.span(), "api_key", may_be_code=not is_aws or value[0].isalpha())
