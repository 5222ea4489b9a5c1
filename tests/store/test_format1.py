"""A ledger that the first release wrote opens whole, and its recipes give the ids that they gave."""

import hashlib
import json
import shutil
from pathlib import Path

import duckdb
import pytest
from conftest import column
from data.format1 import make

from dataledger import Ledger, signature
from dataledger.store.journal import Journal
from dataledger.text.minhash import to_datasketch

STORED = Path(make.__file__).parent
EXPECTED = json.loads((STORED / "expected.json").read_text())
EVENT_KINDS = {
    "revision",
    "name",
    "count",
    "retire",
    "eval_set",
    "audit",
    "access",
    "run",
    "fit",
    "prediction",
}


@pytest.fixture
def stored(tmp_path):
    return Ledger(shutil.copytree(STORED / "ledger", tmp_path / "stored"))


def assert_same_rows(ledger):
    """Columns may have been added since, and so may published laws."""
    for relation, rows in EXPECTED["rows"].items():
        columns = ", ".join(f'"{name}"' for name in rows[0]) if rows else "*"
        found = make.rows(ledger, relation, columns)
        assert [row for row in rows if row not in found] == [], relation
        assert len(found) == len(rows) or relation == "laws", relation


def test_it_uses_every_kind_of_event_and_verifies(stored):
    assert {event["kind"] for event in stored.log()} == EVENT_KINDS
    assert stored.verify().problems == []
    stored.gc()
    assert stored.verify().problems == []


@pytest.mark.slow
def test_its_rows_hold_when_opened_and_when_rebuilt(stored):
    assert_same_rows(stored)
    stored.rebuild()
    assert_same_rows(stored)
    digest = "sha256(string_agg(hex(minhash), '' ORDER BY doc_id)) AS digest"
    assert make.rows(stored, "signatures", digest) == EXPECTED["signatures"]


def test_its_fit_predicts_what_it_did(stored):
    assert stored.predict("mine", "7B", "140B").loss == pytest.approx(EXPECTED["prediction"])


def test_an_append_to_it_gives_the_id_that_it_gave(stored):
    assert make.append_later(stored) == EXPECTED["ids"]["later"]
    assert stored.verify().problems == []


def test_it_stays_format_1_until_it_gains_a_revision(stored):
    def version():
        return json.loads((stored.path / "format.json").read_text())["format_version"]

    stored.show("web")
    stored.add_run("new", dataset="clean", val_loss=3)
    assert version() == 1
    before = stored.sql("FROM signatures ORDER BY ALL")
    with duckdb.connect(stored.path / "ledger.duckdb", read_only=True) as db:
        assert len(db.execute("SELECT minhash FROM signatures").fetchall()) == len(before)
    later = make.append_later(stored)
    assert version() == 3
    assert stored.sql("FROM signatures WHERE revision <> ? ORDER BY ALL", [later]) == before
    rows = stored.sql(
        "SELECT text, minhash FROM docs('web') JOIN signatures USING (revision, doc_id)"
    )
    assert len(rows) == stored.show("web").documents
    assert all(to_datasketch(row["minhash"]) == signature(row["text"]) for row in rows)


def test_ingesting_its_files_again_adds_nothing(stored):
    before = stored.log()
    assert make.ingested(stored, "paragraphs") == EXPECTED["ids"]["paragraphs"]
    assert stored.log() == before


@pytest.mark.parametrize("recipe", make.INGESTS)
@pytest.mark.slow
def test_a_recipe_gives_the_id_that_it_gave_unless_its_splits_leaked(ledger, recipe):
    is_same = make.ingested(ledger, recipe) == EXPECTED["ids"][recipe]
    leaked = "contaminated" in ledger.show(recipe).manifest["removed"]
    assert is_same != leaked and leaked == (recipe in ("exact", "raw"))


def test_a_lineage_gives_the_ids_that_it_gave(ledger):
    ids = make.lineage(ledger)
    assert ids == {name: EXPECTED["ids"][name] for name in ids}


def test_its_runs_and_new_ones_on_the_same_texts_are_comparable(stored):
    new = stored.add_run("new", dataset="clean", eval_set="clean", val_loss=3).run
    [facts] = column(stored, "SELECT facts FROM run_history WHERE run = 'new'")
    held_out = "SELECT sha256 FROM shards WHERE revision = ? AND split = 'validation' ORDER BY 1"
    shards = json.dumps(column(stored, held_out, new["revision"]), separators=(",", ":"))
    as_released = json.loads(facts) | {"eval_sha256": hashlib.sha256(shards.encode()).hexdigest()}
    event = {"kind": "run", "run": "old", "facts": as_released, "files": []}
    Journal(stored.path / "journal").commit(lambda: [event])
    assert stored.show_run("old").run["eval_sha256"] != new["eval_sha256"]
    assert stored.compare_runs("old", "new").comparable


def test_its_verdicts_name_the_earlier_rules(stored, tmp_path):
    said = " ".join(p.finding for p in stored.report(tmp_path / "r.html", dataset="clean").points)
    assert "audited by an earlier rule" in said and "personal data by an earlier rule" in said
