"""Features that are right alone must be right in company."""

import json

import pytest
from conftest import SAMPLES, column, jsonl, prose

from dataledger import Ledger, LedgerError, Recipe, UsageError


@pytest.fixture
def parts(ingest):
    for name, count in (("a", 120), ("b", 60)):
        ingest([prose(f"{name}{n}", 30) for n in range(count)], name, split="70/30")


def names(ledger):
    return ledger.sql("SELECT name, revision FROM datasets WHERE is_latest ORDER BY ALL")


@pytest.mark.slow
def test_a_known_leak_follows_its_part_until_the_advice_cleans_it(parts, ledger, tmp_path):
    quiz = jsonl(
        tmp_path / "quiz.jsonl", column(ledger, "SELECT text FROM docs('b:train') LIMIT 2")
    )
    ledger.audit("b", quiz, splits=False)
    ledger.mix({"a": 1, "b": 1}, "blend")
    ledger.add_run("r", dataset="blend", tokens=100)
    assert "leaking_dataset" in [each.check for each in ledger.check_run("r").findings]
    assert not ledger.report(tmp_path / "r.html", dataset="blend").ready
    assert "quiz.jsonl (found in b@" in (tmp_path / "r.html").read_text()
    assert ledger.audit("blend", quiz, drop_to="clean").passed
    assert ledger.report(tmp_path / "r.html", dataset="clean").ready
    assert [part.weight for part in ledger.show("clean").mixture.parts] == [0.5, 0.5]


@pytest.mark.slow
def test_a_diff_a_card_and_validation_follow_the_weights(parts, ledger, tmp_path):
    ledger.mix({"a": 9, "b": 1}, "first", tokens=4000, audit=False)
    ledger.mix({"a": 1, "b": 9}, "second", tokens=4000, audit=False)
    changes = ledger.diff("first", "second")["recipe"]
    assert (list(changes["a: weight"]), list(changes["b: tokens"])) == ([0.9, 0.1], [400, 3600])
    facts = ledger.export("first", tmp_path / "p", "parquet")
    assert (
        f"| a | 90.0% | {facts['parts']['a']['documents']} |"
        in (tmp_path / "p/README.md").read_text()
    )
    ledger.export("second", tmp_path / "j", "jsonl")
    [file] = (tmp_path / "j").glob("validation*")
    held_out = [json.loads(line)["part"] for line in file.read_text().splitlines()]
    assert held_out.count("b") / len(held_out) == pytest.approx(0.9, abs=0.06)
    assert len(list((tmp_path / "j").glob("*/validation*"))) == 2


def test_a_derive_that_fails_late_moves_no_name(ingest, ledger):
    ingest([prose(n, 10 * n) for n in range(1, 10)], "a")
    before = names(ledger), ledger.log()
    with pytest.raises(LedgerError, match="nosuch"):
        ledger.derive("a", "a", steps="length", where="nosuch > 1")
    assert (names(ledger), ledger.log()) == before


def test_a_replay_after_a_takedown_changes_nothing_and_says_why(ingest, ledger, tmp_path):
    ingest([prose(n) for n in range(4)])
    grown = ingest([{"id": f"new{n}", "text": prose(-n)} for n in range(5, 9)], append=True)
    (tmp_path / "r.toml").write_text(grown.recipe_file)
    ledger.takedown("source_id = 'new5'", "asked", yes=True)
    before = names(ledger), ledger.log()
    with pytest.raises(LedgerError, match="takedown"):
        ledger.replay(tmp_path / "r.toml")
    assert (names(ledger), ledger.log()) == before


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"paragraphs": "false"}, "paragraphs"),
        ({"seed": 0.4}, "seed"),
        ({"steps": "language(codes='en-US')"}, "codes"),
        ({"steps": "language(codes='eng1ish')"}, "codes"),
    ],
)
def test_a_wrong_value_names_its_setting(ingest, ledger, settings, named):
    with pytest.raises(LedgerError, match=named):
        ingest(["some text"], **settings)
    assert not ledger.commits


def test_a_recipe_file_is_checked_as_the_keywords_are(ledger, tmp_path):
    (tmp_path / "r.toml").write_text('name = "a"\nparagraphs = "false"')
    with pytest.raises(LedgerError, match="paragraphs must be true or false"):
        ledger.ingest(SAMPLES / "corpus", recipe=tmp_path / "r.toml")


def test_what_a_recipe_leaves_out_is_the_parents(ledger):
    def records(*numbers):
        return [{"text": prose(n), "license": "MIT" if n % 2 else "GPL-3.0"} for n in numbers]

    ledger.ingest(records(1, 2), "a", tokenizer="bytes", split="100", allow_licenses="MIT")
    assert ledger.ingest(records(3, 4), "a", append=True, recipe=Recipe(split="100")).documents == 2


def test_a_users_text_in_an_error_is_untouched(tmp_path):
    with pytest.raises(LedgerError, match="--my-file"):
        Ledger(tmp_path / "l").ingest("--my-file", "a", tokenizer="bytes")
    with pytest.raises(UsageError) as raised:
        Ledger(tmp_path / "l").ingest("x", "a", on_error="--on-error")
    assert raised.value.settings == ("on_error",) and "'--on-error'" in str(raised.value)


def test_the_flag_and_the_step_are_one_gopher(ingest, ledger):
    korean = SAMPLES / "corpus" / "korean.csv"
    by_flag, by_step = ingest(korean, "a", quality="gopher"), ingest(korean, "b", steps="gopher")
    assert by_flag.documents == by_step.documents > 2
