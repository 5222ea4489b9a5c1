"""Cards: their figures against SQL, their readers, and what they must not hold."""

import getpass
import json
import re
from html import unescape

import pytest
from conftest import column, jsonl, prose
from crawls import page, robots, write_crawl
from huggingface_hub import DatasetCard

from dataledger import Ledger

HOSTILE = "a|b\n---\n<script>x</script> [link](http://x) `c` *d*: {e}"
FORMATS = ("hf", "croissant", "eu")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    ledger = Ledger(folder / "ledger")
    crawl = [
        page(f"https://a.site{n % 12}.co.uk/{n}", prose(n, 100 + 200 * (n % 12 < 2)))
        for n in range(40)
    ]
    crawl += [
        robots("https://a.site3.co.uk", "User-agent: *\nDisallow: /"),
        page("https://b.org", prose(0, 300)),
    ]
    ledger.ingest(
        write_crawl(folder / "crawl.warc", crawl), "web", tokenizer="bytes", split="80/10/10"
    )
    ledger.takedown(domain="site4.co.uk", reason="Jane Roe asked", yes=True)
    sources = (HOSTILE, "/home/jane/corpus", "jane.roe@mailbox.org")
    books = [
        {"text": prose(100 + n), "source": sources[n % 3], "license": "MIT"} for n in range(12)
    ]
    file = jsonl(folder / "books.jsonl", books)
    ledger.ingest(
        file, "books", tokenizer="bytes", split="100/0/0", pii="off", collected_at="2024-05-06"
    )
    ledger.audit("books", jsonl(folder / "quiz.jsonl", [{"question": prose(100)}]))
    ledger.register(file, "theirs", tokenizer="bytes")
    ledger.mix({"web": 3, "books": 1}, "blend", tokens=8000)
    ledger.add_run("first", dataset="web", params=1e4, tokens=50_000)
    ledger.add_run("second", dataset="blend", params=1e4, tokens=8000, init_from="first")
    return ledger


def table(text, title):
    """The rows of the first table whose first column has a title, with numbers as numbers."""
    block = re.search(rf"^\| {title}[^\n]*\n\|[-:|]+\n((?:\|.*\n)+)", text, re.MULTILINE)[1]
    rows = ([unescape(cell) for cell in line[2:-2].split(" | ")] for line in block.splitlines())
    return [
        tuple(int(c.replace(",", "")) if re.fullmatch(r"[\d,]+", c) else c for c in row)
        for row in rows
    ]


@pytest.mark.parametrize("name", ["web", "books", "theirs", "blend"])
def test_every_figure_is_a_querys(made, name):
    text = made.card(name).text
    query = "SELECT (split, count(*), sum(strlen(text))) FROM docs(?) GROUP BY split"
    assert sorted(table(text, "split")) == sorted(column(made, query, name))
    for title, facet in (("licence", "license"), ("language", "language")):
        query = f"SELECT (coalesce({facet}, 'unknown'), count(*), sum(strlen(text))) FROM docs(?) GROUP BY {facet}"
        assert sorted(table(text, title)) == sorted(column(made, query, name))
    assert sum(row[2] for row in table(text, "source")) == sum(
        row[2] for row in table(text, "split")
    )
    [barred] = made.sql("FROM opt_outs WHERE revision = rev(?) AND signal = 'robots_txt'", [name])
    said = f"{barred['documents']} removed, of 4 pages checked ({barred['tokens'] or 0:,} tokens)"
    assert f"robots.txt: {said if name in ('web', 'blend') else 'not checked'}" in text
    if name in ("web", "blend"):
        query = "SELECT (reason, count(*)) FROM removed WHERE revision = rev('web') GROUP BY reason"
        assert sorted(row[:2] for row in table(text, "removed as")) == sorted(column(made, query))
        assert "Takedown requests on record: 1." in text and "to 2025-03-01" in text
    if name == "blend":
        parts = column(made, "SELECT (name, tokens, unique_tokens) FROM mixture_parts")
        assert sorted((row[0], *row[3:]) for row in table(text, "part")) == sorted(parts)
    if name == "books":
        assert table(text, "evaluation set") == [("quiz.jsonl", 1, 1, 0, 0)]
        assert "Collected from 2024-05-06 to 2024-05-06." in text


def test_a_run_has_all_its_stages(made):
    text = made.card(run="second").text
    assert table(text, "stage") == [("first", "web", 50_000), ("second", "blend", 8000)]
    held = column(made, "SELECT sum(processed_tokens) FROM run_holdings WHERE run = 'second'")
    assert [sum(row[2] for row in table(text, "source . licence"))] == held
    assert re.findall("# The dataset (.*)", text) == ["web", "blend"]
    summary = made.card(run="second", format="eu").text
    assert (
        "less than 1 billion tokens (58,000 processed" in summary
        and "no claim of compliance" in summary
    )
    assert re.findall(r"^  - (.*)", summary, re.MULTILINE) in (["site0.co.uk"], ["site1.co.uk"])
    assert summary.count("[To be completed") > 15


def test_a_card_is_safe_to_publish(made):
    for format in FORMATS:
        for text in (
            made.card("blend", format=format).text,
            made.card(run="second", format=format).text,
        ):
            private = ("jane", "/home", str(made.path.parent), prose(100)[:30], "<script", "](http")
            assert not [each for each in private if each.lower() in text.lower()]
            assert not re.search(rf"\b{getpass.getuser()}\b", text)
    assert HOSTILE in [row[0] for row in table(made.card("books").text, "source")]


def test_an_export_has_the_same_card_and_loads_by_croissant(made, tmp_path, cli):
    made.export("web", tmp_path / "out", "parquet")
    assert (tmp_path / "out/README.md").read_text() == made.card("web").text
    for text in (made.card("books").text, made.card(run="second").text):
        assert set(DatasetCard(text).data.license) <= {"mit", "unknown"}
    assert json.loads(made.card("books", format="croissant").text)["license"] == ["MIT"]


@pytest.mark.slow
def test_mlcroissant_validates_and_loads(made, tmp_path):
    mlcroissant = pytest.importorskip("mlcroissant")
    for name, packing in (("web", None), ("blend", None), ("books", 64)):
        facts = made.export(name, tmp_path / name, "parquet", context_length=packing)
        card = made.card(name, format="croissant", out=tmp_path / name / "croissant.json")
        records = list(mlcroissant.Dataset(card.path).records("train"))
        if packing:
            assert (
                sum(len(each["train/input_ids"]) for each in records)
                == facts["splits"]["train"]["tokens"]
            )
        else:
            texts = set(column(made, "SELECT text FROM docs(?)", f"{name}:train"))
            assert len(records) == facts["splits"]["train"]["documents"]
            assert {each["train/text"].decode() for each in records} <= texts
    for asked in ({"run": "second"}, {"ref": "theirs"}):
        card = made.card(**asked, format="croissant", out=tmp_path / "card.json")
        assert not mlcroissant.Dataset(card.path).metadata.issues.errors
