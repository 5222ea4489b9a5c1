"""Held-out splits are clean by default, sized on request, and a corpus's own are kept."""

import json
import random

import pytest
from conftest import column, jsonl, leaky, prose

from dataledger import Ledger, LedgerError, steps


def flagged(ledger, ref="web"):
    return sum(each.leaked + each.partial for each in ledger.audit(ref).sets)


def splits(ledger, made):
    rows = ledger.sql("SELECT text, split FROM documents WHERE revision = ?", [made.revision])
    return {row["text"]: row["split"] for row in rows}


def assert_every_proof_is_kept(ledger, made):
    lost = """SELECT source_id FROM removed WHERE revision = $1 AND similarity IS NOT NULL
      AND kept_doc_id NOT IN (SELECT doc_id FROM documents WHERE revision = $1)"""
    assert column(ledger, lost, made.revision) == []
    assert made.stages["raw"]["documents"] == made.documents + sum(
        made.manifest["removed"].values()
    )


@pytest.mark.parametrize(
    "seed", [0, 1, 18, *(pytest.param(n, marks=pytest.mark.soak) for n in range(19, 70))]
)
def test_an_audit_finds_nothing_after_an_ingest_and_an_append(ingest, ledger, seed):
    draw = random.Random(seed)
    settings = {
        "split": draw.choice(["60/20/20", "20/40/40", "90/10/0"]),
        "dedup": draw.choice(["near", "near", "exact", "off"]),
        "split_by": draw.choice([None, None, "id"]),
        "seed": seed,
    }
    made = ingest(leaky(seed), **settings)
    assert made.manifest["removed"]["contaminated"] and flagged(ledger) == 0
    grown = ingest(leaky(seed + 100), append=True, **settings)
    assert (grown.parent, len(ledger.sql("FROM datasets"))) == (made.revision, 2)
    assert flagged(ledger) == 0 and ledger.verify().ok
    before, after = splits(ledger, made), splits(ledger, grown)
    assert all(text in after for text, split in before.items() if split == "train")
    for each in (made, grown):
        assert_every_proof_is_kept(ledger, each)


def test_a_rewrite_that_makes_a_document_leak_removes_it(ingest, ledger):
    @steps.rewrite
    def last_line(docs):
        return docs["text"].str.split("\n").list.last()

    quoting = [f"{prose(n + 100, 200)} {prose(n, 20)}" for n in range(30)]
    ingest(quoting + [f"{prose(n + 200, 200)}\n{prose(n, 20)}" for n in range(30)], split="50/50")
    made = ledger.derive("web", "cut", steps=[last_line])
    assert made.manifest["removed"]["contaminated"] and flagged(ledger, "cut") == 0


def test_a_footer_on_every_page_is_no_leak(ingest):
    pages = [f"{prose(n, 150)}\n{prose('footer', 70)}" for n in range(300)]
    made = ingest(pages, split="60/20/20")
    assert made.documents == 300 and made.stages["validation"]["documents"] > 40


def test_cleaning_can_be_turned_off_and_an_append_keeps_that(ingest, ledger, cli, tmp_path):
    first, second = (jsonl(tmp_path / f"{n}.jsonl", leaky(n)) for n in range(2))
    cli(
        "ingest",
        first,
        "--name",
        "web",
        "--tokenizer",
        "bytes",
        "--split",
        "60/20/20",
        "--no-clean-splits",
    )
    cli("ingest", second, "--name", "web", "--append")
    assert "contaminated" not in ledger.show("web").manifest["removed"] and flagged(ledger) > 0


@pytest.mark.slow
def test_held_out_tokens_sizes_each_split(ingest, ledger, tmp_path):
    short = [prose(n, 20) for n in range(600)]
    texts = short + [f"{prose(n + 5000, 30)} {text}" for n, text in enumerate(short[:150])]
    made = ingest(texts, split="98/1/1", held_out_tokens="8k")
    for split in ("validation", "test"):
        assert made.stages[split]["tokens"] == pytest.approx(8000, rel=0.06)
    assert flagged(ledger) == 0
    grown = ingest([prose(n + 1000, 20) for n in range(200)], append=True, split="98/1/1")
    assert grown.stages["test"] == made.stages["test"] and grown.documents == made.documents + 200
    (recipe := tmp_path / "recipe.toml").write_text(grown.recipe_file)
    assert Ledger(tmp_path / "again").replay(recipe).revision == grown.revision
    with pytest.raises(LedgerError, match="more than half"):
        ingest(texts, "all", split="98/1/1", held_out_tokens="50k")


def corpus(folder, files):
    """Each file has three texts that begin with its path."""
    for name in files:
        texts = [f"{name} {prose(f'{name} {n}', 30)}" for n in range(3)]
        if name.endswith(".jsonl"):
            jsonl(folder / name, [{"text": text} for text in texts])
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(texts[0])
    return folder


def split_of_files(ledger, made):
    return {(text.split()[0], split) for text, split in splits(ledger, made).items()}


@pytest.mark.parametrize(
    "names",
    [
        (
            "train-00000-of-00001.jsonl",
            "validation-00000-of-00001.jsonl",
            "test-00000-of-00001.jsonl",
        ),
        ("data/train.jsonl", "data/dev.jsonl", "data/test.jsonl"),
        ("train/0.jsonl", "valid/0.jsonl", "test/0.jsonl"),
        ("wiki.train.txt", "wiki.valid.txt", "wiki.test.txt"),
        ("TRAIN_1.jsonl", "Val_1.jsonl", "Test_1.jsonl"),
    ],
)
@pytest.mark.slow
def test_a_corpus_keeps_its_own_splits(ledger, tmp_path, names):
    made = ledger.ingest(corpus(tmp_path / "set", names), "web", tokenizer="bytes")
    assert split_of_files(ledger, made) == set(
        zip(names, ("train", "validation", "test"), strict=True)
    )
    (recipe := tmp_path / "recipe.toml").write_text(made.recipe_file)
    assert Ledger(tmp_path / "again").replay(recipe).revision == made.revision


def test_a_card_names_the_splits(ledger, tmp_path):
    folder = corpus(tmp_path / "set", ["a.jsonl", "b.jsonl"])
    files = [{"split": "train", "path": "a.*"}, {"split": "test", "path": "b.jsonl"}]
    configs = json.dumps([{"config_name": "default", "data_files": files}])
    (folder / "README.md").write_text(f"---\nconfigs: {configs}\n---\nAbout the data.")
    made = ledger.ingest(folder, "web", tokenizer="bytes")
    assert split_of_files(ledger, made) == {("a.jsonl", "train"), ("b.jsonl", "test")}


def test_source_code_with_tests_has_no_splits_of_its_own(ingest, ledger, tmp_path):
    names = [
        "pkg/train.txt",
        "pkg/model.txt",
        "tests/test_model.txt",
        "README.md",
        "LICENSE.txt",
        "docs/api.md",
        "test/cases.txt",
        "docs/dev.md",
    ]
    ingest(corpus(tmp_path / "repository", names), split="98/1/1")
    assert column(ledger, "SELECT DISTINCT own_split FROM inputs") == [None]


def test_an_official_test_set_is_cleaned_on_its_side(ledger, tmp_path):
    train, own = [prose(n) for n in range(5)], prose("own")
    jsonl(tmp_path / "set" / "train.jsonl", train)
    jsonl(tmp_path / "set" / "test.jsonl", [train[0], f"{train[1]} and more", train[2][:200], own])
    made = ledger.ingest(tmp_path / "set", "web", tokenizer="bytes")
    assert splits(ledger, made) == dict.fromkeys(train, "train") | {own: "test"}
    assert flagged(ledger) == 0


def test_one_file_is_read_once_for_each_way_of_reading_it(ledger, cli, tmp_path):
    jsonl(tmp_path / "pairs.jsonl", [{"en": prose(n), "ko": prose(n + 9)} for n in range(1, 5)])
    head = 'name = "web"\ntokenizer = "bytes"\n'
    reading = '[[inputs]]\npaths = ["pairs.jsonl"]\ntext_fields = ["{}"]\n'
    (recipe := tmp_path / "r.toml").write_text(head + reading.format("en") + reading.format("ko"))
    cli("ingest", "--recipe", recipe)
    assert ledger.show("web").documents == 8
    assert column(ledger, "SELECT count(*) FROM provenance GROUP BY uri") == [8]
    ledger.ingest(tmp_path / "pairs.jsonl", "later", tokenizer="bytes", text_fields="en")
    grown = ledger.ingest(tmp_path / "pairs.jsonl", "later", append=True, text_fields="ko")
    assert grown.documents == 8 and ledger.verify().ok
