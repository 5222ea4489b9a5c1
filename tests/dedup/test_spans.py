"""Repeated passages: measured against a plain twin, cut by whole sentences, and kept out of splits."""

import random
import textwrap
from collections import Counter

import pytest
import reference
from conftest import column, prose, tokenizer_file

from dataledger import Execution, LedgerError

ORDER = "ORDER BY split <> 'train', split <> 'validation', words DESC, doc_id"


def passage(seed, sentences=6):
    return " ".join(f"{prose(f'{seed}.{n}', 12).capitalize()}." for n in range(sentences))


def repeated_words(texts, window=50):
    """By text, in the order given."""
    seen, counts = set(), []
    for words in map(reference.words, texts):
        covered = set()
        for start in range(len(words) - window + 1):
            if (key := tuple(words[start : start + window])) in seen:
                covered |= set(range(start, start + window))
            seen.add(key)
        counts.append(len(covered))
    return counts


def texts(ledger, made):
    return column(ledger, f"SELECT text FROM documents WHERE revision = ? {ORDER}", made.revision)


@pytest.mark.parametrize(
    ("window", "letters"),
    [(2, "abcdefghijklmnopqrstuvwxyz"), (7, "abc"), (12, "ab"), (50, "a" * 40 + "b")],
)
def test_the_measure_equals_its_twin(ingest, ledger, monkeypatch, window, letters):
    draw = random.Random(window)
    records = [
        {
            "text": " ".join(draw.choices(letters, k=draw.randrange(1, 120))),
            "source": draw.choice(["x", None]),
        }
        for _ in range(60)
    ]
    ingest(records, dedup="exact", split="60/20/20")
    monkeypatch.setattr(Execution, "task_memory", 20_000)
    ledger.spans("web", window)
    rows, expected = ledger.sql(f"FROM documents {ORDER}"), Counter()
    for row, count in zip(rows, repeated_words([row["text"] for row in rows], window), strict=True):
        expected[row["split"], row["source"]] += count
    assert {
        (r["split"], r["source"]): r["repeated_words"] for r in ledger.sql("FROM repeated_spans")
    } == expected


def test_novel_tokens_reach_runs_plans_and_summaries(ingest, ledger, cli):
    shared = passage("shared")
    made = ingest([f"{passage(n, 9)} {shared}" for n in range(4)])
    ledger.add_run("r", dataset="web", tokens=10_000)
    assert column(ledger, "SELECT novel_tokens FROM runs") == [made.novel_tokens] == [None]
    assert "dataledger spans web" in cli("plan", "--flops=1e18", "--dataset=web", "--novel", code=1)
    found = ledger.spans("web")
    novel = made.unique_tokens - 3 * len(shared)
    assert (found.novel_tokens, found.repeated_words) == (novel, 3 * 72)
    assert [(p.occurrences, p.words) for p in found.passages] == [(4, 72)]
    assert column(ledger, "SELECT (unique_tokens, novel_tokens, novel_epochs) FROM runs") == [
        (made.unique_tokens, novel, 10_000 / novel)
    ]
    assert f"{novel:,}" in cli("show", "web") and f"{novel:,}" in cli("spans", "web")
    row = ledger.plan(1e18, dataset="web", novel=True).laws[0]
    assert row.epochs == pytest.approx(row.tokens / novel)


@pytest.mark.parametrize("how", ["ingest", "derive", "append"])
def test_later_occurrences_are_cut_by_whole_sentences(ingest, ledger, cli, how):
    shared, tail = (
        passage("shared"),
        "And so it ends with more words of its own that no other page has in it at all.",
    )
    first = f"{passage(1, 20)} {shared}"
    later = [
        f"{passage(2)}\n\n{shared}\n\n{passage(3)}",
        textwrap.fill(f"{passage(4)} Mr. Roe says {shared[:-1]} today. {tail}", 70),
        f"Home page. {shared}",
        f"{prose(5, 70)} {shared.replace('.', '')} {prose(6, 70)}",
    ]
    if how == "append":
        ingest([{"id": "first", "text": first}], spans=True)
        made = ingest(later, append=True)
    else:
        made = ingest(
            [
                {"id": "first", "text": first},
                *({"id": f"d{n}", "text": t} for n, t in enumerate(later)),
            ],
            spans=how == "ingest",
        )
        made = ledger.derive(made, "web", spans=True) if how == "derive" else made
    kept = dict(
        column(ledger, "SELECT (source_id, text) FROM documents WHERE revision = ?", made.revision)
    )
    assert kept.pop("d1").split() == f"{passage(4)} {tail}".split()
    assert kept == {
        "first": first,
        "d0": f"{passage(2)}\n\n{passage(3)}",
        "d3": f"{prose(5, 70)} {prose(6, 70)}",
    }
    assert (
        made.manifest["removed"] == {"repeated_spans": 1} and made.stages["raw"]["documents"] == 5
    )
    assert made.stages["raw"]["tokens"] == sum(map(len, [first, *later]))
    cuts = "SELECT (c.source_id, c.words, d.source_id) FROM removed_spans c JOIN documents d ON d.doc_id = kept_doc_id AND d.revision = c.revision ORDER BY 1"
    assert column(ledger, cuts) == [
        (f"d{n}", words, "first") for n, words in enumerate([72, 76, 72, 72])
    ]
    assert "72 words that first keeps" in cli("why", "web", "d0")
    assert ledger.verify().ok and ledger.spans(made).repeated_words == 0


@pytest.mark.slow
def test_a_duplicate_still_names_its_kept_document(ingest, ledger, tmp_path):
    page = f"{passage(2, 10)} {passage('shared')}"
    made = ingest(
        [f"{passage(1, 30)} {passage('shared')}", f"{page} Extra.", page],
        spans=True,
        paragraphs=True,
    )
    assert column(
        ledger, "SELECT d.source_id FROM removed r JOIN documents d ON d.doc_id = kept_doc_id"
    ) == ["d1"]
    assert ledger.why(made, "d2")[0]["kept_text"] == f"{page} Extra."
    (tmp_path / "t.json").write_bytes(tokenizer_file(["x"], []))
    assert (
        ledger.count(made, tmp_path / "t.json").stages["raw"]["bytes"]
        == made.stages["raw"]["bytes"]
    )


@pytest.mark.parametrize("how", ["ingest", "derive", "append"])
@pytest.mark.slow
def test_clean_splits_leaves_train_whole(ingest, ledger, cli, how):
    short = [prose(n, 20) for n in range(30)]
    holders = [f"{prose(100 + n, 200)} {text}" for n, text in enumerate(short)]
    sharing = [f"{prose(200 + n, 300)} {prose(300 + n // 2, 50)}" for n in range(30)]
    everything = short + holders + sharing
    rough = ingest(everything, "rough", split="50/25/25", clean_splits=False)
    assert "not checked against train" in cli("show", "rough")
    if how == "derive":
        made = ledger.derive(rough, "web", clean_splits=True)
    elif how == "ingest":
        made = ingest(everything, split="50/25/25")
    else:
        ingest(short, split="50/25/25")
        made = ingest(holders + sharing, split="50/25/25", append=True)
    assert made.stages["train"] == rough.stages["train"] and made.documents < rough.documents
    assert [audit["leaked"] + audit["partial"] for audit in made.split_audits.values()] == [0, 0]
    ordered = texts(ledger, made)
    train = " ".join(ordered[: made.stages["train"]["documents"]])
    held_out = ordered[made.stages["train"]["documents"] :]
    assert len(held_out) > 15 and not any(repeated_words([train, text])[1] for text in held_out)


@pytest.mark.slow
def test_fit_warns_of_a_validation_set_that_leaks(ingest, ledger):
    short = [prose(n, 20) for n in range(30)]
    ingest(
        short + [f"{prose(100 + n, 99)} {text}" for n, text in enumerate(short)],
        split="50/50/0",
        clean_splits=False,
    )
    rows = [
        {"params": n, "tokens": t, "loss": 2 + 9 / n**0.3 + 9 / t**0.3}
        for n in (1e3, 2e3, 4e3)
        for t in (1e3, 2e3, 4e3)
    ]
    ledger.import_runs(rows, dataset="web", eval_set="web")
    assert not any("leak" in warning for warning in ledger.fit("a", bootstraps=10).warnings)
    ledger.audit("web")
    assert any("--clean-splits" in warning for warning in ledger.fit("b", bootstraps=10).warnings)
    with pytest.raises(LedgerError, match="dataledger spans"):
        ledger.fit("c", novel=True)
