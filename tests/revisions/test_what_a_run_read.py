"""A run's D, epochs, licences, sources and leaks, against the documents of its export."""

import json
import random
from collections import Counter

import pytest
from conftest import jsonl, prose, tokenizer_file

LICENSES, SOURCES = ("MIT", "CC0-1.0", None), ("forum", "wiki", "books", "news")
SLICES = ("", "", "[source <> 'wiki']", "[words > 40]")


def corpus(name, draw):
    """A tenth of the texts are in every corpus."""
    return [
        {
            "id": f"{name}{n}",
            "text": prose(n, 60) if n % 10 == 0 else prose(f"{name}{n}", draw.randint(20, 80)),
            "license": draw.choice(LICENSES),
            "source": draw.choice(SOURCES),
        }
        for n in range(draw.randint(30, 60))
    ]


def summed(rows, key, size):
    totals = Counter()
    for row in rows:
        totals[row[key]] += size(row["text"])
    return totals


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 30))]
)
@pytest.mark.slow
def test_its_facts_are_those_of_its_export(ingest, ledger, tmp_path, seed):
    draw, by_words = random.Random(seed), seed % 2
    corpora = {name: corpus(name, draw) for name in "abc"[: draw.randint(2, 3)]}
    for name, records in corpora.items():
        ingest(records, name, split="90/10")
    quiz = [record["text"] for record in draw.sample(corpora["a"], 6)]
    [of_part] = ledger.audit("a", jsonl(tmp_path / "quiz.jsonl", quiz), splits=False).sets
    (tmp_path / "words.json").write_bytes(tokenizer_file(["x"], ["</s>"]))
    size = (lambda text: len(text.split())) if by_words else len
    ledger.mix(
        {name + draw.choice(SLICES): draw.randint(1, 9) for name in corpora},
        "blend",
        tokens=draw.choice([1500, 4000, 15_000]) * (1 if by_words else 6),
        tokenizer=tmp_path / "words.json" if by_words else None,
    )
    ledger.export("blend", tmp_path / "out", "jsonl", seed=seed)
    files = sorted((tmp_path / "out").glob("train*"))
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    distinct = list({row["text"]: row for row in rows}.values())
    unique, written = (sum(size(row["text"]) for row in some) for some in (distinct, rows))

    found = ledger.add_run("r", export=tmp_path / "out", tokens=3 * written)
    assert found.run["unique_tokens"] == unique
    assert found.run["epochs"] == pytest.approx(3 * written / unique)
    for part in found.datasets:
        own, times = (summed(some, "part", size)[part["name"]] for some in (distinct, rows))
        assert (part["unique_tokens"], part["epochs"]) == pytest.approx(
            (own, 3 * times / own), 1e-3
        )
    held = ledger.sql("FROM run_holdings")
    for key in ("license", "source"):
        stated = Counter()
        for row in held:
            stated[row[key]] += row["unique_tokens"]
        assert stated == summed(distinct, key, size)
    licenses = ledger.sql("run_licenses", {"run": "r"})
    assert {row["license"]: row["processed_tokens"] for row in licenses} == pytest.approx(
        {name: 3 * tokens for name, tokens in summed(rows, "license", size).items()}, abs=8
    )
    for source in SOURCES:
        saw = ledger.sql("runs_that_saw_source", {"source": source})
        assert sum(row["unique_tokens"] for row in saw) == summed(distinct, "source", size)[source]

    def leaked():
        return sum(a["leaked"] for a in ledger.show_run("r").audits if "quiz" in a["eval_set"])

    exported = len({row["text"] for row in rows} & set(quiz))
    assert leaked() == of_part.leaked
    ledger.audit("blend", tmp_path / "quiz.jsonl", splits=False)
    assert leaked() == exported
