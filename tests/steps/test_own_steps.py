"""Users' steps: their accounting, their identity, their failures, and their scores."""

import functools
import json
import threading

import polars as pl
import pytest
from conftest import SAMPLES, column, jsonl, prose

from dataledger import Execution, Ledger, LedgerError, steps

MINE = SAMPLES / "steps" / "mine.py"
THREE = [f"{MINE}:digits", f"{MINE}:few_digits(most=0.1)", f"{MINE}:no_footer"]
FOOTER = "\nShare this page"
CORPUS = [
    *(prose(n) + " 7" * n + FOOTER * (n % 3 == 0) for n in range(60)),
    "1234",
    prose(1) + " 7" + FOOTER,
    FOOTER,
]


def test_every_step_is_accounted_for(ingest, ledger, cli):
    made = ingest(CORPUS, steps=THREE, dedup="exact")
    passed = [t for t in CORPUS if sum(c.isdigit() for c in t) / len(t) <= 0.1]
    left = [text.removesuffix(FOOTER) for text in passed]
    sizes = [sum(map(len, texts)) for texts in (CORPUS, passed, left)]
    assert [list(row.values())[2:] for row in made.steps] == [
        [63, 63, sizes[0], sizes[0]],
        [63, len(passed), sizes[0], sizes[1]],
        [len(passed), len(passed), sizes[1], sizes[2]],
    ]
    assert made.stages["raw"] == {"documents": 63, "tokens": sizes[0], "bytes": sizes[0]}
    assert made.manifest["removed"] == {"step": 63 - len(passed), "empty": 1, "exact_duplicate": 1}
    assert set(column(ledger, "SELECT text FROM documents")) == set(left) - {""}
    assert column(ledger, "SELECT DISTINCT rule FROM removed WHERE reason = 'step'") == [
        "few_digits"
    ]
    scored = ledger.sql("SELECT text, value FROM documents JOIN scores USING (revision, doc_id)")
    assert len(scored) == made.documents
    assert all(
        r["value"] == pytest.approx(r["text"].count("7") / len(r["text"]), 0.05) for r in scored
    )
    assert "Share this page-]" in cli("why", "web", "d3") and "few_digits" in cli("show", "web")
    assert "def digits" in column(ledger, "SELECT source FROM steps WHERE number = 1")[0]

    ingest(CORPUS, "raw", split="50/50", dedup="exact", clean_splits=False)
    child = ledger.derive("raw", "late", steps=THREE)
    assert child.documents == made.documents and child.steps == made.steps
    splits = "SELECT count(DISTINCT split) FROM documents WHERE revision <> ? GROUP BY source_id"
    assert set(column(ledger, splits, made.revision)) == {1} and ledger.verify().ok


@pytest.mark.slow
def test_an_edit_makes_another_revision_and_stored_code_never_runs(ingest, ledger, cli, tmp_path):
    code = tmp_path / "code" / "own.py"
    code.parent.mkdir()
    (banned := code.with_name("banned.txt")).write_text("a")
    text = f"""
import functools, pathlib, re
from dataledger import steps
pathlib.Path({str(tmp_path / "ran")!r}).touch()
LEAST, UNUSED, API_KEY = 3, 1, "hunter2"
@functools.cache
def pattern():
    return re.compile("x" * LEAST) if API_KEY else None
@steps.keep(load=lambda path: open(path).read())
def own(docs, model):
    return [not (pattern().search(t) or t == model) for t in docs["text"]]
"""
    data, step = (
        jsonl(tmp_path / "data.jsonl", ["a", "b", "xx", "xxx"]),
        f"{code}:own(path='{banned}')",
    )

    def made(source):
        code.write_text(source)
        return ingest(data, steps=step)

    first = made(text)
    assert first.documents == 2 and "hunter2" not in json.dumps(first.manifest)
    assert not made(text.replace("3, 1", "3, 22")).added
    assert made(text.replace("3, 1", "2, 1")).documents == 1
    banned.write_text("b")
    assert made(text).revision != first.revision
    with pytest.raises(LedgerError, match="stored code is never run"):
        ingest(["c"], append=True)
    assert (
        "did not go through the step own"
        in ingest(["c"], append=True, steps=[]).coverage[-1].gaps[0]
    )

    banned.write_text("a")
    (tmp_path / "ran").unlink()
    (recipe := tmp_path / "web.toml").write_text(first.recipe_file)
    other = Ledger(tmp_path / "other")
    with pytest.raises(LedgerError, match="only if you name it"):
        other.replay(recipe)
    assert not (tmp_path / "ran").exists()
    assert other.replay(recipe, steps=[code]).revision == first.revision
    assert cli("ingest", "--recipe", recipe, "--json")["revision"] == first.revision


LOCK = threading.Lock()


@steps.keep
def raises(docs):
    return [1 / len(text.replace("bad", "")) > 0 for text in docs["text"]]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (
            raises,
            r"(?s)raises failed on the document 'd2'.*ZeroDivisionError.*test_own_steps.py, line.*1 / len",
        ),
        (steps.keep(name="short")(lambda docs: [True]), "short failed on .*wrong length: 1 for 4"),
        (steps.score(name="wordy")(lambda docs: docs["text"]), "returns a number"),
        (steps.score(name="words")(lambda docs: docs["text"]), "cannot be called 'words'"),
        (steps.keep(name="held")(lambda docs: LOCK), "load="),
        (functools.partial(raises, most=1), "no setting 'most'"),
        (len, "is no step"),
        ("length(min_words=fifty)", "named literals"),
        ("missing.py:x", "no file"),
        ("gohper", "They are: gopher"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(ingest, ledger, step, said):
    with pytest.raises(LedgerError, match=said):
        ingest(["one", "two", "bad", "four"], steps=[step])
    assert not list(ledger.path.glob("journal/*"))


def test_a_rewrite_is_redacted_and_may_forget(ingest, ledger):
    @steps.rewrite(forget=True)
    def hide(docs):
        return pl.col("text").str.replace("Ada", "someone").str.replace(" AT ", "@")

    made = ingest(["Ada is ada AT example.org", "Ada"], steps=["length(min_words=2)", hide])
    assert column(ledger, "SELECT text FROM documents") == ["someone is <EMAIL>"]
    assert made.stages["raw"]["tokens"] == 28 and made.unique_tokens == 18
    assert column(ledger, "SELECT before FROM rewrites UNION SELECT text FROM removed") == [None]


@pytest.mark.slow
def test_scores_are_data(ingest, ledger, cli, tmp_path):
    made = ingest(CORPUS[:60], split="80/20", collected_at="2026-01-02")
    assert ledger.score("web", THREE[0]).added and not ledger.score("web", THREE[0]).added
    attributes = [
        {"id": f"d{n}", "attributes": {"t__q": [[0, 1, 0], [1, 4, n]], "none": []}}
        for n in range(61)
    ]
    assert "1 records name no" in cli(
        "score", "web", "--from", jsonl(tmp_path / "a.jsonl", attributes)
    )
    (table := tmp_path / "t.csv").write_text(
        "Scores\n\nID;Rank;note\n" + "".join(f"d{n};{n},5;x\n" for n in range(60))
    )
    ledger.score("web", table=table)
    assert column(
        ledger, "SELECT value FROM scores WHERE source_id = 'd4' AND name <> 'digits' ORDER BY 1"
    ) == [0, 3, 4.5]
    assert ledger.show("web").manifest == made.manifest

    some = ledger.derive(
        "web",
        "some",
        where="t__q >= 3 AND digits < 0.05 AND tokens > 620 AND year(collected_at) = 2026",
    )
    wanted = [t for n, t in enumerate(CORPUS[:60]) if n >= 4 and n / len(t) < 0.05 and len(t) > 620]
    assert sorted(
        column(ledger, "SELECT text FROM documents WHERE revision = ?", some.revision)
    ) == sorted(wanted)
    best = ledger.derive("some", "best", top="Rank", tokens=3000)
    ranks = "SELECT value FROM scores JOIN documents USING (revision, doc_id) WHERE revision = ? AND name = 'Rank' AND split = 'train' ORDER BY 1 DESC"
    assert column(ledger, ranks, best.revision) == column(ledger, ranks, some.revision)[:4]
    assert best.stages["validation"] == some.stages["validation"]
    late = ledger.derive("best", "late", steps=f"{MINE}:few_digits(most=0.045)")
    assert 0 < late.documents < best.documents

    (recipe := tmp_path / "late.toml").write_text(late.recipe_file)
    assert Ledger(tmp_path / "other").replay(recipe, steps=[MINE]).revision == late.revision


@pytest.mark.slow
def test_a_preview_estimates_and_commits_nothing(ledger, cli, ingest, tmp_path):
    corpus = jsonl(tmp_path / "c.jsonl", [prose(n, 5 + n * n % 900) + FOOTER for n in range(1500)])
    flags = ["--tokenizer=bytes", "--step=length(min_words=400)", "--step", THREE[2]]
    assert "length: too_short" in cli("ingest", corpus, *flags, "--preview=50")
    guess = cli("ingest", corpus, *flags, "--preview=300", "--json")
    assert not ledger.path.exists() and guess["sampled"] == 300
    real = cli("ingest", corpus, "--name=web", *flags, "--json")["stages"]
    assert guess["filtered_tokens"] == pytest.approx(real["filtered"]["tokens"], 0.01)
    assert guess["tokens"] == pytest.approx(real["raw"]["tokens"], 0.01)
    half = ledger.preview_derive("web", 200, where="words > 600")
    assert half.unique_tokens == pytest.approx(
        ledger.derive("web", "x", where="words > 600").unique_tokens, 0.02
    )


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.slow
def test_a_preview_of_much_reads_a_part(ledger, tmp_path, small_blocks, monkeypatch, name):
    import gzip

    from dataledger.revisions.preview import units

    small_blocks()
    monkeypatch.setattr(units, "MOST_BYTES", 2_400_000)
    monkeypatch.setattr(units, "BLOCK_BYTES", 3000)
    monkeypatch.setattr("dataledger.readers.json_lines.CHUNK", 3000)
    data = jsonl(tmp_path / "plain", [prose(n) for n in range(10_000)]).read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith("gz") else data)
    found = Ledger(ledger.path, Execution(1)).preview(tmp_path / name, 50, tokenizer="bytes")
    assert found.share_read < 0.6 and found.tokens == pytest.approx(599 * 10_000, 0.05)


@pytest.mark.slow
def test_workers_give_the_same_id(tmp_path, monkeypatch, small_blocks):
    from dataledger.engine import start

    files = [jsonl(tmp_path / f"{n}.jsonl", CORPUS[n::2]) for n in range(2)]
    monkeypatch.setattr(start, "INLINE_BYTES", 0)
    ids = {
        Ledger(tmp_path / f"l{n}", Execution(n, "3GB"))
        .ingest(files, "web", tokenizer="bytes", steps=THREE)
        .revision
        for n in (1, 4)
    }
    assert len(ids) == 1
