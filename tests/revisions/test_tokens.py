import hashlib
import json

import pytest
from conftest import column, tokenizer_file

from dataledger import LedgerError
from dataledger.text.tokens import Tokenizer


def word_tokenizer(path, size=10, **more):
    """A token a word: w0 to w<size - 1>, then <unk> and the special <eos>."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocab = {f"w{i}": i for i in range(size)} | {"<unk>": size}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": size + 1, "content": "<eos>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "<unk>"},
    }
    path.write_text(json.dumps(settings | more))
    return path


def test_truncation_padding_and_special_strings_do_not_count(ingest, tmp_path):
    path = word_tokenizer(
        tmp_path / "t.json",
        truncation={"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        padding={
            "strategy": {"Fixed": 4},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "w0",
        },
    )
    made = ingest(["w1 " * 20, "w2", "<eos>"], tokenizer=path)
    assert made.unique_tokens == 20 + 1 + 3  # "<", "eos" and ">"
    assert made.tokenizer_revision == hashlib.sha256(path.read_bytes()).hexdigest()


def test_count_adds_every_stage_and_leaves_the_revision(ingest, ledger, tmp_path):
    first = ingest(["w1 w2 w3", "w1 w2 w3", "w4 é", " "])
    assert [stage["tokens"] for stage in first.stages.values()] == [22, 21, 13, 13, 0, 0]
    second = ledger.count("web", word_tokenizer(tmp_path / "t.json"))
    assert [stage["tokens"] for stage in second.stages.values()] == [8, 8, 5, 5, 0, 0]
    assert (second.revision, second.manifest) == (first.revision, first.manifest)
    (tmp_path / "t.json").unlink()
    assert ledger.count("web", second.tokenizer_revision[:12]).unique_tokens == 5
    assert column(ledger, "SELECT count(*) FROM token_counts") == [12]


@pytest.mark.parametrize("spec", ["missing.json", "not a/repo/name", "bad.json"])
def test_a_tokenizer_that_cannot_be_had_names_the_offline_choices(
    ingest, ledger, tmp_path, monkeypatch, spec
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.json").write_text("{}")
    with pytest.raises(LedgerError, match=r'tokenizer=FILE.*tokenizer="bytes"'):
        ingest(["a"], tokenizer=spec)
    assert not ledger.path.exists()


def test_the_default_is_gpt2_at_a_pinned_commit(ingest, ledger):
    try:
        made = ingest(["Hello world<|endoftext|>"], tokenizer="gpt2")
    except LedgerError:
        pytest.skip("the hub is out of reach")
    assert made.unique_tokens == 2 + 7
    assert column(ledger, "SELECT DISTINCT hub_commit[:7] FROM token_counts") == ["607a30d"]


@pytest.mark.parametrize("kind", ["Unigram", "WordLevel"])
def test_a_special_token_in_a_text_is_text_though_the_model_lists_it(kind):
    pieces = ["<unk>", "</s>", "<", "/", "s", ">", "a"]
    model = {"type": kind, "unk_id": 0, "vocab": [[piece, -1.0] for piece in pieces]}
    if kind == "WordLevel":
        model = {"type": kind, "unk_token": "<unk>", "vocab": {p: n for n, p in enumerate(pieces)}}
    file = json.loads(tokenizer_file(pieces[:1], ["</s>"]))
    file["added_tokens"][0]["id"] = 1
    file |= {"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    tokenizer = Tokenizer(json.dumps(file).encode())
    [ids] = tokenizer.ids(["a </s>"])
    assert ids.tolist() == ([6, 2, 3, 4, 5] if kind == "Unigram" else [6, 0])
    assert tokenizer.end_of_document(None) == 1
