"""Files and tokenizers from the Hugging Face hub."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import column, prose, tokenizer_file

from dataledger import LedgerError

NAMES = ["data/a.jsonl", "data/b.jsonl", "data/test/t.jsonl", "data/.cache/c.jsonl", "top.jsonl"]
FILES = {name: json.dumps({"text": prose(name)}).encode() for name in NAMES}
FILES |= {"README.md": b"# A card", "dataset_infos.json": b'{"default": {}}'}


@pytest.mark.parametrize(
    "pattern",
    [
        "",
        "data",
        "data/*.jsonl",
        "data/**/*.jsonl",
        "data/*",
        "*/?.jsonl",
        "data/[a]*",
        "top.jsonl",
    ],
)
@pytest.mark.slow
def test_a_repository_reads_as_its_folder_does(hub, ingest, tmp_path, pattern):
    hub.push("x/set", FILES)
    for name, data in FILES.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(data)
    remote = ingest(f"hf://datasets/x/set/{pattern}")
    assert remote.revision == ingest(f"{tmp_path}/set/{pattern}").revision
    assert all(each["format"] == "jsonl" for each in remote.manifest["inputs"])


def test_a_repository_is_pinned_to_a_commit(hub, ingest, ledger):
    commits = []
    for text in ("one", "two and more"):
        commits.append(hub.push("x/set", {"a.jsonl": json.dumps({"text": text}).encode()}))
        ingest("hf://datasets/x/set/a.jsonl")
    found = "SELECT (text, hub_commit) FROM documents JOIN inputs USING (revision) ORDER BY text"
    assert column(ledger, found) == [("one", commits[0]), ("two and more", commits[1])]


def parquet(seed):
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table({"text": [prose(f"{seed} {n}") for n in range(400)]}), sink, row_group_size=50
    )
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("address", "documents"),
    [
        ("x/set/en:train", {"train": 400}),
        ("x/set/en", {"train": 400, "test": 400}),
        ("x/set@refs/convert/parquet", {"train": 800, "test": 400}),
        ("x/set@refs%2Fconvert%2Fparquet/ko:train", {"train": 400}),
    ],
)
@pytest.mark.slow
def test_a_configuration_and_its_splits_are_downloaded_once(
    hub, ingest, ledger, address, documents
):
    names = ["en/train/0000.parquet", "en/test/0000.parquet", "ko/train/0000.parquet"]
    files = {name: parquet(name) for name in names}
    hub.push("x/set", files, "refs/convert/parquet" if "@" in address else "main")
    ingest(f"hf://datasets/{address}")
    assert (
        dict(column(ledger, "SELECT (split, count(*)) FROM documents GROUP BY split")) == documents
    )
    assert hub.bytes_sent and all(sent == len(files[name]) for name, sent in hub.bytes_sent.items())


def test_errors_name_their_cause(hub, ingest, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.push("x/set", {"cut.jsonl": FILES["top.jsonl"]})
    for repository, cause in (("x/gated", "is gated"), ("x/mispelt", "no such repository")):
        with pytest.raises(LedgerError, match=cause):
            ingest(f"hf://datasets/{repository}")
        with pytest.raises(LedgerError, match=cause):
            ingest(["a"], tokenizer=repository)
    with pytest.raises(
        LedgerError, match=r"tokenizer\.json of x/set: the repository has no such file"
    ):
        ingest(["a"], tokenizer="x/set")
    with pytest.raises(LedgerError, match="connection to the hub failed"):
        ingest("hf://datasets/x/set/cut.jsonl", on_error="skip")


@pytest.mark.parametrize(
    ("configuration", "end"),
    [
        ({"tokenizer_config.json": b'{"eos_token": {"content": "<eos>"}}'}, 1),
        ({"tokenizer_config.json": b"{}", "config.json": b'{"eos_token_id": 0}'}, 0),
        ({}, None),
    ],
)
@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.slow
def test_documents_end_with_the_tokenizers_own_token(
    hub, ingest, ledger, tmp_path, configuration, end, is_local
):
    files = {
        "tokenizer.json": tokenizer_file(["a", "<|endoftext|>"], ["</s>", "<eos>"]),
        **configuration,
    }
    hub.push("x/model", files)
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    ingest(["a a"], tokenizer=tmp_path / "tokenizer.json" if is_local else "x/model")
    if end is None:
        with pytest.raises(LedgerError, match="with eod"):
            ledger.export("web", tmp_path / "out", "bin")
    else:
        ledger.export("web", tmp_path / "out", "bin")
        assert np.fromfile(tmp_path / "out/train.bin", np.uint16).tolist() == [2, 2, end]


def test_a_nanogpt_export_says_what_to_change(ingest, cli, tmp_path):
    (tmp_path / "big.json").write_bytes(tokenizer_file([f"w{n}" for n in range(70_000)], ["</s>"]))
    ingest(["w1 w69999"], tokenizer=tmp_path / "big.json")
    export = ("export", "web", "--format=bin", "--out", tmp_path / "out")
    assert "--dtype uint32" in cli(*export, code=2) and not (tmp_path / "out").exists()
    said = cli(*export, "--dtype=uint32")
    assert "uint32" in said and "val.bin" in said
    assert pickle.loads((tmp_path / "out/meta.pkl").read_bytes()) == {"vocab_size": 70_001}


def test_a_download_that_breaks_off_is_tried_again(hub, ingest):
    hub.push("a/b", {"flaky.jsonl": b'{"text": "one"}\n{"text": "two"}\n'})
    assert ingest(f"{hub.endpoint}/a/b/resolve/main/flaky.jsonl").documents == 2
