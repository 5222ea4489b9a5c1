"""No command destroys data that it did not name."""

import os
import pty
import random
import shutil
import subprocess
import sys

import openpyxl
import pytest
from conftest import column, jsonl, prose

from dataledger import Ledger, LedgerError
from dataledger.storage.folder import Folder


def test_gc_in_a_copy_spares_the_other(ingest, ledger, tmp_path):
    ingest([prose(1), prose(2)], store=tmp_path / "store")
    copy = Ledger(shutil.copytree(ledger.path, tmp_path / "copy", symlinks=True))
    copy.retire("web")
    copy.gc()
    assert ledger.verify().ok
    copy.retire("web", undo=True)
    ledger.retire("web")
    ledger.gc()
    assert copy.verify().ok
    shutil.rmtree(copy.path)
    ledger.gc()
    assert not list((tmp_path / "store").rglob("*.parquet"))


def test_retire_names_what_it_ends_and_can_be_undone(ingest, ledger, cli):
    ingest([prose(1)])
    assert "dropped nothing" in cli("derive", "web", "--name", "web2", "--where", "words > 0")
    assert "web, web2" in cli("retire", "web")
    cli("retire", "web2", "--undo")
    ledger.gc()
    assert column(ledger, "SELECT count(*) FROM documents") == [1] and ledger.verify().ok
    ledger.retire("web")
    ledger.gc()
    assert "has freed" in cli("retire", "web", "--undo", code=1)


def test_retire_asks_on_a_terminal(ingest, ledger):
    ingest([prose(1)])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    words = [sys.executable, "-m", "dataledger", "--ledger", ledger.path, "retire", "web"]
    done = subprocess.run(words, stdin=terminal, capture_output=True, text=True, check=False)
    assert "Retire web?" in done.stderr and column(ledger, "SELECT retired FROM datasets") == [
        False
    ]


def test_sql_cannot_write_in_the_ledger(ingest, ledger, tmp_path, monkeypatch, cli):
    ingest([prose(1)], store=tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(ledger.path)
    [shard] = (tmp_path / "store").rglob("*.parquet")
    for query in [
        "COPY (SELECT 1) TO 'ledger/journal/0000000001.json'",
        "SELECT '한글'; copy datasets /* to */ to 'link/format.json' (FORMAT csv)",
        'COPY datasets TO "ledger/format.json"',
        "EXPLAIN ANALYZE COPY (SELECT 1) TO ('led' || 'ger/format.json')",
        "SET VARIABLE p = 'ledger/format.json'; COPY (SELECT 1) TO (getvariable('p'))",
        f"COPY (SELECT 1) TO '{shard}'",
        "WITH a AS (COPY (SELECT 1) TO 'ledger/format.json') FROM a",
        "COPY (SELECT 1 a, 2 b) TO '.' (PARTITION_BY a, OVERWRITE)",
        "ATTACH 'ledger/ledger.duckdb' AS w (READ_WRITE)",
        "EXPORT DATABASE 'ledger/journal'",
        "SET log_query_path = 'ledger/format.json'",
    ]:
        with pytest.raises(LedgerError, match="may not write"):
            ledger.sql(query)
    with pytest.raises(LedgerError, match="may not write"):
        ledger.sql("COPY (SELECT $a) TO $file", {"a": 1, "file": "ledger/format.json"})
    for words in (("report",), ("export", "web", "--format=jsonl"), ("sql", "SELECT 1")):
        assert "inside the ledger" in cli(*words, "--out", "ledger/new", code=2)
    ledger.sql(f"COPY (SELECT text FROM '{shard}' WHERE words > $n) TO 'out.csv'", {"n": 0})
    assert prose(1) in (tmp_path / "out.csv").read_text() and ledger.verify().ok


def test_xlsx_keeps_text_as_text(ingest, cli, tmp_path):
    ingest(["=cmd|' /C calc'!A0"])
    cli(
        "sql",
        "SELECT text, words, '007' FROM documents",
        "--format=xlsx",
        "--out",
        tmp_path / "a.xlsx",
    )
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(c.value, c.data_type) for c in cells] == [
        ("=cmd|' /C calc'!A0", "s"),
        (4, "n"),
        ("007", "s"),
    ]


def test_paragraphs_cuts_only_the_repeated_line(ingest, ledger):
    own = [[prose(100 * n + line + 1, 3) for line in range(50)] for n in range(10)]
    found = ingest(["\n".join([prose(0, 30), *lines]) for lines in own], paragraphs=True)
    kept = "\n".join(column(ledger, "SELECT text FROM documents")).split("\n")
    assert found.documents == 10
    assert sorted(kept) == sorted([prose(0, 30), *(line for lines in own for line in lines)])


def test_documents_that_cuts_make_equal_are_copies(ingest, ledger):
    menu = "\n".join(prose(seed, 3) for seed in range(10, 15))
    whole = "\n".join(prose(seed, 30) for seed in (1, 2, 3, 4))
    texts = [whole, f"{prose(1, 30)}\n{menu}", f"{prose(2, 30)}\n{menu}"]
    ingest([whole], paragraphs=True)
    ingest(texts[1:], append=True)
    assert column(ledger, "SELECT reason FROM removed") == ["exact_duplicate"]


def test_provenance_given_later_is_recorded(ingest, ledger, tmp_path):
    path = jsonl(tmp_path / "a.jsonl", [prose(1)])
    ingest(path)
    assert ingest(path, permission="by letter", collected_at="2024-05-01").added
    assert column(ledger, "SELECT (permission, year(collected_at)) FROM provenance") == [
        ("by letter", 2024)
    ]
    revision = ingest(path, "linked", url="https://www.example.org/set").revision
    assert column(ledger, "SELECT domain FROM documents WHERE revision = ?", revision) == [
        "example.org"
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_what_was_not_retired_stays_whole(tmp_path, seed):
    draw = random.Random(seed)
    ledgers = [(Ledger(tmp_path / "first"), {})]
    settings = {
        "tokenizer": "bytes",
        "split": "100/0/0",
        "store": tmp_path / "store" if seed else None,
    }
    for turn in range(22):
        ledger, held = draw.choice(ledgers)
        action = draw.choice(
            ["ingest", "append", "derive", "audit", "retire", "retire", "copy", "gc", "gc"]
        )
        new = {prose(draw.randrange(8), 20) for _ in range(3)}
        file = jsonl(tmp_path / "in.jsonl", sorted(new))
        revision = draw.choice(sorted(held)) if held else None
        if action == "ingest" or not held:
            held[ledger.ingest(file, f"n{turn}", **settings).revision] = new
        elif action == "append":
            held[ledger.ingest(file, f"n{turn}", parent=revision).revision] = held[revision] | new
        elif action == "derive":
            kept = set(sorted(held[revision])[:2])
            held[ledger.derive(revision, f"n{turn}", where=f"text <= '{max(kept)}'").revision] = (
                kept
            )
        elif action == "audit" and held[revision] - new:
            held[ledger.audit(revision, file, drop_to=f"n{turn}").child["revision"]] = (
                held[revision] - new
            )
        elif action == "retire":
            del held[ledger.retire(revision)["revision"]]
        elif action == "copy":
            copy = Ledger(shutil.copytree(ledger.path, tmp_path / f"copy{turn}", symlinks=True))
            assert copy.verify().ok
            ledgers.append((copy, dict(held)))
        else:
            ledger.gc()
    for ledger, _ in ledgers:
        ledger.gc()
    for ledger, held in ledgers:
        assert ledger.verify().problems == []
        stored = ledger.sql("SELECT revision, list(text) AS texts FROM documents GROUP BY 1")
        assert {row["revision"]: set(row["texts"]) for row in stored} == held


def test_an_interrupted_upload_replaces_no_shard(ingest, ledger, tmp_path, monkeypatch):
    def interrupted(source, target, size):
        target.write(source.read(10))
        raise KeyboardInterrupt

    ingest([prose(1)], store=tmp_path / "store")
    [shard] = (tmp_path / "store").rglob("*.parquet")
    whole, remote = shard.read_bytes(), Folder(shard.parent.as_uri())
    (tmp_path / "again").write_bytes(whole)
    monkeypatch.setattr(shutil, "copyfileobj", interrupted)
    with pytest.raises(KeyboardInterrupt):
        remote.place(tmp_path / "again", shard.name, lasting=True)
    assert shard.read_bytes() == whole
