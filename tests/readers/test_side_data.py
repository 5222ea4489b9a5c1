"""Crawled pages, side columns and licences, read as their standards say; and their personal data."""

import gzip
import json
import subprocess
import sys
import zlib

import brotli
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from backports import zstd
from conftest import column, prose

PAGE = f"<html><body><p>{prose(1)}</p></body></html>".encode()


def warc(path, kind, payload):
    content = "application/http; msgtype=response" if kind == "response" else "text/plain"
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: https://a.example/\r\nWARC-Record-ID: <urn:x>\r\nContent-Type: {content}\r\nContent-Length: {len(payload)}\r\n\r\n"
    with path.open("ab") as file:
        file.write(head.encode() + payload + b"\r\n\r\n")
    return path


def response(coding, body):
    return (
        f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: {coding}\r\n\r\n".encode()
        + body
    )


def without(modules, *words):
    """Run a command as if some modules were not installed."""
    script = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name in {modules}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
from dataledger.cli import main
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, words)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_pages_are_decoded_or_unreadable(ingest, ledger, tmp_path):
    bodies = [
        ("br", brotli.compress(PAGE)),
        ("ZSTD", zstd.compress(PAGE)),
        ("x-gzip", gzip.compress(PAGE)),
        ("deflate", zlib.compress(PAGE, wbits=-15)),
        ("gzip, br", brotli.compress(gzip.compress(PAGE))),
        ("gzip", PAGE),
        ("UTF-8", PAGE),
        ("compress", b"\x1f\x9d\x90abc"),
        ("gzip", b"\x1f\x8bdamaged beyond repair"),
    ]
    for coding, body in bodies:
        path = warc(tmp_path / "a.warc", "response", response(coding, body))
    found = ingest(path, on_error="skip", dedup="off")
    assert column(ledger, "SELECT text FROM documents") == [prose(1)] * 7
    assert found.manifest["removed"] == {"unreadable": 2}


@pytest.mark.slow
def test_the_plain_install_reads_wet(ledger, tmp_path):
    path = warc(tmp_path / "a.wet", "conversion", "물레방아".encode())
    arguments = ["--ledger", ledger.path, "ingest", path, "--name=web", "--tokenizer=bytes"]
    assert without(["resiliparse"], *arguments) == ""
    assert column(ledger, "SELECT (text, language) FROM documents") == [("물레방아", "ko")]


@pytest.mark.slow
def test_no_side_column_stops_an_ingest(ledger, tmp_path):
    moment = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    columns = {
        "text": ["a"],
        "at": moment,
        "nested": pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([moment], ["at"])),
        "took": pa.array([1], pa.duration("ns")),
        "far": pa.array([10**9], pa.date32()),
        "zone": pa.array([0], pa.timestamp("us", "Mars/Olympus")),
        "torn": pa.array([b"\xff"]).view(pa.string()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    without(
        ["pandas"],
        "--ledger",
        ledger.path,
        "ingest",
        tmp_path / "a.parquet",
        "--name=web",
        "--tokenizer=bytes",
    )
    meta = json.loads(column(ledger, "SELECT meta FROM documents")[0])
    assert meta["at"] == meta["nested"][0]["at"] == "2023-11-14 22:13:20.123456789"
    assert meta.keys() == columns.keys() - {"text"}


def test_licence_expressions(ingest, ledger):
    kept = [
        "mit",
        "(MIT OR Apache-2.0) AND CC BY 4.0",
        "GPL-3.0-only or (MIT and cc-by-4.0)",
        "see/notice OR MIT",
    ]
    removed = [
        "(MIT OR Apache-2.0) AND GPL-3.0-only",
        "GPL-3.0-only AND (Zlib OR MIT)",
        "MIT WITH Commons-Clause",
        "MIT OR",
        "()",
        None,
    ]
    records = [{"text": prose(n), "license": name} for n, name in enumerate(kept + removed)]
    ingest(records, allow_licenses=["MIT", "CC-BY-4.0"])
    assert set(column(ledger, "SELECT license FROM documents")) == set(kept)


def test_a_fields_name_is_a_cue(ingest, ledger):
    private = {
        "phone": "4155550123",
        "ssn": "536904399",
        "tel": 4155550124,
        "homePhoneNumber": 4155550125.0,
        "phones": [{"work": "4155550126"}],
    }
    plain = {"views": 4155550127, "cell_id": "4155550128", "hotel": 4155550129}
    ingest([{"text": "a", **private, **plain}])
    marks = {
        "phone": "<PHONE>",
        "ssn": "<SSN>",
        "tel": "<PHONE>",
        "homePhoneNumber": "<PHONE>",
        "phones": [{"work": "<PHONE>"}],
    }
    assert json.loads(column(ledger, "SELECT meta FROM documents")[0]) == marks | plain


def test_encoded_and_grouped_forms(ingest, ledger):
    forms = {
        "https://a.example/?email=jane.roe%40example.org&x=%C3%A9": "https://a.example/?email=<EMAIL>&x=%C3%A9",
        "https://a.example/?next=%2Fu%3Fto%3Djane%2540example%252Eorg": "https://a.example/?next=%2Fu%3Fto%3D<EMAIL>",
        "https://a.example/?n=%2B14155550123&c=4111+1111+1111+1111": "https://a.example/?n=<PHONE>&c=<CARD>",
        "pay 4000 0000 0000 0000 006 now": "pay <CARD> now",
        "to DE89-3704-0044-0532-0130-00.": "to <IBAN>.",
        "100%40 of 2+200": "100%40 of 2+200",
    }
    ingest(
        [{"id": n, "text": raw, "url": raw, "link": raw} for n, raw in enumerate(forms)],
        dedup="off",
    )
    found = column(ledger, "SELECT [text, url, meta->>'link'] FROM documents ORDER BY source_id")
    assert found == [[redacted] * 3 for redacted in forms.values()]
