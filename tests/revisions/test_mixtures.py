"""Mixtures, from their plan to a trainer's files and back to a step's documents."""

import json
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from conftest import column, jsonl, prose
from hypothesis import given
from hypothesis import strategies as st

from dataledger import Ledger, LedgerError
from dataledger.export import splits
from dataledger.model.manifest import MixturePart, MixturePlan
from dataledger.revisions.mixtures.weights import planned

WEIGHTS = {"web": 0.7, "code": 0.2, "tiny": 0.1}


def plan_of(sizes, weights=None, tokens=None, cap=None, temperature=None):
    parts = [
        MixturePart(
            name=f"p{n}", dataset="", revision="", where=None, given_weight=w, unique_tokens=size
        )
        for n, (size, w) in enumerate(zip(sizes, weights or [None] * len(sizes), strict=True))
    ]
    plan = MixturePlan(parts=parts, asked_tokens=tokens, max_epochs=cap, temperature=temperature)
    return [part.tokens for part in planned(plan).parts]


def test_weights():
    assert plan_of([900, 100]) == [900, 100] and plan_of([900, 100], [1, 1]) == [100, 100]
    assert plan_of([900, 100], tokens=400, temperature=2) == [300, 100]
    assert plan_of([1000, 100, 10], [7, 2, 1], 1000, 3) == [754, 216, 30]
    with pytest.raises(LedgerError, match=r"run out: p1 at 200, then p0"):
        plan_of([900, 100], [1, 1], 2001, 2)


@given(
    st.lists(st.integers(100, 10**9), min_size=1, max_size=6), st.integers(1, 4), st.floats(0.2, 1)
)
def test_a_cap_with_no_weights_is_unimax(sizes, cap, share):
    total, wanted = int(sum(sizes) * cap * share), {}
    left = total
    for done, place in enumerate(np.argsort(sizes)):
        wanted[place] = min(left / (len(sizes) - done), sizes[place] * cap)
        left -= wanted[place]
    found = plan_of(sizes, None, total, cap)
    assert sum(found) == total and found == pytest.approx(
        [wanted[n] for n in range(len(sizes))], abs=1
    )


@pytest.fixture(scope="module")
def blend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    ledger = Ledger(folder / "ledger")
    for name, count in (("web", 700), ("code", 200), ("tiny", 25)):
        texts = [f"{name} {prose(f'{name}{n}', 10 + n % 50)}" for n in range(count)]
        ledger.ingest(
            jsonl(folder / f"{name}.jsonl", texts), name, tokenizer="bytes", split="90/10"
        )
    return ledger, ledger.mix(WEIGHTS, "blend", tokens=130_000)


def check(texts, made):
    parts = {part.name: part for part in made.mixture.parts}
    assert 0 <= made.mixture.tokens - sum(map(len, texts)) < 360
    for text, count in Counter(texts).items():
        assert count <= math.ceil(parts[text.split()[0]].epochs)
    for pieces, margin in ((1, 0.005), (10, 0.03)):
        for piece in np.array_split(np.array(texts, object), pieces):
            for name, weight in WEIGHTS.items():
                own = sum(len(text) for text in piece if text.startswith(name))
                assert own / sum(map(len, piece)) == pytest.approx(weight, abs=margin)
    small = [text for text in texts if text.startswith("tiny")]
    size = len(set(small))
    assert (
        set(small[:size]) == set(small[size : 2 * size]) and small[:size] != small[size : 2 * size]
    )


def test_an_export_is_the_plan(blend, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "_PARTITION_BYTES", 20_000)
    ledger, made = blend
    assert made.mixture.parts[2].epochs > 2
    ledger.export("blend", tmp_path / "p", "parquet")
    texts = pl.read_parquet(tmp_path / "p" / "train-*.parquet")["text"].to_list()
    check(texts, made)
    ledger.export("blend", tmp_path / "m", "megatron", eod="none")
    assert bytes(np.fromfile(tmp_path / "m" / "train.bin", "uint16").tolist()).decode() == "".join(
        texts
    )

    facts = ledger.export("blend", tmp_path / "parts", "megatron", by_part=True)
    words = facts["blend"]["megatron_data_path"]
    assert list(map(float, words[::2])) == list(WEIGHTS.values())
    assert all((tmp_path / "parts" / f"{path}.idx").exists() for path in words[1::2])
    sizes = [p["tokens"] / p["documents"] for p in facts["parts"].values()] * np.array(
        facts["blend"]["probabilities"]
    )
    assert sizes / sizes.sum() == pytest.approx(list(WEIGHTS.values()))


def test_the_trainers_own_readers(blend, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    datasets, (ledger, made) = pytest.importorskip("datasets"), blend
    ledger.export("blend", tmp_path / "p", "parquet")
    check(
        list(datasets.load_dataset(str(tmp_path / "p"), cache_dir=tmp_path)["train"]["text"]), made
    )
    found = ledger.export("blend", tmp_path / "each", "parquet", by_part=True)["blend"]
    parts = [
        datasets.Dataset.from_parquet(str(tmp_path / "each" / d / "train-*"), cache_dir=tmp_path)
        for d in found["data_dirs"]
    ]
    mixed = datasets.interleave_datasets(
        parts, found["probabilities"], 0, stopping_strategy="all_exhausted"
    )["text"]
    assert sum(len(t) for t in mixed if t.startswith("web")) / sum(
        map(len, mixed)
    ) == pytest.approx(0.7, abs=0.05)


def test_a_step_is_traced_to_its_documents(blend, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "_PARTITION_BYTES", 20_000)
    ledger, made = blend
    ledger.export("blend", tmp_path / "packed", "parquet", context_length=64)
    rows = pl.read_parquet(tmp_path / "packed" / "train-*.parquet")["input_ids"].to_list()
    assert {len(row) for row in rows} == {64}
    stream = [token for row in rows for token in row]
    with ledger.start_run("r", export=tmp_path / "packed", batch_sequences=16, params=1e4) as run:
        run.log(200, val_loss=3)
    found = ledger.show_run("r")
    assert (found.run["revision"], found.run["dataset"], found.run["batch_tokens"]) == (
        made.revision,
        "blend",
        1024,
    )
    exported = set(bytes(token % 256 for token in stream).split(b"\0")[:-1])
    assert found.run["unique_tokens"] == pytest.approx(
        sum(len(text) + 1 for text in exported), abs=400
    )
    assert [each["weight"] for each in found.datasets] == pytest.approx(
        list(WEIGHTS.values()), abs=0.002
    )
    assert not [f for f in ledger.check_run("r").findings if "audit" in f.check]
    texts = dict(ledger.scan("blend").select("doc_id", "text").collect().rows())
    for step in (1, 77, len(stream) // 1024 + 1):
        pieces = [
            [*texts[r["doc_id"]].encode(), 256][r["from_token"] :][: r["tokens"]]
            for r in ledger.batch("r", step)
        ]
        assert [t for piece in pieces for t in piece] == (stream * 2)[
            (step - 1) * 1024 : step * 1024
        ]


def test_a_mixture_serves_as_a_dataset(blend, tmp_path):
    ledger, made = blend
    assert column(ledger, "SELECT tokens FROM mixture_parts WHERE mixture = 'blend'") == [
        91_000,
        26_000,
        13_000,
    ]
    assert "blend:validation" in column(ledger, "SELECT eval_set FROM audits")
    plan = ledger.plan(1e10, dataset="blend", context_length=16)
    assert plan.parts[2].epochs > 2 * plan.parts[0].epochs and "unevenly" in " ".join(plan.notes)
    row = max(
        ledger.study("blend", context_length=4).runs,
        key=lambda row: row["steps"] * row["batch_tokens"],
    )
    assert row["steps"] * row["batch_tokens"] * 0.1 <= 1.02 * made.mixture.parts[2].unique_tokens
    assert ledger.report(tmp_path / "r.html", dataset="blend").dataset == "blend"
    assert not ledger.mix(dict(reversed(WEIGHTS.items())), "blend", tokens=130_000).added
    with pytest.raises(LedgerError, match="is a mixture"):
        ledger.derive("blend", "x", where="true")


@pytest.mark.slow
def test_overlap_counts_once_and_no_text_is_copied(ingest, ledger, cli, tmp_path):
    first = [prose(n, 80 + n) for n in range(100)]
    second = [
        *first[:15],
        *(f"{t} and more" for t in first[15:30]),
        *(prose(n) for n in range(200, 270)),
    ]
    a, b = ingest(first, "a"), ingest(second, "b", dedup="exact")
    both, before = ingest(first + second, "both"), set(ledger.path.glob("shards/*"))
    made = cli("mix", "a=50%", "b[words = 100]=0.25", "b[words <> 100]=0.25", "--name=m", "--json")
    assert made["unique_tokens"] == both.unique_tokens
    assert all(
        pl.read_parquet(new).columns == ["row"]
        for new in set(ledger.path.glob("shards/*")) - before
    )
    kept = "SELECT doc_id FROM documents WHERE revision = ? ORDER BY 1"
    assert (
        column(ledger, kept, made["revision"])
        == column(ledger, kept, both.revision)
        == sorted(ledger.scan("m").collect()["doc_id"])
    )
    assert ledger.overlap("a", "b").tokens == [
        [a.unique_tokens, sum(map(len, first[:30]))],
        [sum(map(len, second[:30])), b.unique_tokens],
    ]
    less = ledger.derive("b", "less", minus="a")
    proofs = ledger.sql("FROM removed WHERE revision = ?", [less.revision])
    assert less.documents == 70 and all(
        r["kept_source_id"] == r["source_id"] and r["similarity"] > 0.9 for r in proofs
    )
    assert "Kept instead" in cli("why", "less", "d20") and "also in 2" in cli("overlap", "a", "b")

    (recipe := tmp_path / "m.toml").write_text(made["recipe_file"])
    assert Ledger(tmp_path / "replayed").replay(recipe).revision == made["revision"]
    other = Ledger(tmp_path / "pulled")
    other.pull(ledger, with_data=True)
    for name in ("a", "b"):
        other.retire(name)
    other.gc()
    assert other.verify().ok and other.export("m", tmp_path / "out", "jsonl")["tokens"] > 0
    assert json.loads(next((tmp_path / "out").glob("train*")).read_text().splitlines()[0])["part"]
