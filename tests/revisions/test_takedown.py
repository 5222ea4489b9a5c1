"""A takedown leaves the text nowhere, and keeps it out."""

import shlex
import shutil

import pytest
from conftest import column, jsonl, prose
from stored_text import stored_texts

from dataledger import Ledger, LedgerError, steps

MARKER = "zebra quartz vortex"
SECRET = f"{prose('a', 60)} {MARKER} {prose('b', 60)}"
WHERE = f"text LIKE '%{MARKER}%'"


def holders(ledger):
    return {path.parent.name for path, text in stored_texts(ledger) if MARKER in text}


@steps.rewrite
def tidy(docs):
    return docs["text"].str.replace(" FOOTER", "")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takedown")
    ledger, plain = Ledger(folder / "ledger"), {"tokenizer": "bytes", "split": "80/20"}
    copies = [f"{SECRET} FOOTER", SECRET, f"{SECRET} twin", f"{prose('c', 300)} {SECRET}"]
    web = [
        {"id": f"w{n}", "text": text, "url": f"https://site{n}.org"}
        for n, text in enumerate([*copies, *map(prose, range(30))])
    ]
    ledger.ingest(jsonl(folder / "web.jsonl", web), "web", steps=[tidy], **plain)
    ledger.ingest(jsonl(folder / "more.jsonl", [prose(50)]), "web", append=True, steps=[tidy])
    edited = SECRET.replace(MARKER, "nothing to see")
    ledger.ingest(
        jsonl(folder / "other.jsonl", [edited, *map(prose, range(25, 45))]), "other", **plain
    )
    ledger.spans("web")
    ledger.derive("web", "cut", spans=True)
    ledger.audit("web", jsonl(folder / "quiz.jsonl", [SECRET[300:480], prose(99, 30)]))
    ledger.mix(["web[words > 1]", "other"], "blend")
    ledger.export("web", folder / "out", "bin")
    ledger.add_run("r", export=folder / "out", tokens=10**6, params=10**4)
    (ledger.path / "scratch" / "dead").mkdir(parents=True)
    (ledger.path / "scratch" / "dead" / "rows").write_text(SECRET)
    return ledger


@pytest.fixture
def ledger(original, tmp_path):
    return Ledger(shutil.copytree(original.path, tmp_path / "ledger", symlinks=True))


@pytest.mark.slow
def test_it_is_complete(ledger, cli, ingest, tmp_path):
    assert holders(ledger) >= {"shards", "tables", "evalsets", "dead"}
    facts = [ledger.sql(f"FROM {name} ORDER BY ALL") for name in ("runs", "token_counts")]
    before = {name: ledger.show(name) for name in ("web", "other", "blend")}
    copies = {
        name: ledger.scan(name).collect()["text"].str.contains(prose("b", 60)).sum()
        for name in before
    }
    assert all(copies.values())
    shown = cli("takedown", "--where", WHERE, "--reason=asked", code=3)
    assert all(
        word in shown for word in ("w0", "blend", "out.", "stay: r.", "--yes")
    ) and "shards" in holders(ledger)
    assert "matches no" in cli("takedown", "--where=url = 'x'", "--reason=r", "--yes", code=1)

    assert "erased" in cli("takedown", "--where", WHERE, "--reason=asked", "--yes")
    assert not holders(ledger) and ledger.verify().ok
    assert ledger.sql("FROM runs") == facts[0] and all(
        row in ledger.sql("FROM token_counts") for row in facts[1]
    )
    assert ledger.sql("SELECT reason, runs FROM takedowns") == [{"reason": "asked", "runs": ["r"]}]
    for name, lost in copies.items():
        after = ledger.show(name)
        assert (after.parent, after.documents) == (
            before[name].revision,
            before[name].documents - lost,
        )
        assert name == "blend" or after.stages["raw"] == before[name].stages["raw"]
        assert len(ledger.scan(name).collect()) == after.documents
    assert ledger.export("blend", tmp_path / "mixed", "bin") and ledger.report(
        tmp_path / "r.html", dataset="web"
    )
    with pytest.raises(LedgerError, match="takedown"):
        ledger.retire(before["web"], undo=True)

    recrawl = [SECRET.replace(prose("a", 2), "new words"), prose(70)]
    for settings in ({"append": True}, {"name": "fresh", "dedup": "off"}):
        made = ingest(recrawl, steps=[], **settings)
        assert column(
            ledger,
            "SELECT reason FROM removed WHERE revision = ? AND source_id = 'd0'",
            made.revision,
        ) == ["takedown"]
    assert not holders(ledger) and not ledger.takedown(WHERE, "again", yes=True).documents


@pytest.mark.parametrize("moment", ["put_if_absent", "collect"])
@pytest.mark.slow
def test_an_interrupted_one_is_finished_by_running_it_again(ledger, monkeypatch, moment):
    from dataledger.revisions.takedown import takedown
    from dataledger.store import journal

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    where = "domain = 'site1.org' OR source_id = 'w3'"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            *((journal, moment) if hasattr(journal, moment) else (takedown, moment)), interrupt
        )
        ledger.takedown(where, "asked", yes=True)
    assert ledger.verify().ok and ledger.takedown(where, "asked", yes=True).done
    assert not holders(ledger) and ledger.verify().ok and len(ledger.sql("FROM takedowns")) == 1


FOOTER = " ".join(f"{prose(f'footer{n}', 8)}." for n in range(6))


def pages(footer=lambda number: FOOTER):
    return [
        {"id": f"p{n}", "url": f"https://site{n}.org/", "text": f"{MARKER * (n == 3)} {prose(n, 40)}\n{footer(n)}"}
        for n in range(20)
    ]  # fmt: skip


@steps.rewrite
def empty_but_one(docs):
    return [text if name == "p0" else "" for name, text in docs["source_id", "text"].rows()]


@steps.rewrite
def last_line(docs):
    return docs["text"].str.split("\n").list.last()


@pytest.mark.parametrize(
    ("step", "footer", "where"),
    [
        ("c4", lambda n: FOOTER, "source_id = 'p3'"),
        (last_line, lambda n: f"{FOOTER} page {n}", "url = 'https://site3.org/'"),
        (empty_but_one, str, WHERE),
    ],
    ids=["one footer", "nearly one footer", "nothing"],
)
@pytest.mark.slow
def test_it_never_passes_through_a_shared_remainder(tmp_path, step, footer, where):
    ledger, plain = Ledger(tmp_path / "own"), {"tokenizer": "bytes", "split": "100"}
    ledger.ingest(pages(footer), "raw", **plain)
    ledger.ingest([{"id": "alone", "text": FOOTER}], "footer", **plain)
    ledger.derive("raw", "cut", steps=[step])
    ledger.ingest(pages(footer), "stepped", steps=[step], **plain)
    assert ledger.takedown(where, "asked", yes=True).documents == 1
    assert (ledger.show("raw").documents, ledger.show("footer").documents) == (19, 1)
    assert not holders(ledger) and not ledger.sql("FROM documents WHERE source_id = 'p3'")
    assert ledger.ingest([{"text": FOOTER}], "later", **plain).documents == 1


@pytest.mark.slow
def test_it_follows_a_document_to_copies_of_its_own_remainder(tmp_path):
    ledger, plain = Ledger(tmp_path / "own"), {"tokenizer": "bytes", "split": "100"}
    page = {"id": "page", "url": "https://a.org/", "text": f"{prose('menu', 80)}\n{SECRET}"}
    ledger.ingest([page, {"text": prose(1)}], "raw", **plain)
    ledger.derive("raw", "cut", steps=[last_line])
    ledger.ingest([{"text": SECRET}, {"text": prose(2)}], "mirror", **plain)
    ledger.takedown("domain = 'a.org'", "asked", yes=True)
    assert not holders(ledger) and ledger.show("mirror").documents == 1


def test_it_takes_near_copies_and_not_their_near_copies(tmp_path):
    words = prose(1, 400).split()
    texts = [" ".join(words[start : start + 300]) for start in (0, 25, 50, 75, 100)]
    ledger = Ledger(tmp_path / "own")
    ledger.ingest(
        jsonl(tmp_path / "a.jsonl", texts), "all", tokenizer="bytes", dedup="off", split="100"
    )
    ledger.ingest(tmp_path / "a.jsonl", "unique", tokenizer="bytes", split="100")
    ledger.takedown("source_id = 'd0'", "asked", yes=True)
    assert {"d3", "d4"} <= set(left := column(ledger, "SELECT source_id FROM docs('all')"))
    assert "d1" not in left


@pytest.mark.slow
def test_it_frees_no_other_retired_revision(ledger, ingest):
    ingest([prose(200), prose(201)], "books")
    ledger.retire("books")
    assert "books" not in str(ledger.takedown(WHERE, "asked", yes=True).revisions)
    ledger.retire("books", undo=True)
    assert len(ledger.scan("books").collect()) == 2 and ledger.verify().ok


@pytest.mark.slow
def test_it_reaches_retired_revisions_whose_other_documents_come_back(ledger):
    before = ledger.show("web").documents
    for revision in column(ledger, "SELECT DISTINCT revision FROM datasets"):
        ledger.retire(revision, force=True)
    assert ledger.takedown("domain IN ('site0.org', 'site3.org')", "asked", yes=True).documents
    assert not holders(ledger)
    ledger.retire("web", undo=True)
    assert len(ledger.scan("web").collect()) == before - 2 and ledger.verify().ok


@pytest.mark.parametrize("where", [WHERE, "source_id IN ('w0', 'w1', 'w2', 'w3')"])
@pytest.mark.slow
def test_it_reaches_the_excerpts_of_freed_revisions(tmp_path, where):
    ledger = Ledger(tmp_path / "own")
    ledger.ingest([{"id": "w0", "text": SECRET}], "web", tokenizer="bytes", split="100")
    ledger.audit("web", jsonl(tmp_path / "quiz.jsonl", [SECRET[300:480], prose(99, 30)]))
    ledger.retire("web")
    ledger.gc()
    assert holders(ledger) and ledger.takedown(where, "asked", yes=True).tables == 2
    assert not holders(ledger) and ledger.verify().ok


def test_auditing_again_does_not_bring_the_text_back(ledger, ingest, original, tmp_path):
    ledger.takedown("domain IN ('site0.org', 'site3.org')", "asked", yes=True)
    ledger.audit("web", original.path.parent / "quiz.jsonl")
    ledger.audit("web", jsonl(tmp_path / "copy.jsonl", [prose(98, 30), SECRET[300:480], SECRET]))
    assert not holders(ledger) and ledger.verify().ok


def test_an_ingest_that_fails_has_written_none_of_it(ledger, ingest, monkeypatch):
    from dataledger.revisions.ingest import attempt

    def fail(*_):
        raise LedgerError("stopped")

    ledger.takedown(WHERE, "asked", yes=True)
    monkeypatch.setattr(attempt, "write", fail)
    with pytest.raises(LedgerError, match="stopped"):
        ingest(
            [{"text": SECRET, "title": MARKER, "url": f"https://a.org/{MARKER}"}, prose(7)], "new"
        )
    assert list((ledger.path / "scratch").rglob("*.rows")) and not holders(ledger)


@pytest.mark.slow
def test_a_pull_names_the_refused_documents_and_the_command_that_erases_them(ledger, cli, tmp_path):
    other = Ledger(tmp_path / "other")
    other.ingest(
        [{"text": SECRET}, {"text": f"{prose('c', 300)} {SECRET}"}, {"text": prose(1)}],
        "theirs",
        tokenizer="bytes",
    )
    other.takedown(WHERE, "asked", yes=True)
    said = cli("pull", other.path)
    assert "w0" in said and "w3" in said and holders(ledger)
    [command] = [line for line in said.splitlines() if line.startswith("dataledger takedown")]
    cli(*shlex.split(command)[1:])
    assert not holders(ledger) and not ledger.pull(other, with_data=True).refused
