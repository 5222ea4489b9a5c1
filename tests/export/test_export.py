import json

import numpy as np
import pytest
from conftest import column
from test_tokens import word_tokenizer

from dataledger import LedgerError
from dataledger.export import splits

TEXTS = [f"w{i} w{69_990 + i % 7} w{i % 5}" for i in range(60)]


@pytest.fixture
def web(ingest, monkeypatch):
    monkeypatch.setattr(splits, "_PARTITION_BYTES", 200)
    return ingest(TEXTS, split="70/15/15")


def documents_in(path, kind, end):
    ids = np.fromfile(path, kind)
    assert ids[-1] == end
    return [piece[:-1].tolist() for piece in np.split(ids, np.flatnonzero(ids == end)[:-1] + 1)]


def test_flat_tokens_are_the_count_plus_separators(web, ledger, cli, tmp_path):
    facts = cli("export", "web", "--format=bin", "--out", tmp_path / "a", "--json")
    assert facts == json.loads((tmp_path / "a" / "dataledger.json").read_text())
    found = [
        bytes(ids).decode() for ids in documents_in(tmp_path / "a" / "train.bin", "uint16", 256)
    ]
    stored = column(ledger, "SELECT text FROM documents WHERE split = 'train'")
    assert sorted(found) == sorted(stored) and found != stored
    assert facts["splits"]["train"]["tokens"] == web.unique_tokens + len(stored)
    assert column(ledger, "SELECT eval_set FROM access_log") == ["web:test"]
    for name, settings in (
        ("same", {}),
        ("other", {"seed": 1}),
        ("plain", {"shuffle": False, "eod": "none"}),
    ):
        ledger.export("web:train", tmp_path / name, "bin", **settings)
    first, same, other = (
        (tmp_path / name / "train.bin").read_bytes() for name in ("a", "same", "other")
    )
    assert first == same != other
    assert bytes(
        np.fromfile(tmp_path / "plain" / "train.bin", "uint16").tolist()
    ).decode() == "".join(stored)
    with pytest.raises(LedgerError, match="not an empty folder"):
        ledger.export("web", tmp_path / "a", "bin")


@pytest.mark.parametrize(("format", "kind"), [("bin", "uint32"), ("megatron", "int32")])
def test_ids_above_65535(web, ledger, tmp_path, format, kind):
    tokenizer = word_tokenizer(tmp_path / "t.json", 70_000)
    wide = {"dtype": kind} if format == "bin" else {}
    assert (
        ledger.export("web", tmp_path / "out", format, tokenizer=tokenizer, **wide)["dtype"] == kind
    )
    found = [
        ids for path in (tmp_path / "out").glob("*.bin") for ids in documents_in(path, kind, 70_001)
    ]
    assert sorted(" ".join(f"w{i}" for i in ids) for ids in found) == sorted(TEXTS)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_text_exports_ingest_to_the_same_contents(web, ledger, ingest, tmp_path, format):
    ledger.export("web", tmp_path / "out", format)
    assert (
        ingest(tmp_path / "out", "back", split="70/15/15").manifest["content_digest"]
        == web.manifest["content_digest"]
    )


def test_datasets_loads_the_parquet(web, ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    ledger.export("web", tmp_path / "out", "parquet")
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")
    assert loaded.num_rows == {
        split: web.stages[split]["documents"] for split in ("train", "validation", "test")
    }


@pytest.mark.parametrize(("size", "kind"), [(100, "uint16"), (70_000, "int32")])
def test_megatron_files_equal_datatroves(web, ledger, tmp_path, size, kind):
    writer = pytest.importorskip("datatrove.pipeline.tokens.megatron_tokenizer")
    ledger.export(
        "web:train",
        tmp_path / "ours",
        "megatron",
        tokenizer=word_tokenizer(tmp_path / "t.json", size),
    )
    theirs = writer.MegatronTokenizedFile(
        str(tmp_path / "theirs"), "train", token_size=np.dtype(kind).itemsize
    )
    for ids in documents_in(tmp_path / "ours" / "train.bin", kind, size + 1):
        theirs.write([*ids, size + 1])
    theirs.close()
    for name in ("train.bin", "train.idx"):
        assert (tmp_path / "ours" / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()
