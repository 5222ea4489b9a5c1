import pytest
import reference
from conftest import column, jsonl, prose
from test_tokens import word_tokenizer

from dataledger import InputError, Ledger, LedgerError

IDS = "SELECT doc_id FROM documents WHERE revision = ? AND split = ?"


def test_append(ingest, ledger, cli, tmp_path):
    old = ingest([prose(i) for i in range(30)], split="60/20/20")
    records = [
        {"id": "longer", "text": prose(3) + " more"},
        {"id": "copy", "text": prose(4)},
        {"text": prose(99)},
    ]
    new = ledger.ingest(jsonl(tmp_path / "new.jsonl", records), "web", append=True)
    assert (new.parent, new.documents, new.stages["raw"]["documents"]) == (old.revision, 31, 33)
    assert column(ledger, "SELECT (source_id, kept_source_id) FROM removed ORDER BY 1") == [
        ("copy", "d4"),
        ("longer", "d3"),
    ]
    changes = ledger.diff(old.revision, "web")
    assert changes["documents"] == {"added": 1, "removed": 0, "moved": 0, "same": 30}
    assert (changes["shared_shards"], changes["recipe"]) == (3, {})
    assert "+599" in cli("diff", old.revision, "web")
    assert not ledger.ingest(tmp_path / "new.jsonl", "web", append=True).added
    with pytest.raises(LedgerError, match="must keep its parent's dedup"):
        ingest(["x"], append=True, dedup="off")
    (tmp_path / "r.toml").write_text(new.recipe_file)
    assert ledger.ingest(recipe=tmp_path / "r.toml", name="again").revision == new.revision


def test_a_recipe_file_and_the_one_that_repeats_it(ledger, cli, tmp_path):
    jsonl(tmp_path / "a" / "1.jsonl", [{"body2": "first", "date": "2020-05-06"}])
    jsonl(tmp_path / "b.jsonl", [{"text": "second", "license": "MIT"}])
    (tmp_path / "r.toml").write_text("""
name = "mix"
tokenizer = "bytes"
seed = 3
[[inputs]]
paths = "a"
text-field = "body2"
source = 'it\\"s'
permission = "by letter"
[[inputs]]
paths = ["*.jsonl"]
license = "CC0-1.0"
collected_at = 2024-01-31
""")
    made = cli("ingest", "--recipe", tmp_path / "r.toml", "--json")
    query = (
        "SELECT (source, license, permission, year(collected_at)) FROM provenance ORDER BY source"
    )
    assert column(ledger, query) == [('it\\"s', None, "by letter", 2020), (None, "MIT", None, 2024)]
    (tmp_path / "again.toml").write_text(cli("show", "mix", "--recipe"))
    assert (
        Ledger(tmp_path / "other").ingest(recipe=tmp_path / "again.toml").revision
        == made["revision"]
    )
    (tmp_path / "r.toml").write_text("treshold = 1")
    with pytest.raises(InputError, match="'treshold' is no setting"):
        ledger.ingest(recipe=tmp_path / "r.toml")


def test_paragraphs(ingest, ledger, tmp_path, small_blocks):
    small_blocks()
    footer, note = prose("footer", 40), prose("note", 60)
    texts = [f"Title\n\n{prose(i, 50)}\n\n{footer}" for i in range(10)]
    texts += [
        f"{prose(20)}\n{note} x\n{prose(21)}",
        f"{prose(22)}\n{note}\n{prose(23)}",
        f"Hi\n\n{footer}",
        texts[5] + " y",
    ]
    made = ingest(texts, paragraphs=True)
    kept = column(ledger, "SELECT text FROM documents")
    assert [sum(piece in text for text in kept) for piece in (footer, note, "Title")] == [1, 1, 10]
    assert f"{prose(22)}\n{prose(23)}" in kept and f"Title\n\n{prose(0, 50)}" in kept
    assert made.manifest["removed"] == {"empty": 1, "near_duplicate": 1}
    assert (
        made.documents + len(ledger.sql("FROM removed"))
        == made.stages["raw"]["documents"]
        == len(texts)
    )
    assert (made.stages["raw"]["tokens"], made.unique_tokens) == (
        sum(map(len, texts)),
        sum(map(len, kept)),
    )
    assert sorted(set(column(ledger, "SELECT text FROM removed_paragraphs"))) == sorted(
        [footer, note]
    )
    [proof] = ledger.why("web", "d5")
    assert reference.jaccard(proof["text"], proof["kept_text"]) == proof["similarity"]
    again = ledger.count("web", word_tokenizer(tmp_path / "t.json"))
    assert again.stages["raw"]["tokens"] == sum(len(text.split()) for text in texts)
    grown = ledger.ingest(
        jsonl(tmp_path / "new.jsonl", [f"{prose(30)}\n\n{prose(20)}"]), "web", append=True
    )
    assert grown.unique_tokens == made.unique_tokens + len(prose(30))


def test_token_subsets_nest(ingest, ledger):
    web = ingest([prose(i, 10) for i in range(200)], split="80/10/10")
    small, large = (ledger.derive("web", f"n{n}", tokens=n) for n in (1000, 3000))
    assert (small.unique_tokens, large.unique_tokens) == (1000 // 59 * 59, 3000 // 59 * 59)
    assert set(column(ledger, IDS, small.revision, "train")) < set(
        column(ledger, IDS, large.revision, "train")
    )
    assert column(ledger, IDS, small.revision, "test") == column(ledger, IDS, web.revision, "test")
    with pytest.raises(LedgerError, match="only"):
        ledger.derive("web", "more", tokens="1B")


def test_a_takedown(ingest, ledger, cli, tmp_path):
    path = jsonl(
        tmp_path / "a.jsonl",
        [{"text": f"text {i}", "owner": "them" if i == 7 else "us"} for i in range(30)],
    )
    old = ingest(path, split="60/20/20")
    ledger.add_run("r", dataset="web")
    new = ledger.derive("web", "web", where="(meta->>'owner') <> 'them' -- by request")
    assert (new.documents, new.manifest["removed"]) == (29, {"derived": 1})
    assert "--force" in cli("retire", old.revision, code=1)
    cli("retire", old.revision, "--force")
    assert ledger.gc(dry_run=True)["files"] == cli("gc", "--json")["files"] == 1
    assert column(
        ledger,
        "SELECT count(*) FROM read_parquet(?, union_by_name = true) WHERE text = 'text 7'",
        str(ledger.path / "shards/*"),
    ) == [0]
    assert ledger.verify().ok and ledger.show(old.revision).documents == 30
    assert "retired" in cli(
        "export", old.revision, "--format=jsonl", "--out", tmp_path / "out", code=1
    )
    assert ingest(path, "back", split="60/20/20").revision == old.revision
    assert ledger.verify().ok and column(ledger, "SELECT count(*) FROM documents") == [59]
