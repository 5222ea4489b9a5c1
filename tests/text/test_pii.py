import ipaddress
import json
import random
import re
from collections import Counter

import pytest
from conftest import SHARED, column, needs_shared
from hypothesis import given
from hypothesis import strategies as st

from dataledger.text import pii
from dataledger.text.batch import Texts
from dataledger.text.pii import candidates, numbers, ordinary_numbers

# Put together here, so that no scanner takes this file for a leak.
PEM = (
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow" + "Ab+/" * 16 + "\n-----END RSA PRIVATE KEY-----"
)


def redacted(text):
    data = text.encode()
    return pii.redacted(data, pii.find(Texts.of_bytes([data])).get(0, []), Counter()).decode()


@pytest.mark.parametrize("around", ["{}", "see ({}).", "번호는{}입니다", "a\n{}, b"])
@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("first.last+tag@mail.example.co.kr", "EMAIL"),
        ("+44 20 7946 0958", "PHONE"),
        ("(202) 555-0143", "PHONE"),
        ("1-202-555-0143", "PHONE"),
        ("010-1234-5678", "PHONE"),
        ("01012345678", "PHONE"),
        ("02-123-4567", "PHONE"),
        ("93.184.216.34", "IP"),
        ("2606:2800:220:1::1946", "IP"),
        ("4111 1111 1111 1111", "CARD"),
        ("378282246310005", "CARD"),
        ("DE89 3704 0044 0532 0130 00", "IBAN"),
        ("NL91ABNA0417164300", "IBAN"),
        ("078-05-1120", "SSN"),
        ("900101-1234567", "RESIDENT"),
        ("AKIA" + "Q" * 16, "API_KEY"),
        ("ghp_" + "a1" * 18, "API_KEY"),
        ("sk-" + "aB3" * 16, "API_KEY"),
        (PEM, "PRIVATE_KEY"),
    ],
)
def test_found(value, kind, around):
    assert redacted(around.format(value)) == around.format(f"<{kind}>")


@pytest.mark.parametrize(
    "text",
    [
        "version 1.2.3.4, v2.14.0.133, Version 110.0.54.21 and 10.0.19041.1",
        "on 2024-01-31 12:30:45, 31.01.2024, 1999-2004, 20240131123045; call on 2024-01-31",
        "ISBN 978-0-306-40615-7, 0-306-40615-2, 9780306406157",
        "3.141592653589793, 0.4111111111111111, +0.123456789012, +12.3456789012, 1,234,567,890",
        "192.168.0.1, 127.0.0.1, ::1, fe80::1:2:3, std::deque::face, 4111 1111 1111 1112",
        "icon@2x.png git@example.com:a/b @someone sk-learn-is-a-library-for-learning",
        "2001 2002 2003 2004 2005 2006 2007 2008, 1700000000000",
    ],
)
def test_left_alone(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "unit", ["1.1.1.", "😀", "a@", "1 ", "a:", "-----BEGIN PRIVATE KEY-----", "sk-", "AB12"]
)
def test_candidates_cover_each_byte_a_bounded_number_of_times(unit):
    text = unit * 8000
    found = candidates.candidates(Texts.of([text]))
    assert (found[:, 3] - found[:, 2]).sum() <= 5 * len(text.encode())
    assert redacted(text) == text


@given(st.lists(st.text("0123456789 .-()x@", max_size=30), max_size=3))
def test_number_candidates_match_the_twin(texts):
    expected = [
        [i, candidates.NUMBER, *found.span()]
        for i, text in enumerate(texts)
        for found in re.finditer(r"\d([ .()-]{0,2}\d)*", text)
        if len(re.findall(r"\d", found[0])) >= 7 or len(re.findall(r"\.\d", found[0])) >= 3
        if not re.fullmatch(r"\d{1,9}", text)
    ]
    found = candidates.candidates(Texts.of(texts)).tolist()
    assert [row for row in found if row[1] == candidates.NUMBER] == expected


@given(st.text("0123456789", min_size=7, max_size=9))
def test_a_serial_number_is_no_candidate_and_the_patterns_would_pass_it(serial):
    assert not len(candidates.candidates(Texts.of([serial])))
    assert redacted(f" {serial}") == f" {serial}"


def test_the_patterns_find_nothing_in_an_ordinary_number():
    draw = random.Random(0)
    spelled = numbers._PHONE_CUE._pattern.pattern + numbers._PHONE_AFTER.pattern
    cues = [
        *re.findall(r"[a-z]{3,}|[가-힣]+", spelled.decode()),
        "call me at",
        "ssn",
        "card",
        "주민",
    ]
    marks = [" ", " ", "-", ".", "(", ")", "+", " - ", ": ", " ext. ", "x", "\n", "and so on", "é"]
    whole = ["900101 - 1234567", "GB82 WEST 1234 5698 7654 32", "8.8.4.4", "02-123-4567", "NO93"]

    def piece():
        digits = "".join(draw.choices("0123456789", k=draw.choice([1, 2, 3, 3, 4, 4, 7, 8, 21])))
        cue = draw.choice([str.upper, str.lower])(draw.choice(cues))
        kinds = [digits, draw.choice(marks), cue, draw.choice(whole)]
        return draw.choices(kinds, [20, 30, 3, 1])[0]

    texts = Texts.of(["".join(piece() for _ in range(draw.randint(1, 25))) for _ in range(20_000)])
    every = candidates.candidates(texts)
    passed = every[ordinary_numbers.among(every, texts)].tolist()
    assert len(passed) > 2000
    assert [texts[r] for r, _, a, b in passed if list(numbers.numbers(texts[r], a, b))] == []


def test_ten_bare_digits_may_be_a_phone_number():
    assert redacted("0111234567") == "<PHONE>"


def test_the_values_are_left_nowhere(ingest, ledger):
    mail, card = "secret@example.org", 4111111111111111
    record = {
        "id": mail,
        "text": f"write to {mail}",
        "url": f"https://a.example/?to={mail}",
        "n": {mail: [card, "x\n010-1234-5678"]},
    }
    made = ingest([record, record | {"text": "write to other@example.org"}])
    assert (made.documents, made.unique_tokens) == (1, len("write to <EMAIL>"))
    assert made.manifest["pii"] == {"email": 8, "card": 2, "phone": 2}
    stored = str(ledger.sql("FROM documents") + ledger.sql("FROM removed")).encode()
    stored += b"".join(path.read_bytes() for path in ledger.path.rglob("*") if path.is_file())
    assert not any(value in stored for value in (b"secret@", b"41111111", b"1234-5678"))
    assert ingest([record], "raw", pii="report").manifest["pii"]["email"] == 4
    assert mail in column(ledger, "SELECT source_id FROM documents")


@needs_shared
def test_presidios_labelled_spans():
    kinds = ("EMAIL_ADDRESS", "IBAN_CODE", "US_SSN", "IP_ADDRESS", "CREDIT_CARD", "PHONE_NUMBER")
    total, hit, right, found = Counter(), Counter(), 0, 0
    for record in json.loads((SHARED / "pii/presidio_synth_dataset_v2.json").read_text()):
        data = record["full_text"].encode()
        ours = [
            (len(data[:a].decode()), len(data[:b].decode()))
            for a, b, *_ in pii.find(Texts.of_bytes([data])).get(0, [])
        ]
        spans = [s for s in record["spans"] if s["entity_type"] in kinds]
        marked = spans + [s for s in record["spans"] if s["entity_type"] == "US_DRIVER_LICENSE"]
        found += len(ours)
        right += sum(
            any(a < s["end_position"] and s["start_position"] < b for s in marked) for a, b in ours
        )
        for span in spans:
            if (
                span["entity_type"] != "IP_ADDRESS"
                or ipaddress.ip_address(span["entity_value"]).is_global
            ):
                total[span["entity_type"]] += 1
                hit[span["entity_type"]] += any(
                    a <= span["start_position"] and span["end_position"] <= b for a, b in ours
                )
    print(hit, total, right, found)
    assert right / found >= 0.98
    assert all(
        hit[kind] / total[kind] >= (0.6 if kind == "PHONE_NUMBER" else 0.98) for kind in kinds
    )
