"""Ledgers that the second release wrote open whole, and take every kind of change."""

import json
import shutil
import typing
from pathlib import Path

import pytest
from conftest import column
from data.format2 import make

from dataledger import Ledger
from dataledger.model.events import Event

STORED = Path(make.__file__).parent
EXPECTED = json.loads((STORED / "expected.json").read_text())
DESCRIBING = {"relations", "columns", "laws"}
"""These relations describe the release that reads the ledger."""


@pytest.fixture
def stored(tmp_path):
    return Ledger(shutil.copytree(STORED / "ledger", tmp_path / "stored"))


def as_released(relation):
    """A manifest shows the keys that were added since, each as null or false."""
    if relation != "datasets":
        return relation
    added = "url_field|own_split|reading_label|format_version|holds_rules"
    less = f"""regexp_replace(manifest, ',"({added})":(null|false)', '', 'g')"""
    return f"(SELECT * REPLACE ({less}::JSON AS manifest) FROM datasets)"


def changed_relations(ledger):
    return [
        relation
        for relation, expected in EXPECTED["rows"].items()
        if relation not in DESCRIBING
        and make.digest(ledger, as_released(relation), expected["columns"]) != expected
    ]


def test_it_uses_every_kind_of_event_and_verifies(stored):
    kinds = {kind.__struct_config__.tag for kind in typing.get_args(Event)}
    assert {event["kind"] for event in stored.log()} == kinds - {"windows", "moved"}
    assert stored.verify().problems == []


@pytest.mark.slow
def test_its_rows_hold_when_opened_and_when_rebuilt(stored):
    assert changed_relations(stored) == []
    stored.rebuild()
    assert changed_relations(stored) == []
    assert stored.predict("mine", "7B", "140B").loss == pytest.approx(EXPECTED["prediction"])
    assert [row["doc_id"] for row in stored.batch("logged", 3)] == EXPECTED["batch"]


@pytest.mark.slow
def test_it_takes_an_append_a_mixture_and_a_takedown(stored, tmp_path):
    before = stored.show("tides")
    added = stored.ingest(
        [{"text": "entry 7 of the tide table"}, {"text": "a new entry"}], "tides", append=True
    )
    assert added.documents == before.documents + 1
    assert stored.ingest(make.EARLIER_INPUTS / "later.jsonl", "web", append=True).added
    stored.mix(["web", "tides"], "both")
    assert stored.takedown("text = 'a new entry'", "asked", yes=True).documents == 1
    assert stored.show("tides").documents == before.documents
    assert stored.export("both", tmp_path / "out", "bin") and stored.verify().problems == []


def test_its_takedown_still_refuses_the_documents(stored):
    made = stored.ingest(make.INPUTS / "pages.jsonl", "again", tokenizer="bytes")
    query = "SELECT DISTINCT reason FROM removed WHERE revision = ? AND text IS NULL"
    assert column(stored, query, made.revision) == ["takedown"]


def test_a_ledger_with_a_record_that_its_own_release_could_not_read_opens(tmp_path):
    ledger = Ledger(shutil.copytree(STORED / "harmed", tmp_path / "harmed"))
    assert column(ledger, "SELECT params FROM runs ORDER BY run") == [1_000_000, 7_318_006]
    assert ledger.amend_run("odd", params="7M").run["params"] == 7_000_000
    assert ledger.verify().problems == []
