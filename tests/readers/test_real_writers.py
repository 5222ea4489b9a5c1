"""Token files that their makers' own code wrote."""

import numpy as np
import pytest
from conftest import column, prose, tokenizer_file

TEXTS = [prose(n, 40 + n) for n in range(30)]
WORDS = ["?", *sorted({word for text in TEXTS for word in text.split()})]
IDS = [[WORDS.index(word) + 1 for word in text.split()] for text in [*TEXTS, TEXTS[0]]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_file(WORDS, ["<|endoftext|>"]))
    (made := tmp_path / "tokens").mkdir()
    return made


def check(ledger, folder, path=None):
    made = ledger.register(path or folder, "web", tokenizer=folder.parent / "tokenizer.json")
    assert not made.manifest["skipped_files"]
    assert (made.unique_tokens, made.in_files.duplicate_tokens) == (sum(map(len, IDS[:-1])), 40)
    assert sorted(column(ledger, "SELECT text FROM documents")) == sorted(TEXTS)


@pytest.mark.parametrize(("dtype", "ending"), [(np.uint16, [0]), (np.int32, [])])
def test_megatron(ledger, folder, dtype, ending):
    indexed = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    builder = indexed.IndexedDatasetBuilder(str(folder / "web_text_document.bin"), dtype)
    for ids in IDS:
        builder.add_document(ids + ending, [7, len(ids + ending) - 7])
    builder.finalize(str(folder / "web_text_document.idx"))
    check(ledger, folder, folder / "web_text_document")


def test_datatrove(ledger, folder):
    tokenizer = pytest.importorskip("datatrove.pipeline.tokens.tokenizer")
    from datatrove.data import Document

    step = tokenizer.DocumentTokenizer(
        str(folder),
        str(folder.parent / "tokenizer.json"),
        eos_token="<|endoftext|>",
        max_tokens_per_file=500,
    )
    step.run(Document(text, str(n)) for n, text in enumerate([*TEXTS, TEXTS[0]]))
    assert len(list(folder.glob("*.ds"))) > 2
    check(ledger, folder)


def test_a_packed_dataset_of_hugging_face(ledger, folder):
    datasets = pytest.importorskip("datasets")
    stream = [each for ids in IDS for each in [*ids, 0]]
    rows = [stream[at : at + 64] for at in range(0, len(stream), 64)]
    columns = {"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows]}
    datasets.Dataset.from_dict(columns).save_to_disk(folder, num_shards=3)
    made = ledger.register(folder, "web", tokenizer=folder.parent / "tokenizer.json")
    assert made.in_files.duplicate_tokens == 40
    assert sorted(column(ledger, "SELECT text FROM documents")) == sorted(TEXTS)
