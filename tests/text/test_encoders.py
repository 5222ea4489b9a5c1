"""Each kind of tokenizer file against its own library."""

import base64
import hashlib
import io
import random

import numpy as np
import pytest
import sentencepiece
import tiktoken
import token_files
from conftest import SAMPLES, column, prose
from hypothesis import given
from hypothesis import strategies as st

from dataledger import InputError, LedgerError
from dataledger.text.encoders.ranked_bytes import FAMILIES
from dataledger.text.spelling import Speller

TEXTS = [
    *(prose(n, 60) for n in range(20)),
    "한국어 문장입니다. 12345 </s> <|endoftext|>\n\n",
    "def f(x):\n\treturn x**2  # DON'T",
]


def model(texts, size):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=(file := io.BytesIO()), vocab_size=size,
        model_type="bpe", byte_fallback=True, minloglevel=2,
    )  # fmt: skip
    return file.getvalue()


def ranked_file(path, last=b"last"):
    letters = [bytes([a, b]) for a in b" abcdefghi123" for b in b"abcdefghi123"]
    pieces = [bytes([byte]) for byte in range(256)] + letters + [last]
    lines = (b"%s %d\n" % (base64.b64encode(piece), rank) for rank, piece in enumerate(pieces))
    path.write_bytes(b"".join(lines))
    return {piece: rank for rank, piece in enumerate(pieces)}


def test_a_sentencepiece_model(ingest, ledger, tmp_path):
    (path := tmp_path / "tokenizer.model").write_bytes(model(TEXTS, 700))
    own = sentencepiece.SentencePieceProcessor(str(path))
    made = ingest(TEXTS, tokenizer=tmp_path)
    assert made.tokenizer_revision == hashlib.sha256(path.read_bytes()).hexdigest()
    assert made.unique_tokens == sum(map(len, own.encode(TEXTS)))
    ledger.export("web", tmp_path / "out", "bin", shuffle=False)
    expected = [each for ids in own.encode(TEXTS) for each in [*ids, own.eos_id()]]
    assert np.fromfile(tmp_path / "out/train.bin", np.uint16).tolist() == expected
    assert (
        ledger.register(tmp_path / "out", "ids", tokenizer=path).unique_tokens == made.unique_tokens
    )
    assert ledger.verify().ok


@pytest.mark.parametrize("family", ["llama3", "o200k_base"])
def test_a_tiktoken_file(ingest, ledger, tmp_path, family):
    ranks = ranked_file(path := tmp_path / "own.tiktoken")
    own = tiktoken.Encoding(
        "own", pat_str=FAMILIES[family].pattern, mergeable_ranks=ranks, special_tokens={}
    )
    with pytest.raises(LedgerError, match="Name its family"):
        ingest(TEXTS, tokenizer=path)
    made = ingest(TEXTS, tokenizer=f"{path}#{family}")
    assert made.unique_tokens == sum(len(own.encode_ordinary(text)) for text in TEXTS)
    ledger.export("web", tmp_path / "out", "megatron")
    ledger.register(tmp_path / "out", "ids", tokenizer=made.tokenizer_revision)
    assert sorted(column(ledger, "SELECT text FROM docs('ids')")) == sorted(TEXTS)


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base", "cl100k_base", "o200k_base"])
def test_tiktokens_own_encodings_are_as_it_defines_them(ingest, monkeypatch, tmp_path, name):
    from tiktoken_ext import openai_public

    ranks, asked = ranked_file(tmp_path / "file", name.encode()), {}

    def load(url, expected_hash):
        asked["hash"] = expected_hash
        return ranks

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", load)
    defined, family = getattr(openai_public, name)(), FAMILIES[name]
    after = {"r50k_base": 50256, "p50k_base": 50281, "cl100k_base": 100256, "o200k_base": 199998}[
        name
    ]
    assert defined["pat_str"] == family.pattern
    assert asked["hash"].startswith(family.sha256)
    assert {key: after + place for key, place in family.specials.items()}.items() <= defined[
        "special_tokens"
    ].items()

    encoding = tiktoken.Encoding(
        name, pat_str=family.pattern, mergeable_ranks=ranks, special_tokens={}
    )
    monkeypatch.setattr(tiktoken, "get_encoding", {name: encoding}.get)
    digest = hashlib.sha256((tmp_path / "file").read_bytes()).hexdigest()
    monkeypatch.setitem(FAMILIES, name, family._replace(sha256=digest[:16], specials={}))
    made = ingest(TEXTS, tokenizer=name)
    assert (made.tokenizer, made.tokenizer_revision) == (name, digest)
    assert made.unique_tokens == sum(len(encoding.encode_ordinary(text)) for text in TEXTS)


def test_ids_under_another_tokenizer_are_refused_as_noise(ledger, tmp_path):
    lines = (SAMPLES / "corpus/english.jsonl").read_text().splitlines()
    (tmp_path / "right.model").write_bytes(model(lines, 900))
    (tmp_path / "wrong.model").write_bytes(model(TEXTS, 900))
    documents = sentencepiece.SentencePieceProcessor(str(tmp_path / "right.model")).encode(lines)
    token_files.nanogpt(tmp_path, "train", documents, 2)
    with pytest.raises(InputError, match=r"its ids are noise.*check_ids=False"):
        ledger.register(tmp_path / "train.bin", "web", tokenizer=tmp_path / "wrong.model")
    assert ledger.register(
        tmp_path / "train.bin", "web", tokenizer=tmp_path / "right.model"
    ).documents


@given(st.lists(st.binary(max_size=20), min_size=1, max_size=9), st.integers(0, 999))
def test_spelling_joins_the_pieces(pieces, seed):
    draw = random.Random(seed)
    documents = [draw.choices(range(len(pieces)), k=draw.randint(1, 9)) for _ in range(4)]
    expected = [b"".join(pieces[id] for id in ids).decode(errors="replace") for ids in documents]
    assert Speller(pieces).texts(list(map(np.array, documents))).to_pylist() == expected
