"""Benchmarks from the hub and from a suite, reworded items, and benchmarks less their leaks."""

import json

import pytest
from conftest import column, jsonl, prose

from dataledger import InputError, LedgerError

ASKED = [prose(seed, 12) for seed in range(1, 7)]
CARD = b"""---
configs:
- config_name: main
  data_files:
  - {split: train, path: main/train-*}
  - {split: test, path: main/held-*}
- config_name: hard
  data_dir: other
---
# A benchmark
"""


def lines(*places):
    return "".join(json.dumps({"question": ASKED[place]}) + "\n" for place in places).encode()


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("x/carded/main", [("x/carded/main:test", 3, 1)]),
        ("x/carded/main:train", [("x/carded/main:train", 1, 0)]),
        ("x/carded", [("x/carded/main:test", 3, 1), ("x/carded/hard:validation", 1, 1)]),
        ("x/bare", [("x/bare:test", 2, 1)]),
        ("x/bare:train", [("x/bare:train", 1, 0)]),
    ],
)
@pytest.mark.slow
def test_a_hub_benchmark_by_config_and_split(hub, ingest, ledger, address, expected):
    files = {
        "main/held-0.jsonl": lines(0, 1),
        "main/held-1.jsonl": lines(2),
        "main/train-0.jsonl": lines(3),
        "other/dev.jsonl": lines(0),
    }
    hub.push("x/carded", {"README.md": CARD, **files})
    hub.push("x/bare", {"data/test-0.jsonl": lines(0, 1), "data/train-0.jsonl": lines(2)})
    ingest([f"{prose(9)} {ASKED[0]}"])
    assert [
        (s.eval_set, s.items, s.leaked)
        for s in ledger.audit("web", f"hf://datasets/{address}").sets
    ] == expected
    with pytest.raises(InputError, match="configurations are main, hard"):
        ledger.audit("web", "hf://datasets/x/carded/easy")
    with pytest.raises(InputError, match="splits are test, train"):
        ledger.audit("web", "hf://datasets/x/bare:dev")


def test_every_split_of_a_hub_benchmark_but_train_is_checked(hub, ingest, ledger):
    splits = {"train": lines(0), "validation": lines(1), "test": lines(2), "challenge": lines(3)}
    hub.push("x/set", {f"data/{name}-00000-of-00001.jsonl": data for name, data in splits.items()})
    hub.push("x/script", {"script.py": b"import datasets", "requirements.txt": ASKED[0].encode()})
    ingest([f"{prose(9)} {ASKED[1]}"])
    found = {each.eval_set: each.leaked for each in ledger.audit("web", "hf://datasets/x/set").sets}
    assert found == {"x/set:validation": 1, "x/set:test": 0, "x/set:challenge": 0}
    with pytest.raises(InputError, match="no data file"):
        ledger.audit("web", "hf://datasets/x/script")


def test_a_suite_and_its_clean_items(ingest, cli, tmp_path):
    ingest([f"{prose(9)} {ASKED[0]}"])
    records = [{"frage": text, "note": prose(n + 50, 30)} for n, text in enumerate(ASKED[:3])]
    jsonl(tmp_path / "evals/a.jsonl", records)
    rows = [f'{text},"x, y",z,B\r\n' for text in ASKED[:3]]
    (tmp_path / "evals/b.csv").write_text("".join(rows))
    (suite := tmp_path / "evals/suite.toml").write_text(
        '[[sets]]\npath = "a.jsonl"\nname = "quiz"\nfields = ["frage"]\n[[sets]]\npath = "b.csv"\n'
    )
    found = cli(
        "audit", "web", "--suite", suite, "--clean-items", tmp_path / "out", "--json", code=3
    )
    assert [(each["eval_set"], each["leaked"]) for each in found["sets"]] == [
        ("quiz", 1),
        ("evals/b.csv", 1),
    ]
    assert (
        list(map(json.loads, (tmp_path / "out/quiz.jsonl").read_text().splitlines())) == records[1:]
    )
    assert (tmp_path / "out/evals-b.csv").read_bytes().decode() == "".join(rows[1:])
    assert "exists" in cli(
        "audit", "web", "--suite", suite, "--clean-items", tmp_path / "out", code=1
    )
    suite.write_text("[[set]]\nfile = 1")
    assert "[[sets]]" in cli("audit", "web", "--suite", suite, code=1)


@pytest.mark.slow
def test_a_reworded_item_is_a_suspect(ingest, ledger, cli, tmp_path):
    questions = [
        "A ferry leaves the island with 48 passengers, and 16 of them get off at the first pier. How many passengers are still on board?",
        "A baker divides 6 kilograms of dough into loaves of 400 grams each. How many loaves go into the oven?",
    ]
    reworded = "There are 48 passengers when a ferry departs from the island. At the first pier, 16 disembark. What number of passengers remain aboard?"
    other = "The baker sold 12 loaves on Monday and swept the floor beside the oven."
    ingest([f"{prose(1)}. {reworded} {prose(2).capitalize()}.", f"{prose(3)}. {other}"])
    quiz = jsonl(tmp_path / "quiz.jsonl", [{"question": each} for each in questions])
    assert ledger.audit("web", quiz, drop_to="lexical").child["dropped"] == 0
    try:
        found = ledger.audit("web", quiz, paraphrase=True, drop_to="clean")
    except LedgerError as error:
        pytest.skip(f"the model cannot be had: {error}")
    assert (
        found.passed,
        found.sets[0].paraphrase,
        found.sets[0].clean,
        found.child["dropped"],
    ) == (True, 1, 1, 1)
    assert column(ledger, "SELECT (verdict, evidence, score > 0.75) FROM leaks") == [
        ("paraphrase", reworded, True)
    ]
    said = cli("audit", "web", "--against", quiz, "--paraphrase")
    assert "not a proof" in said and "There are 48 passengers" in said
    assert any(
        "in other words" in point.finding
        for point in ledger.report(tmp_path / "r.html", dataset="web").points
    )
