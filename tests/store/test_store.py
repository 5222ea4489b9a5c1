import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import SAMPLES, column, prose

from dataledger import Ledger, LedgerError
from dataledger.model.events import AccessEvent
from dataledger.store.journal import Journal
from dataledger.store.shards import rows_where


def in_another_process(database, query):
    script = (
        "import duckdb, sys; print(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()[0][0])"
    )
    return subprocess.check_output([sys.executable, "-c", script, database, query], cwd="/").strip()


def everything(ledger):
    relations = column(
        ledger, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'main'"
    )
    return {name: sorted(map(repr, ledger.sql(f"FROM {name}"))) for name in relations}


def test_racing_commits_all_land_in_one_chain(tmp_path):
    def commit(n):
        Journal(tmp_path).commit(lambda: [AccessEvent("set", str(n))])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(commit, range(40)))
    assert sorted(int(event.purpose) for event in Journal(tmp_path).events(AccessEvent)) == list(
        range(40)
    )


def test_any_flipped_byte_is_named(ingest, ledger, cli):
    ingest(SAMPLES / "corpus")
    ingest(["more"], "other")
    kinds = ("shards", "manifests", "tokenizers", "tables", "journal")
    for path in [path for kind in kinds for path in (ledger.path / kind).iterdir()]:
        sound = path.read_bytes()
        path.chmod(0o644)
        for place in (0, len(sound) // 2, len(sound) - 1):
            path.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
            assert path.name in cli("verify", code=3)
        path.write_bytes(sound)
    assert cli("verify", "--json")["ok"]


def test_a_lost_record_or_shard_is_named(ingest, ledger, cli):
    ingest(["a"])
    [shard] = (ledger.path / "shards").iterdir()
    shard.unlink()
    ingest(["b"], "other")
    assert f"{shard.name} is missing" in cli("verify", "web", code=3)
    cli("verify", "other")
    assert "dataledger verify" in cli("sql", "FROM documents", code=1)
    (ledger.path / "journal" / "0000000002.json").unlink()
    assert "0000000002.json is missing" in cli("verify", code=3)


@pytest.mark.parametrize("damage", ["delete", "garble"])
@pytest.mark.slow
def test_the_catalogue_is_disposable(ingest, ledger, damage):
    ingest(SAMPLES / "corpus")
    ingest(["more"], "other")
    before = everything(ledger)
    if damage == "delete":
        shutil.rmtree(ledger.path / "catalogue")
        ledger.rebuild()
    for path in ledger.path.glob("catalogue/*/*.duckdb") if damage == "garble" else ():
        path.write_bytes(b"junk" * 5000)
    assert everything(ledger) == before


@pytest.mark.slow
def test_a_database_left_open_blocks_nothing(ingest, ledger):
    ingest(["a"])
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); db.sql('DROP VIEW datasets'); print(); input(); db.sql('CREATE TABLE t AS FROM documents')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script, ledger.path / "ledger.duckdb"], **pipes
    ) as holder:
        holder.stdout.readline()
        for text in "bcde":
            ingest([text])
        assert (
            in_another_process(ledger.path / "ledger.duckdb", "SELECT count(*) FROM datasets")
            == b"5"
        )
        holder.communicate(b"\n")
    assert holder.returncode == 0
    ingest(["f"])
    assert len(list((ledger.path / "catalogue").iterdir())) == 1


def test_a_moved_ledger_works_from_any_folder(ingest, ledger, tmp_path):
    ingest(["a", "b"])
    moved = ledger.path.rename(tmp_path / "it's [a]=b * 한글")
    assert column(Ledger(moved), "SELECT count(*) FROM documents") == [2]
    assert in_another_process(moved / "ledger.duckdb", "SELECT count(*) FROM documents") == b"2"
    copy = shutil.copytree(moved, tmp_path / "copy")
    shutil.rmtree(moved)
    with duckdb.connect(copy / "ledger.duckdb") as db:
        db.execute("SET VARIABLE ledger_dir = ?", [str(copy)])
        assert db.sql("SELECT count(*) FROM documents").fetchall() == [(2,)]
        assert "v1.0.0" in str(db.sql("SELECT tags FROM duckdb_databases()").fetchall())
    assert Ledger(copy).verify().ok


def test_a_newer_format_is_refused(ingest, ledger):
    ingest(["a"])
    (ledger.path / "format.json").unlink()
    (ledger.path / "format.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(LedgerError, match=r"format version 99.*Upgrade"):
        Ledger(ledger.path)


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    with pytest.raises(LedgerError, match="not a ledger"):
        Ledger(tmp_path).ingest(tmp_path / "a.txt", "web", tokenizer="bytes")


def test_references(ingest, ledger):
    old, new = ingest(["a"]).revision, ingest(["b"]).revision
    refs = ["web", f"web@{old[:6]}", old[:8], f"{new}:train"]
    assert [ledger.show(ref).revision for ref in refs] == [new, old, old, new]
    ingest(["a"])
    assert column(ledger, "SELECT revision FROM datasets WHERE is_latest") == [old]
    with pytest.raises(LedgerError, match="The datasets are: web"):
        ledger.show("wbe")


@pytest.mark.parametrize("share", [0, 0.05, 0.9, 1])
def test_rows_are_chosen_alike_whether_or_not_their_text_is_copied(share):
    draw = np.random.default_rng(0)
    texts = [None if n % 17 == 0 else str(n) * draw.integers(30_000) for n in range(100)]
    rows = pa.table(
        {"id": range(100), "text": pa.chunked_array([texts[:41], texts[41:]]), "n": range(100)}
    )
    which = draw.random(100) < share
    assert rows_where(rows, which).equals(rows.filter(which))


def test_a_large_batch_is_written_as_several_row_groups(ingest, ledger):
    texts = [prose(n, 20) * 900 for n in range(70)]
    ingest(texts, dedup="off", pii="off", split="100/0/0")
    [shard] = (ledger.path / "shards").glob("*.parquet")
    stored = pq.ParquetFile(shard)
    assert (stored.num_row_groups, stored.read()["text"].to_pylist()) == (2, texts)
