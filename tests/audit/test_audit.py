import json
import random
import textwrap
import unicodedata
from collections import Counter

import pytest
import reference
from conftest import SAMPLES, SHARED, column, jsonl, needs_shared, prose

from dataledger import InputError, Ledger, LedgerError

EVALS = SHARED / "evals"
QUESTION = "Which planet has the most moons of all?"


@pytest.fixture
def verdicts(ingest, ledger, tmp_path):
    """Each item's verdict, given the training documents."""

    def run(documents, items, **settings):
        ingest(documents, dedup="off")
        rows = [{"question": item} if isinstance(item, str) else item for item in items]
        [result] = ledger.audit("web", jsonl(tmp_path / "quiz.jsonl", rows), **settings).sets
        found = ledger.sql("FROM leaks WHERE audit_id = ? ORDER BY coverage", [result.audit_id])
        best = {row["item"]: row["verdict"] for row in found}
        listed = [best.get(item, "clean") for item in range(len(items))]
        assert all(getattr(result, v) == n for v, n in Counter(listed).items())
        return listed

    return run


def buried(text, seed=0):
    return f"{prose(-1 - seed * 1.5, 300)}. {text} {prose(seed, 300)}"


@pytest.mark.parametrize(
    "question",
    [QUESTION, "흡연자분들은 발코니에서 흡연이 가능합니다.", "太阳系中哪颗行星的卫星最多？"],
)
@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: textwrap.fill(text.upper(), 12, break_long_words=False),
        lambda text: unicodedata.normalize("NFD", text).replace(" ", " -- ").replace("?", "!"),
    ],
)
@pytest.mark.slow
def test_a_planted_question_is_leaked(verdicts, question, change):
    assert verdicts([buried(change(question))], [question, prose(7, 12)]) == ["leaked", "clean"]


def test_a_shared_preamble_counts_on_neither_side(verdicts):
    preamble = (
        "Answer the following multiple choice question and explain your reasoning step by step"
    )
    items = [f"{preamble} {prose(i + 1, 10)}" for i in range(6)]
    assert verdicts([buried(preamble), buried(prose(3, 10))], items) == [
        *["clean"] * 2,
        "leaked",
        *["clean"] * 3,
    ]
    apart = [{"instruction": preamble, "input": prose(i + 1, 10)} for i in range(6)]
    assert verdicts([buried(preamble)], apart) == ["clean"] * 6


def test_an_item_that_a_set_repeats_is_not_boilerplate(verdicts):
    assert verdicts([buried(QUESTION)], [QUESTION] * 4) == ["leaked"] * 4


def test_short_items(verdicts):
    items = ["A.", "Where is my card?", "Where is my coat?", "", QUESTION]
    documents = [buried("A. Where is my coat?"), "where IS my card"]
    assert verdicts(documents, items) == ["unchecked", "leaked", "unchecked", "unchecked", "clean"]


def test_nothing_to_index_is_an_error(verdicts, ledger):
    with pytest.raises(InputError, match=r"Nothing in .*quiz.jsonl could be indexed"):
        verdicts(["text"], ["A.", "B."])
    with pytest.raises(InputError, match="fields found are: question"):
        verdicts(["text"], [QUESTION], fields="prompt")
    with pytest.raises(LedgerError, match="nothing to audit"):
        ledger.audit("web")
    assert ledger.sql("FROM audits") == []


def test_pieces_far_apart_or_in_two_documents_do_not_add_up(verdicts):
    words = prose(1, 30).split()
    thirds = [" ".join(words[i : i + 10]) for i in (0, 10, 20)]
    assert verdicts([" ".join(map(buried, thirds)), *thirds], [prose(1, 30)]) == ["clean"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_coverage_matches_the_twin(verdicts, ledger, seed):
    draw = random.Random(seed)
    items = [" ".join(draw.choices("abcd", k=draw.randint(8, 30))) for _ in range(12)]
    items = [f"p q r s t u {item}" if i % 2 else item for i, item in enumerate(items)]
    documents = [
        " ".join(
            w if draw.random() > 0.08 else "z " * draw.randint(1, 25)
            for w in " ".join(draw.sample(items, 3)).split()
        )
        for _ in range(15)
    ]
    verdicts(documents, items)
    shares = Counter(shingle for item in items for shingle in set(reference.windows(item)))
    common, expected = {shingle for shingle, n in shares.items() if n >= 6}, {}
    for i, item in enumerate(items):
        for d, document in enumerate(documents):
            matched, counted = reference.coverage(item, document, common)
            if f" {item} " in f" {' '.join(document.split())} ":
                expected[i, f"d{d}"] = 1
            elif matched >= max(8, counted / 2):
                expected[i, f"d{d}"] = matched / counted
    assert len(expected) > 10
    assert {
        (r["item"], r["source_id"]): r["coverage"] for r in ledger.sql("FROM leaks")
    } == expected


@pytest.mark.parametrize(
    ("name", "data", "fields"),
    [
        ("a.csv", f"{QUESTION},Mars,Saturn,B\nAnd which has none at all?,Venus,Earth,A\n", ["0"]),
        ("a.tsv", f"id\tSentence1\tsentence2\n1\tno\t{QUESTION}\n", ["Sentence1", "sentence2"]),
        ("a.json", json.dumps([{"question": {"stem": QUESTION, "key": "B"}}]), ["question.stem"]),
        (
            "a.jsonl",
            json.dumps({"prompt": [{"role": "user", "content": QUESTION}]}),
            ["prompt[].content"],
        ),
        ("a.jsonl", json.dumps({"frage": QUESTION, "antwort": "Saturn"}), ["frage"]),
    ],
)
def test_question_fields_are_found(ingest, ledger, tmp_path, name, data, fields):
    ingest([buried(QUESTION)])
    (tmp_path / name).write_text(data)
    [result] = ledger.audit("web", tmp_path / name).sets
    assert (result.fields, result.leaked) == (fields, 1)


@pytest.mark.slow
def test_drop_to_cuts_train_for_benchmarks_and_own_splits_on_their_side(
    ingest, ledger, cli, tmp_path
):
    short = [prose(i, 20) for i in range(40)]
    texts = short + [buried(text, i + 100) for i, text in enumerate(short)]
    parent = ingest(texts, split="60/20/20", clean_splits=False)
    splits = {row["text"]: row["split"] for row in ledger.sql("FROM documents")}
    leaking = [s for i, s in enumerate(short) if splits[buried(s, i + 100)] == "train" != splits[s]]
    found = cli("audit", "web", "--json", code=3)
    assert sum(each["leaked"] for each in found["sets"]) == len(leaking) > 0
    cli("audit", "web", "--tolerance", "100%")
    absent = jsonl(tmp_path / "absent.jsonl", [{"question": QUESTION}])
    assert "0 flagged" in cli("audit", "web", "--against", absent, "--drop-to", "clean")
    child = ledger.show("clean")
    assert (child.parent, child.removed[0]["reason"]) == (parent.revision, "contaminated")
    kept = column(ledger, "SELECT text FROM documents WHERE revision = ?", child.revision)
    assert set(texts) - set(kept) == set(leaking)
    shared = "SELECT DISTINCT split FROM shards GROUP BY sha256, split HAVING count(*) = 2"
    assert column(ledger, shared) == ["train"] and child.unique_tokens == parent.unique_tokens
    assert not any(each["hits"] for each in cli("audit", "clean", "--json")["sets"])

    holder = next(text for text in texts[40:] if splits[text] == "train")
    present = jsonl(tmp_path / "present.jsonl", [{"question": " ".join(holder.split()[:25])}])
    both = ledger.audit("web", present, drop_to="both").child
    assert (both["unique_tokens"], both["flagged"]) == (parent.unique_tokens - len(holder), 0)
    recipe = tmp_path / "both.toml"
    recipe.write_text(ledger.show("both").recipe_file)
    assert Ledger(tmp_path / "again").replay(recipe).revision == both["revision"]
    assert ledger.verify().ok


def test_sets_are_frozen_and_their_use_is_logged(ingest, ledger, cli, tmp_path):
    ingest(SAMPLES / "corpus")
    quiz = tmp_path / "evals" / "quiz.jsonl"
    quiz.parent.mkdir()
    quiz.write_bytes((SAMPLES / "quiz.jsonl").read_bytes())
    said = cli("audit", "web", "--against", quiz, "--purpose", "launch", code=3)
    for part in ("[A ferry leaves", "homework", "question", "paraphrases", "test split is empty"):
        assert part in said
    [first] = ledger.sql("FROM audits")
    assert [first[name] for name in ("leaked", "partial", "unchecked", "clean")] == [2, 0, 1, 4]
    jsonl(quiz, [{"question": QUESTION}])
    assert "has changed" in cli("audit", "web", "--against", quiz)
    quiz.unlink()
    [again] = ledger.audit("web", first["eval_sha256"][:10]).sets
    assert (again.audit_id, again.leaked) == (first["audit_id"], 2)
    assert len(ledger.sql("FROM audits")) == 2
    uses = ledger.sql("FROM access_log")
    assert [use["eval_set"] for use in uses] == ["evals/quiz.jsonl"] * 3
    assert uses[0]["purpose"].endswith("launch") and uses[0]["user"]


def test_against_another_dataset(ingest, ledger):
    ingest([QUESTION, prose(1)], "bench")
    ingest([buried(QUESTION)])
    assert [(s.eval_set, s.leaked) for s in ledger.audit("web", "bench:train").sets] == [
        ("bench:train", 1)
    ]


@needs_shared
@pytest.mark.slow
def test_edited_gsm8k_questions(verdicts):
    questions = [json.loads(line)["question"] for line in (EVALS / "gsm8k/test.jsonl").open()]
    draw, documents = random.Random(0), []
    for number, question in enumerate(questions):
        words = question.split()
        for place in range(draw.randrange(15), len(words), 15):
            words[place] = "zzz"
        documents.append(buried(" ".join(words), number))
    found = Counter(verdicts(documents, questions))
    assert found["leaked"] >= 0.93 * len(questions)
    assert found["leaked"] + found["partial"] >= 0.995 * len(questions)


@needs_shared
@pytest.mark.parametrize(
    ("training", "field", "leaked"),
    [
        ("gsm8k/train.jsonl", "question", 0),
        ("contaminated/xtuner_gsm8k_val_example_data.jsonl", "prompt[].content", 100),
    ],
)
def test_gsm8k_against_known_training_sets(ingest, ledger, training, field, leaked):
    ingest(EVALS / training, text_fields=field)
    assert ledger.audit("web", EVALS / "gsm8k/test.jsonl").sets[0].leaked == leaked


@needs_shared
def test_banking77_twins(ingest, ledger):
    ingest(EVALS / "banking77/train.csv", dedup="exact")
    [result] = ledger.audit("web", EVALS / "banking77/test.csv").sets
    train = {tuple(reference.words(text)) for text in column(ledger, "SELECT text FROM documents")}
    leaked = [hit for hit in result.hits if hit["verdict"] == "leaked"]
    assert sum(tuple(reference.words(hit["item_text"])) in train for hit in leaked) == 25


def test_a_table_of_scores_is_no_leak_of_test_cases(ingest, ledger, tmp_path):
    draw = random.Random(0)

    def cases():
        lists = (draw.choices(range(4), k=9) for _ in range(12))
        return "\n".join(f"assert candidate({each}) == {sum(each) % 3}" for each in lists)

    items = [{"prompt": prose(n, 30), "test": cases()} for n in range(12)]
    scores = " ".join(f"{draw.randrange(4)}-{draw.randrange(4)}" for _ in range(3000))
    ingest([f"Results of the season: {scores}", f"{prose(99)} {items[3]['test']}"])
    ledger.audit("web", against=[jsonl(tmp_path / "code.jsonl", items)])
    assert column(ledger, "SELECT DISTINCT source_id FROM leaks") == ["d1"]
    assert column(ledger, "SELECT item FROM leaks WHERE verdict = 'leaked'") == [3]
