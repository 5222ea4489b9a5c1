"""Token files give the documents that were written into them, or an error that names the cause."""

import random
from contextlib import ExitStack

import numpy as np
import pytest
import token_files
from conftest import column, prose
from hypothesis import given, settings
from hypothesis import strategies as st

from dataledger import InputError
from dataledger.model.manifest import Pin
from dataledger.model.user_files import Mark
from dataledger.readers import Options, records
from dataledger.readers.discovery import WITH_TOKENS, discover
from dataledger.readers.tokens import documents, indexes
from dataledger.readers.tokens.layouts import Decoding, laid_out
from dataledger.readers.tokens.shards import linked
from dataledger.text.encoders import utf8
from dataledger.text.tokens import Tokenizer

END = 256
TEXTS = [prose(n, 30) for n in range(40)] + ["한국어 문서입니다. " * 9, "def f(x):\n    return x\n"]


def write(writer, folder, texts=TEXTS):
    folder.mkdir(exist_ok=True)
    writer(folder, "train", [list(text.encode()) for text in texts], END)
    return folder


def read(folder):
    def load():
        return Tokenizer(utf8.FILE)

    found = discover([str(folder)], ExitStack(), None, WITH_TOKENS)
    assert not found.skipped
    sources = [laid_out(s, (), Decoding(Pin("bytes", "", None), load)) for s in found.sources]
    sources = linked(sources, [Mark(each.uri, each.size, "", "") for each in sources])
    return [row["text"] for each in sources for row in records(each, Options(tokenizer=load))]


@pytest.mark.parametrize("writer", token_files.WRITERS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), block=st.sampled_from([7, 64, 1000, 10**6]))
def test_documents_come_back_wherever_blocks_shards_and_rows_end(
    tmp_path_factory, writer, seed, block
):
    draw = random.Random(seed)
    texts = [prose(draw.random(), draw.choice([1, 3, 20, 150])) + " é" for _ in range(12)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "BLOCK_TOKENS", block)
        patch.setattr(indexes, "_STEP", 4)
        assert read(write(writer, tmp_path_factory.mktemp("tokens"), texts)) == texts


def test_a_document_runs_through_a_whole_shard(tmp_path):
    texts = ["short", prose(1, 500), "last"]
    token_files.llm_c(tmp_path, "train", [list(text.encode()) for text in texts], END, shards=9)
    assert read(tmp_path) == texts


def test_ingest_reads_them_and_redacts(ledger, tmp_path):
    folder = write(token_files.nanogpt, tmp_path / "t", [*TEXTS, "Write to ann@corp.io about it."])
    (folder / "readme.md").write_text("How these were made.")
    ledger.ingest(folder, "web", tokenizer="bytes", split="100/0/0")
    assert set(column(ledger, "SELECT text FROM documents")) == {
        *TEXTS,
        "Write to <EMAIL> about it.",
    }
    assert ledger.preview(folder, tokenizer="bytes").documents


def test_stray_arrays_and_weights_in_a_folder_of_text_are_passed_over(ledger, tmp_path):
    folder = tmp_path / "repo"
    folder.mkdir()
    (folder / "guide.md").write_text(prose(1, 500))
    (folder / "pytorch_model.bin").write_bytes(b"PK" * 9000)
    np.save(folder / "table.npy", np.zeros(3))
    assert ledger.ingest(folder, "web", tokenizer="bytes").documents == 1


def _cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def _patch(path, at, data):
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + data + whole[at + len(data) :])


@pytest.mark.parametrize(
    ("writer", "harm", "settings", "message"),
    [
        (token_files.nanogpt, lambda f: _cut(f / "train.bin", 1), {}, "cut short within an id"),
        (token_files.llm_c, lambda f: _cut(f / "web_train_000002.bin", 2), {}, "02.bin: its header lists"),
        (token_files.numpy_array, lambda f: _cut(f / "train_1.npy", 8), {}, "it is cut short"),
        (token_files.megatron, lambda f: _cut(f / "train.bin", 4), {}, "its index lists"),
        (token_files.megatron, lambda f: _cut(f / "train.idx", 4), {}, ".idx is cut short"),
        (token_files.megatron, lambda f: _patch(f / "train.idx", 34, b"\1"), {}, "offsets disagree"),
        (token_files.megatron, lambda f: (f / "train.idx").unlink(), {}, "no token that ends a document"),
        (token_files.datatrove, lambda f: _cut(f / "train.ds.index", 8), {}, "not of one file"),
        (token_files.olmo, None, {"dtype": "uint16"}, "its ids are uint32"),
        (token_files.nanogpt, None, {"dtype": "uint32"}, "its ids are uint16"),
        (token_files.nanogpt, lambda f: _patch(f / "train.bin", 90, b"\0\x10"), {}, "the id 4,096, beyond"),
        (token_files.nanogpt, lambda f: np.save(f / "train.npy", np.ones(999)), {}, "array of float64"),
        (token_files.packed_parquet, lambda f: _cut(f / "train-00001-of-00002.parquet", 9), {}, "whole Parquet"),
    ],
)  # fmt: skip
def test_bad_input_is_named(ledger, tmp_path, writer, harm, settings, message):
    folder = write(writer, tmp_path / "t")
    if harm:
        harm(folder)
    with pytest.raises(InputError, match=message):
        ledger.register(folder, "web", tokenizer="bytes", **settings)
    assert not ledger.commits
