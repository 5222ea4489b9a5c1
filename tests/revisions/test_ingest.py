import gzip
import random
import shutil
import unicodedata

import pyarrow.parquet as pq
import pytest
import reference
import xxhash
from conftest import SAMPLES, SHARED, column, jsonl, needs_shared, prose

from dataledger import Execution, InputError, Ledger, Recipe, UsageError
from dataledger.engine import start

PROOFS = """
SELECT r.text, d.text AS kept, similarity, reason FROM removed r
LEFT JOIN documents d ON (d.revision, d.doc_id, d.source_id) = (r.revision, kept_doc_id, kept_source_id)
WHERE reason LIKE '%duplicate'
"""


def families(seed, count=30):
    """Texts with copies and edits of every degree."""
    draw, texts = random.Random(seed), []
    for family in range(count):
        base = prose(f"{seed}/{family}", draw.randint(3, 150)).split()
        for _ in range(draw.randint(1, 5)):
            rate = draw.choice([0, 0, 0.005, 0.02, 0.05])
            texts.append(" ".join(w for w in base if draw.random() >= rate) or "x")
    return texts


@pytest.mark.parametrize("seed", range(4))
def test_removals_equal_a_comparison_of_all_pairs(ingest, ledger, seed, small_blocks):
    small_blocks()
    texts = families(seed)
    made = ingest(texts)
    ranked = sorted(
        set(texts), key=lambda t: (-len(t.split()), xxhash.xxh3_128_hexdigest(t.encode()))
    )
    expected = reference.removals(ranked, 0.8)
    assert sorted(column(ledger, "SELECT text FROM documents")) == sorted({*texts} - {*expected})
    proofs = ledger.sql(PROOFS)
    assert made.documents + len(proofs) == len(texts) == made.stages["raw"]["documents"]
    for proof in proofs:
        assert (proof["kept"], proof["similarity"]) == expected.get(
            proof["text"], (proof["text"], 1)
        )


def test_short_and_unrelated_texts_are_all_kept(ingest):
    texts = [
        "hi",
        "bye",
        "!!!",
        "???",
        "مرحبا بالعالم الواسع",
        "今天天气很好",
        "오늘은 날씨가 좋다",
    ]
    assert ingest(texts).documents == len(texts)


def test_nfc_and_nfd_are_one_document(ingest, ledger):
    text = "같은 한국어 문장을 두 가지 방식으로 적었다"
    assert ingest([text, unicodedata.normalize("NFD", text)]).documents == 1
    assert column(ledger, "SELECT similarity FROM removed") == [1]


def test_a_chain_of_edits_is_not_collapsed(ingest, ledger):
    words = prose(0, 400).split()
    made = ingest([" ".join(words[8 * i : 8 * i + 200]) for i in range(20)])
    assert 4 <= made.documents < 20
    for proof in ledger.sql(PROOFS):
        assert reference.jaccard(proof["text"], proof["kept"]) == proof["similarity"] >= 0.8


def test_a_shared_header_fills_buckets_and_removes_only_the_copies(ingest, ledger):
    pages = [f"{prose('header', 150)} {prose(i, 40)}" for i in range(600)]
    made = ingest(pages + [page.rsplit(" ", 1)[0] for page in pages[:50]])
    assert made.documents == 600
    assert made.manifest["deduplication"]["full_buckets"] > 0


def test_the_same_text_in_two_files(ingest, ledger, tmp_path):
    jsonl(tmp_path / "in" / "a.jsonl", [{"id": "z", "text": "same"}, {"id": "y", "text": "other"}])
    jsonl(tmp_path / "in" / "b.jsonl", [{"id": "b", "text": "same"}])
    ingest(tmp_path / "in")
    assert ledger.sql("SELECT source_id, kept_source_id, reason FROM removed") == [
        {"source_id": "z", "kept_source_id": "b", "reason": "exact_duplicate"}
    ]


@pytest.mark.parametrize(("dedup", "kept"), [("near", 1), ("exact", 2), ("off", 3)])
def test_dedup_modes(ingest, dedup, kept):
    made = ingest([prose(1), prose(1), prose(1) + " more"], dedup=dedup)
    assert made.documents == kept
    assert made.unique_tokens_kind == ("not_deduplicated" if dedup == "off" else "measured")


def test_nothing_left_is_an_error(ingest, ledger):
    with pytest.raises(InputError, match=r"No document is left \(2 empty\)"):
        ingest([" \n", {"text": None}])
    with pytest.raises(InputError, match="There is no record"):
        ingest([])
    assert ledger.datasets() == []


@pytest.mark.slow
def test_the_revision_id_ignores_how_the_work_was_done(tmp_path, monkeypatch, small_blocks):
    texts = [{"text": text} for text in families(9)]
    files = [jsonl(tmp_path / "in" / f"{i}.jsonl", texts[i::3]) for i in range(3)]
    (tmp_path / "in" / "3.jsonl.gz").write_bytes(gzip.compress(files[0].read_bytes() + b"\n"))
    files.append(tmp_path / "in" / "3.jsonl.gz")
    shutil.copytree(tmp_path / "in", tmp_path / "copy")
    shutil.copy(files[0], tmp_path / "copy" / "again.jsonl")
    monkeypatch.setattr(start, "INLINE_BYTES", 0)

    def revision(paths, name, workers):
        ledger = Ledger(tmp_path / name, Execution(workers))
        return ledger.ingest(paths, name, tokenizer="bytes").revision

    first = revision(files, "one", 1)
    assert revision(files[::-1], "two", 2) == first
    small_blocks()
    monkeypatch.setattr(Execution, "task_memory", 3000)
    assert revision(tmp_path / "copy", "three", 1) == first


def test_the_revision_id_follows_the_recipe(ingest, tmp_path):
    path = jsonl(tmp_path / "a.jsonl", ["a", "b"])
    changes = [{}, {"seed": 1}, {"threshold": 0.9}, {"source": "s"}, {"split": "50/50"}]
    assert len({ingest(path, **change).revision for change in changes}) == len(changes)
    assert Recipe(split="0.98,0.01,0.01", encoding="UTF8") == Recipe()


def test_repeating_an_ingest_adds_nothing(ingest, ledger):
    first = ingest(SAMPLES / "corpus")
    before = ledger.log(), sorted((ledger.path / "shards").iterdir())
    again = ingest(SAMPLES / "corpus")
    assert (first.added, again.added, again.revision) == (True, False, first.revision)
    assert (ledger.log(), sorted((ledger.path / "shards").iterdir())) == before
    ingest(SAMPLES / "corpus", "alias")
    assert [event["kind"] for event in ledger.log()] == ["revision", "count", "name", "name"]


def test_splits_stay_put_as_a_corpus_grows(ingest, ledger):
    texts = [f"text {i}" for i in range(2000)]
    query = "SELECT (text, split) FROM documents WHERE revision = ?"
    small, large = (ingest(texts[:n], split="80/10/10") for n in (500, 2000))
    assert set(column(ledger, query, small.revision)) < set(column(ledger, query, large.revision))
    assert large.stages["test"]["documents"] == pytest.approx(200, abs=45)


def test_split_by_keeps_a_group_together(ingest, ledger):
    ingest(
        [{"text": f"t{i}", "site": i % 30} for i in range(300)], split="40/30/30", split_by="site"
    )
    query = "SELECT count(DISTINCT split) FROM documents GROUP BY meta->>'site'"
    assert column(ledger, query) == [1] * 30
    assert column(ledger, "SELECT count(DISTINCT split) FROM documents") == [3]


def test_shards_are_read_only_parquet_of_one_split(ingest, ledger):
    ingest([f"text {i}" for i in range(50)], split="50/25/25")
    for shard in ledger.sql("FROM shards"):
        path = ledger.path / "shards" / f"{shard['sha256']}.parquet"
        assert pq.read_table(path)["split"].to_pylist() == [shard["split"]] * shard["rows"]
        assert path.stat().st_mode & 0o222 == 0


@pytest.mark.parametrize(
    "settings",
    [{"split": "90/20"}, {"threshold": 80}, {"encoding": "zip"}, {"collected_at": "01/02/2024"}],
)
def test_senseless_settings_are_refused(ingest, settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        ingest(["a"], **settings)


@needs_shared
@pytest.mark.soak
def test_the_public_corpus(ledger):
    made = ledger.ingest(SHARED / "corpus", "web", pii="off")
    assert made.stages["raw"]["tokens"] == 101_959_565
    removed = {row["source_id"]: row for row in ledger.sql("FROM removed WHERE similarity NOTNULL")}
    pairs = pq.read_table(SHARED / "corpus-pairs.parquet", filters=[("jaccard", ">=", 0.8)])
    truth = {frozenset((p["a"], p["b"])): p["jaccard"] for p in pairs.to_pylist()}
    for row in removed.values():
        assert row["kept_source_id"] not in removed
        assert truth[frozenset((row["source_id"], row["kept_source_id"]))] == row["similarity"]
    missed = {max(pair) for pair in truth if not pair & removed.keys()}
    assert len(missed) < 0.01 * len(removed)
    agree = "SELECT avg((language IS NOT DISTINCT FROM (meta->>'lang'))::INT) FROM documents"
    assert column(ledger, agree)[0] >= 0.95


def test_a_crawls_many_domains_are_pooled_and_the_totals_stay(ingest, ledger):
    records = [{"text": f"page {n}", "url": f"https://host{n}.example/"} for n in range(2500)]
    large = [{"text": prose(n), "url": "https://large.example/"} for n in range(3)]
    made = ingest([*records, *large, {"text": "no address"}], dedup="exact")
    found = {row["value"]: row["documents"] for row in made.composition["domain"]}
    assert (found["large.example"], found[None], sum(found.values())) == (3, 1, 2504)
    assert len(found) <= 1002 and column(ledger, "SELECT sum(tokens) FROM composition") == [
        made.unique_tokens
    ]
