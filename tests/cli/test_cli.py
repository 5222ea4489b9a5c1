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


@pytest.mark.slow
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


@pytest.mark.slow
def test_docs_and_rev_take_any_ref_and_the_traps_are_noted(ingest, ledger, cli):
    first = ingest([f"text {n}" for n in range(20)], split="50/50")
    second = ingest(["more"], append=True)
    counts = {
        "web": 21,
        f"web@{first.revision[:4].upper()}": 20,
        first.revision[:12]: 20,
        "web:val": second.stages["validation"]["documents"],
    }
    for ref, count in counts.items():
        assert ledger.sql(f"SELECT count(*) AS n FROM docs('{ref}')") == [{"n": count}]
    assert ledger.sql("SELECT rev(?) AS id", ["web"]) == [{"id": second.revision}]
    assert "No dataset matches wbe" in cli("sql", "FROM docs('wbe')", code=1)
    assert "docs('NAME')" in cli("sql", "SELECT count(*) FROM documents")
    assert "rev('web')" in cli("sql", "FROM documents WHERE revision = 'web'")
    assert "rev('abc')" in cli("sql", "FROM runs WHERE revision IN ('abc')")
    for sound in (
        "FROM docs('web')",
        "FROM removed WHERE revision = rev('web')",
        "FROM runs WHERE tokenizer_revision = 'x'",
    ):
        assert "Note" not in cli("sql", sound)
    [shard] = (s for s in second.manifest["shards"] if s not in first.manifest["shards"])
    (ledger.path / "shards" / f"{shard['sha256']}.parquet").unlink()
    assert len(ledger.sql(f"FROM docs('{first.revision}')")) == 20  # It opens no other's files.


def test_output_fits_100_columns_and_keeps_digits_where_it_is_data(ledger, cli):
    from rich.cells import cell_len

    ledger.add_run("가" * 80, params=1e9, tokens=2e11, val_loss=2.718281828, hardware="word " * 60)
    for words in (
        ["run", "list"],
        ["run", "show", "가" * 80],
        ["sql", "FROM runs"],
        ["laws"],
        ["sql"],
    ):
        assert max(map(cell_len, cli(*words).splitlines())) <= 100
    assert "1.2e21" in cli("run", "list") and cli("run", "list").splitlines()[-1].startswith(
        "Next: "
    )
    assert cli("sql", "SELECT val_loss FROM runs").split()[-1] == "2.718"
    assert "2.718281828" in cli("sql", "SELECT val_loss FROM runs", "--format=csv")
