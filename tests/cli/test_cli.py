import csv
import io
import subprocess
import sys

import pytest
from conftest import SAMPLES, jsonl

HOSTILE = "[red]x\x1b[2J'; DROP TABLE datasets; --\r\"\u202e"


@pytest.fixture
def web(cli):
    return cli("ingest", SAMPLES / "corpus", "--name", "web", "--tokenizer", "bytes")


def test_the_closing_summary(web, cli):
    shown = cli("show", "web", "--json")
    for part in (f"D = {shown['unique_tokens']:,}", shown["revision"], "tide-mill", "mirror"):
        assert part in web
    assert "(unknown)" in cli("show", "web")
    assert shown["revision"][:12] in cli("datasets")
    assert "count" in cli("log")


def test_why_shows_the_difference(web, cli):
    said = cli("why", "web", "lock-edited")
    assert "near_duplicate" in said
    assert "[-share.-]{+go through in pairs.+}" in said
    [kept] = cli("why", "web", "lock", "--json")
    assert cli("why", "web", kept["doc_id"][:8], "--json") == [kept]
    assert "no record" in cli("why", "web", "nothing", code=1)


def test_sql(web, cli):
    assert cli("sql", "SELECT 1 a, 'nan'::DOUBLE b, '{\"k\":2}'::JSON c", "--json") == [
        {"a": 1, "b": "NaN", "c": {"k": 2}}
    ]
    assert cli("sql", "FROM datasets WHERE false", "--format", "json") == "[]\n"
    assert cli("sql", "-", "--format", "csv", stdin="SELECT 1.5 x, NULL y") == "x,y\n1.5,\n"
    assert "only through commands" in cli("sql", "DELETE FROM datasets", code=1)
    assert "sql relations" in cli("sql", "FROM nothing", code=1)
    assert "--param dataset=" in cli("sql", "duplicate_clusters", code=2)
    assert "tide-mill" in cli("sql", "duplicate_clusters", "--param", "dataset=web")


def test_every_named_query_runs_and_every_column_is_described(web, cli):
    for query in cli("sql", "--json"):
        cli("sql", query["name"], *(f"--param={name}=web" for name in query["parameters"]))
    assert [row for row in cli("sql", "columns", "--json") if not row["description"]] == []


def test_text_stays_text(cli, tmp_path):
    records = [{"id": HOSTILE + n, "text": HOSTILE, "source": HOSTILE} for n in "ab"]
    name = "it's [bold]"
    said = cli(
        "ingest", jsonl(tmp_path / "a.jsonl", records), "--name", name, "--tokenizer", "bytes"
    )
    for out in (
        said,
        cli("show", name),
        cli("why", name, HOSTILE + "b"),
        cli("sql", "FROM documents"),
    ):
        assert "[red]x\\x1b[2J" in out
        assert not set(out) & set("\x1b\r\u202e")
    exported = cli("sql", "SELECT text FROM documents", "--format", "csv")
    assert list(csv.reader(io.StringIO(exported, newline=""))) == [["text"], [HOSTILE]]


def test_reading_creates_no_ledger(cli, ledger):
    assert "There is no ledger" in cli("datasets", code=1)
    assert not ledger.path.exists()


@pytest.mark.parametrize(
    ("words", "absent"),
    [(["--help"], "numpy duckdb rich"), (["sql", "FROM datasets"], "numba scipy datasketch")],
)
def test_heavy_imports_are_lazy(web, ledger, words, absent):
    command = [sys.executable, "-X", "importtime", "-m", "dataledger", "--ledger", ledger.path]
    done = subprocess.run([*command, *words], capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & set(absent.split())
