"""A takedown leaves the text nowhere, and keeps it out."""

import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from conftest import column, jsonl, prose

from dataledger import Ledger, LedgerError, steps

MARKER = "zebra quartz vortex"
SECRET = f"{prose('a', 60)} {MARKER} {prose('b', 60)}"
WHERE = f"text LIKE '%{MARKER}%'"


def holders(ledger):
    found = []
    for path in (path for path in ledger.path.rglob("*") if path.is_file()):
        text = path.read_bytes().decode("latin-1")
        if path.suffix == ".parquet":
            text += str(pq.read_table(path).to_pylist())
        elif path.suffix == ".duckdb":
            with duckdb.connect(shutil.copy(path, ledger.path.parent / "copy.duckdb")) as db:
                names = db.execute(
                    "SELECT schema_name || '.' || table_name FROM duckdb_tables()"
                ).fetchall()
                text += str(
                    [db.execute(f"SELECT t::TEXT FROM {name} t").fetchall() for (name,) in names]
                )
        found += [path.parent.name] * (MARKER in text)
    return set(found)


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
    from dataledger.datasets.takedown import takedown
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
