import polars as pl
import pytest
from conftest import column

from dataledger import LedgerError
from dataledger.steps import builtin

URLS = [
    "https://bad.example/a",
    "HTTP://user@WWW.Bad.Example.:8080",
    "//cdn.bad.example/x",
    "bad%2Eexample/a",
    "https://xn--bcher-kva.example/",
    "https://bücher.example/",
    "https://good.example/ads/1",
    "http://localhost/",
]
HOSTS = """# Title: a list
127.0.0.1 localhost
127.0.0.1	localhost.localdomain local
255.255.255.255 broadcasthost
::1 localhost ip6-localhost
fe80::1%lo0 localhost
ff02::1 ip6-allnodes
0.0.0.0 0.0.0.0
0.0.0.0 bad.example xn--bcher-kva.example # spam
"""
ADBLOCK = """[Adblock Plus 2.0]
! Homepage: https://good.example
||bad.example^
||bücher.example^$third-party
good.example##.banner
@@||good.example^
||good.example/ads/*
||good.example^$script
/banner/*/img^
"""


def blocked(step, file):
    verdicts = builtin.named(step)(pl.DataFrame({"url": URLS}), file=file)
    return [bool(each) if step == "domains" else not each for each in verdicts]


@pytest.mark.parametrize(
    "text",
    [
        HOSTS,
        ADBLOCK,
        'url,reason\nhttps://bad.example/,spam of good.example\n,\n"BÜCHER.example","a, b"\n',
        "Blocked sites\n\nid;domain;score\n1;bad.example;0.5\n2;bücher.example;0.9\n",
        "domain\treason\nbad.example\tspam\nbücher.example\tspam\n",
        "address=/bad.example/0.0.0.0\nlocal=/xn--bcher-kva.example/\n",
        "*.bad.example\n.Bücher.example.\n",
    ],
)
def test_a_list_blocks_however_it_is_spelled(tmp_path, text):
    (file := tmp_path / "list.txt").write_text(text)
    assert blocked("domains", file) == [True] * 6 + [False] * 2


def test_an_adblock_path_blocks_only_below_it(tmp_path):
    (file := tmp_path / "list.txt").write_text(ADBLOCK)
    assert blocked("urls", file)[-2:] == [True, False]


@pytest.mark.parametrize(
    "text",
    ["", "# none\n", "url,reason\n", "domain\n", "good.example##.ad\n", "a.org\nno address\n"],
)
def test_a_list_that_cannot_be_used_is_an_error(tmp_path, text):
    (file := tmp_path / "list.txt").write_text(text)
    with pytest.raises(LedgerError, match="no address"):
        blocked("domains", file)


@pytest.mark.parametrize(
    "place",
    [
        lambda url: {"warc_headers": {"warc-target-uri": url}, "metadata": {"a": 1}},
        lambda url: {"metadata": {"WARC-Target-URI": url}},
        lambda url: {"meta": f'{{"URL": "{url}"}}'},
        lambda url: {"source_url": url},
    ],
)
def test_the_url_is_found_where_corpora_keep_it(ingest, ledger, place):
    records = [{"text": name, **place(f"https://{name}.example/")} for name in ("good", "bad")]
    ingest(records, steps="domains(block='bad.example')")
    assert column(ledger, "SELECT text FROM documents") == ["good"]


def test_a_step_that_finds_no_url_is_an_error(ingest, ledger):
    records = [{"text": name, "link": f"https://{name}.example/"} for name in ("good", "bad")]
    with pytest.raises(LedgerError, match="needs a URL"):
        ingest(records, steps="domains(block='bad.example')")
    ingest(records)
    with pytest.raises(LedgerError, match="needs a URL"):
        ledger.derive("web", "less", steps="urls(block='bad.example')")
    assert (
        ingest(records, "ok", steps="domains(block='bad.example')", url_field="link").documents == 1
    )
