"""Evaluation sets are read as their users mean them, and no leak in them is called clean."""

import json

import pytest
from conftest import column, jsonl, prose

ASKED = [f"{prose(seed, 10)}?" for seed in (11, 12, 13)]
SOLUTION = "    seen = {}\n    for index, value in enumerate(items):\n        if goal - value in seen:\n            return seen[goal - value], index\n        seen[value] = index\n"
DOCSTRING = "Give the two positions whose values add up to the goal, or nothing."


@pytest.fixture
def audited(ingest, ledger, tmp_path):
    def run(documents, benchmark, name="bench.json", **settings):
        ingest(
            [
                f"{prose(-n - 0.5, 40)}\n{text}\n{prose(n + 0.25, 40)}"
                for n, text in enumerate(documents)
            ]
        )
        path = tmp_path / name
        path.write_text(benchmark if isinstance(benchmark, str) else json.dumps(benchmark))
        return ledger.audit("web", path, **settings).sets[0]

    return run


def test_a_text_file_is_judged_by_paragraph(audited, cli, tmp_path):
    paragraphs = [prose(seed, 30) for seed in range(1, 7)]
    found = audited(paragraphs[:4], "\n\n".join(paragraphs), "test.txt")
    assert (found.items, found.leaked) == (6, 4)
    cli("audit", "web", "--against", tmp_path / "test.txt", code=3)


@pytest.mark.parametrize(
    ("held", "verdict"), [(6, "leaked"), (4, "partial"), (2, "partial"), (1, "clean")]
)
@pytest.mark.parametrize("joint", ["\n", ". "])
@pytest.mark.slow
def test_a_long_item_is_judged_across_documents(audited, ledger, held, verdict, joint):
    passages = [prose(seed, 30) for seed in range(1, 7)]
    found = audited([*passages[:held], "other"], [{"text": joint.join(passages)}], drop_to="clean")
    assert getattr(found, verdict) == 1
    assert ledger.show("clean").documents == (2 if verdict == "clean" else 1)


def test_a_passage_with_many_questions_is_no_boilerplate(audited):
    def paragraph(seed):
        questions = [
            {"id": f"q{seed}-{n}", "question": prose(seed * 100 + n, 9), "answers": [{"text": "x"}]}
            for n in range(12)
        ]
        return {"context": prose(seed, 30), "qas": questions}

    squad = {"data": [{"title": "Rivers of Europe", "paragraphs": [paragraph(1), paragraph(2)]}]}
    found = audited([prose(1, 30)], squad)
    assert (found.items, found.leaked, found.fields) == (24, 12, ["question", "context"])
    assert (found.hits[0]["item_id"], found.unchecked_fields) == ("q1-0", ["title"])
    asked = audited([prose(1, 30)], squad, fields="paragraphs[].qas[].question")
    assert asked.leaked == 0 and "context" in asked.unchecked_fields


@pytest.mark.parametrize(
    "layout",
    [
        {
            f"p_{n}": {"passage": "Short.", "qa_pairs": [{"question": q}]}
            for n, q in enumerate(ASKED)
        },
        {f"{n}": {"QUESTION": q, "final_decision": "yes"} for n, q in enumerate(ASKED)},
        {f"id{n}": {"frage": q} for n, q in enumerate(ASKED)},
        {f"q{n}": q for n, q in enumerate(ASKED)},
        {"question": ASKED, "answer": ["a1", "a2", "a3"]},
        {"question": dict(enumerate(ASKED)), "answer": dict(enumerate(["a1", "a2", "a3"]))},
        {"version": 2, "test": {"algebra": [{"problem": q} for q in ASKED]}},
        {"version": 2, "aufgaben": [{"frage": q} for q in ASKED]},
        [{"article": "Short.", "questions": ASKED, "answers": ["A", "B", "C"]}],
        [{"story": "Short.", "questions": [{"input_text": q, "turn_id": 1} for q in ASKED]}],
        [{"passage": {"text": "Short.", "questions": [{"question": q} for q in ASKED]}}],
    ],
)
@pytest.mark.slow
def test_an_item_is_a_question_whatever_the_layout(audited, layout):
    found = audited([ASKED[1]], layout)
    assert (found.items, found.leaked, found.clean) == (3, 1, 2)


def test_short_questions_are_checked_with_their_answers(audited, ledger, tmp_path):
    quiz = "Question,Best Answer\nWhere did pretzels originate?,In monasteries\nWhy are flamingos pink?,They eat shrimp\nWho wrote Moby Dick?,Melville\nWhy?,Because\n"
    documents = [
        f"Where did pretzels originate? {prose(5, 60)} Q: Where did pretzels originate? A: In monasteries.",
        "Why are flamingos pink? Nobody knows.",
    ]
    found = audited(documents, quiz, "quiz.csv", drop_to="clean")
    assert (found.leaked, found.clean, found.unchecked) == (1, 2, 1)
    assert (
        found.hits[0]["evidence"].endswith("A: In monasteries") and found.hits[0]["answer_leaked"]
    )
    assert ledger.show("clean").documents == 1
    said = [point.finding for point in ledger.report(tmp_path / "r.html", dataset="clean").points]
    assert any("1 of 4 items" in finding and "not checked" in finding for finding in said)
    assert "1 of 4 items" in ledger.plan(1e18, dataset="clean").dataset.audit


@pytest.mark.parametrize(
    ("held", "field"), [(SOLUTION, "canonical_solution"), (DOCSTRING, "prompt")]
)
def test_code(audited, held, field):
    prompt = f'from typing import List\n\ndef find_pair(items: List[int], goal: int):\n    """{DOCSTRING}"""\n'
    found = audited(
        [held], [{"prompt": prompt, "canonical_solution": SOLUTION, "test": "assert find_pair([])"}]
    )
    assert (found.leaked, found.hits[0]["field"], found.unchecked_fields) == (1, field, ["test"])


@pytest.mark.parametrize("more", [{"option1": "crate", "option2": "hatch", "answer": "2"}, {}])
def test_a_filled_blank(audited, more):
    sentence = "The crate would not go through the narrow hatch because the _ was too small."
    assert audited([sentence.replace("_", "hatch")], [{"sentence": sentence, **more}]).leaked == 1


@pytest.mark.parametrize(
    ("stock", "own"), [("question", "context"), ("question", "szene"), ("context", "question")]
)
def test_what_every_item_says_is_boilerplate(audited, stock, own):
    line = "What will Jordan want to do after this is over?"
    found = audited(
        [line, prose(3, 11)], [{stock: line, own: prose(seed, 11)} for seed in range(1, 21)]
    )
    assert (found.leaked, found.clean, found.hits[0]["field"]) == (1, 19, own)


def test_leaks_say_whether_the_answer_came_too(audited, ledger):
    items = [{"question": q, "choices": ["red kite", "barn owl"], "answer": 1} for q in ASKED]
    audited([f"{ASKED[0]} Answer: barn owl", ASKED[1]], items)
    assert column(ledger, "SELECT answer_leaked FROM leaks ORDER BY item") == [True, False]


def test_a_verdict_covers_the_ancestors(ingest, ledger, cli, tmp_path):
    ingest([f"{prose(1)} jane@example.org"], pii="off")
    added = jsonl(tmp_path / "more.jsonl", [{"text": prose(2), "license": "MIT"}])
    said = cli("ingest", added, "--name=web", "--append", "--pii=redact", "--allow-license=MIT")
    assert "1 of 2 documents (50.0%) were not scanned for personal data" in said
    ledger.audit("web", jsonl(tmp_path / "quiz.jsonl", ASKED))
    said = cli("report", "--out", tmp_path / "r.html")
    assert "Personal data redacted" not in said and "were not filtered by licence" in said
    assert "ready" not in said.splitlines()[0] and "size was not checked" in said
