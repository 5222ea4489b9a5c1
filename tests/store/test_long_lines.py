"""A line of many appends: each revision reads whole, and stores only what is new."""

import json
import shutil

import duckdb
import pytest
from conftest import column, jsonl, prose

import dataledger
from dataledger import Ledger
from dataledger.revisions.ingest import attempt
from dataledger.text.minhash import to_datasketch

APPENDS = 12
RELATIONS = ("datasets", "inputs", "shards", "composition", "removals", "documents", "removed")


def batch(number):
    """Three new texts, and a copy and a near copy from the first batch."""
    texts = [prose(f"{number} {n}") for n in range(3)]
    texts += [prose("0 0"), f"{prose('0 1')} {number}"] if number else []
    return [
        {"id": f"{number}-{n}", "text": t, "url": f"https://{n}.example/"}
        for n, t in enumerate(texts)
    ]


def everything(ledger):
    return {name: ledger.sql(f"FROM {name} ORDER BY ALL") for name in RELATIONS}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    ledger, made = Ledger(folder / "ledger"), []
    for number in range(APPENDS):
        settings = {"append": True} if number else {"tokenizer": "bytes", "split": "100/0/0"}
        made.append(
            ledger.ingest(jsonl(folder / f"{number}.jsonl", batch(number)), "web", **settings)
        )
    return ledger, made


@pytest.fixture
def copy(line, tmp_path):
    return Ledger(shutil.copytree(line[0].path, tmp_path / "copy", symlinks=True))


pytestmark = pytest.mark.xdist_group("line")


@pytest.mark.slow
def test_each_revision_has_its_own_rows(line):
    ledger, made = line
    with ledger.connect() as db:

        def of(query, revision):
            return db.execute(f"{query} WHERE revision = ? ORDER BY 1", [revision]).fetchall()

        for number, each in enumerate(made):
            ids = sorted((f"{n}-{k}",) for n in range(number + 1) for k in range(3))
            assert of("SELECT source_id FROM documents", each.revision) == ids
            assert of("SELECT count(*) FROM removed", each.revision) == [(2 * number,)]
            assert of("SELECT count(*) FROM inputs", each.revision) == [(number + 1,)]
            assert of("SELECT sum(rows) FROM shards", each.revision) == [(5 * number + 3,)]
            slices = [(f"{n}.example", number + 1) for n in range(3)]
            domains = "(SELECT revision, domain, sum(documents) n FROM composition GROUP BY ALL)"
            assert of(f"SELECT domain, n FROM {domains}", each.revision) == slices
            [(manifest,)] = of("SELECT manifest FROM datasets", each.revision)
            assert json.loads(manifest) == json.loads(json.dumps(each.manifest))


@pytest.mark.slow
def test_a_child_stores_only_what_is_new_and_small_shards_are_merged(line):
    ledger, made = line
    stored = [json.loads(path.read_bytes()) for path in ledger.path.glob("manifests/*")]
    assert [len(each["inputs"]) for each in stored] == [1] * APPENDS
    assert len(made[-1].manifest["shards"]) < APPENDS


@pytest.mark.slow
def test_the_catalogue_is_the_same_when_rebuilt(copy):
    before = everything(copy)
    copy.rebuild()
    assert everything(copy) == before


@pytest.mark.slow
def test_a_branch_leaves_the_line_as_it_was(line, copy, tmp_path):
    copy.derive(line[1][3], "fork", where="true")
    copy.ingest(jsonl(tmp_path / "fork.jsonl", batch(99)), "fork", append=True)
    copy.ingest(jsonl(tmp_path / "web.jsonl", batch(98)), "web", append=True)
    counts = [
        column(copy, "SELECT count(*) FROM docs(?)", ref)[0]
        for ref in ("fork", "web", line[1][4].ref)
    ]
    assert counts == [15, 3 * APPENDS + 3, 15]


@pytest.mark.slow
def test_the_latest_outlives_all_that_it_rests_on(line, copy):
    texts = column(copy, "SELECT text FROM docs('web') ORDER BY 1")
    for each in line[1][:-1]:
        copy.retire(each)
    assert copy.gc()["files"] and copy.verify().problems == []
    assert column(copy, "SELECT text FROM documents ORDER BY 1") == texts


@pytest.mark.slow
def test_it_travels_whole(line, ledger, tmp_path):
    line[0].bundle(tmp_path / "line.zip", with_data=True)
    ledger.pull(tmp_path / "line.zip", with_data=True)
    assert everything(ledger) == everything(line[0]) and ledger.verify().problems == []


@pytest.mark.slow
def test_signatures_are_made_from_the_texts(line):
    ledger = line[0]
    query = "SELECT text, minhash FROM docs('web') JOIN signatures USING (revision, doc_id)"
    with ledger.connect() as db:
        rows = db.execute(query).fetchall()
    assert len(rows) == 3 * APPENDS == len(ledger.sql(query))
    assert all(to_datasketch(minhash) == dataledger.signature(text) for text, minhash in rows)
    with duckdb.connect(ledger.path / "ledger.duckdb", read_only=True) as db:
        assert db.execute("SELECT count(doc_id) FROM signatures").fetchall() > [(0,)]
        with pytest.raises(duckdb.Error, match="plain DuckDB cannot"):
            db.execute(query).fetchall()


@pytest.mark.parametrize("store", [None, "store"])
@pytest.mark.slow
def test_an_append_finds_by_the_index_what_it_finds_by_signing_all(tmp_path, monkeypatch, store):
    texts = [prose(n, 40) for n in range(200)]
    batches = [texts, [f"{t} more" for t in texts[:9]] + [prose(-n, 40) for n in range(200, 230)]]
    batches.append([f"{t} again" for t in (*texts[5:20], *batches[1][-5:])] + [prose("last")])
    paths = [
        jsonl(tmp_path / f"{n}.jsonl", [{"text": t} for t in own]) for n, own in enumerate(batches)
    ]

    def grown(ledger):
        ledger.ingest(paths[0], "web", tokenizer="bytes", store=store and tmp_path / store)
        ledger.derive("web", "web", where=f"text <> '{texts[7]}'")
        return [ledger.ingest(path, "web", append=True) for path in paths[1:]][-1]

    signed = grown(Ledger(tmp_path / "signed"))
    monkeypatch.setattr(attempt, "_LEAST_INDEXED", 25)
    indexed = grown(ledger := Ledger(tmp_path / "indexed"))
    assert "index" not in signed.manifest and len(indexed.manifest["index"]) == 2
    assert (indexed.revision, indexed.removed) == (signed.revision, signed.removed)
    assert indexed.manifest["removed"] == {"derived": 1, "near_duplicate": 8 + 20}
    (other := Ledger(tmp_path / "other")).pull(ledger.path, with_data=True)
    ledger.gc()
    assert ledger.verify().ok and other.verify().ok and len(list(other.path.glob("index/*"))) == 2
    next(other.path.glob("index/*")).unlink()
    assert "index/" in other.verify().problems[0]
