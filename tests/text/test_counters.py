"""Each counter agrees with its tokenizer's own library."""

import base64
import io
import json
import random
import unicodedata
from functools import cache

import pyarrow as pa
import pytest
import sentencepiece
from conftest import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st

from dataledger import hub
from dataledger.model.constants import DEFAULT_TOKENIZER
from dataledger.text.batch import Texts
from dataledger.text.counters import UNSURE, patterns
from dataledger.text.counters.byte_pairs import BytePairCounter, byte_symbols
from dataledger.text.counters.word_cache import WordCache
from dataledger.text.tokens import Tokenizer

ALPHABET = "'s'r'elvt   aSL11٣\n\r\t\u00a0\u3000ée\u0301ǅſ한./\0\x1c😀，▁"
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
SQUEEZE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"}
MARK_SPACES = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]


def random_texts(count, seed=0):
    draw = random.Random(seed)
    some = [draw.sample(ALPHABET, draw.randint(2, 12)) for _ in range(count)]
    return ["".join(draw.choices(own, k=draw.randint(0, 40))) for own in some]


def random_merges(made):
    """Merges of any symbols, across classes too, so that a wrong cut changes the count."""
    draw = random.Random(0)
    merges = [(a, b) for a in made for b in made if draw.random() < 0.6]
    draw.shuffle(merges)
    pairs = [a + b for a, b in merges]
    return merges + sorted({(draw.choice(pairs), draw.choice(made + pairs)) for _ in range(3000)})


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps), "normalizers": list(steps)}


def added(model, contents, **flags):
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "special"), False)
    return [
        {"id": model["vocab"].get(content, len(model["vocab"]) + n), "content": content}
        | off | {"normalized": True} | flags
        for n, content in enumerate(contents)
    ]  # fmt: skip


def byte_pairs(pattern=None, before=(), lacking=(), tokens=(), flags=(), whole=False, **changes):
    symbols = byte_symbols()
    merges = random_merges([symbols[b] for b in sorted(set(ALPHABET.encode()) - set(lacking))])
    singles = [symbol for byte, symbol in enumerate(symbols) if byte not in lacking]
    vocab = dict.fromkeys([*singles, *(a + b for a, b in merges), "sssss", "Ġtea"])
    model = {"type": "BPE", "vocab": {token: i for i, token in enumerate(vocab)}, "merges": merges}
    if pattern:
        before = [
            {
                "type": "Split",
                "pattern": {"Regex": pattern},
                "behavior": "Isolated",
                "invert": False,
            }
        ]
    cutter = sequence(*before, BYTE_LEVEL | {"use_regex": not pattern})
    settings = {
        "version": "1.0",
        "pre_tokenizer": cutter,
        "model": model | {"ignore_merges": whole},
    }
    return json.dumps(
        settings | {"added_tokens": added(model, tokens, **dict(flags))} | changes
    ).encode()


def ranks(family):
    merges = random_merges([bytes([byte]) for byte in sorted(set(ALPHABET.encode()))])
    tokens = dict.fromkeys(
        [*(bytes([b]) for b in range(256)), *(a + b for a, b in merges), b" tea"]
    )
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    return f"# {family}\n".encode() + b"".join(lines)


def unigram(cutter, normalizer):
    """Its scores are whole numbers, so that many cuts tie."""
    draw, known = random.Random(0), sorted(set(ALPHABET) - set("v😀 "))
    pieces = {
        "".join(draw.choices(ALPHABET.replace(" ", "▁"), k=draw.randint(2, 4))) for _ in range(3000)
    }
    vocab = [["<unk>", 0.0], *([p, -float(draw.randint(1, 5))] for p in known + sorted(pieces))]
    model = {"type": "Unigram", "unk_id": 0, "vocab": vocab}
    settings = {"version": "1.0", "normalizer": normalizer, "pre_tokenizer": cutter, "model": model}
    return json.dumps(settings).encode()


def llama2(joins_words=False):
    made = sorted(set(ALPHABET) - set(" v"))
    merges = [
        (a, b) for a, b in random_merges(made) if joins_words or "▁" not in (a + b).lstrip("▁")
    ]
    vocab = dict.fromkeys(["<unk>", *made, *(token for a, b in merges for token in (a, b, a + b))])
    model = {"type": "BPE", "vocab": {token: i for i, token in enumerate(vocab)}, "merges": merges}
    model |= {"unk_token": "<unk>", "fuse_unk": True}
    return json.dumps(
        {"version": "1.0", "normalizer": sequence(*MARK_SPACES), "model": model}
    ).encode()


def sentence_piece(kind="bpe", **settings):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(random_texts(2000, seed=9)), model_writer=(file := io.BytesIO()),
        vocab_size=400, model_type=kind, minloglevel=2, **settings,
    )  # fmt: skip
    return file.getvalue()


FILES = {
    "gpt2": byte_pairs,
    "neox": lambda: byte_pairs(tokens=["  ", "   ", "\t\t", "ts"], normalizer={"type": "NFC"}),
    "smollm2": lambda: byte_pairs(before=[{"type": "Digits", "individual_digits": True}], lacking=[0x1C, 0xC0]),
    "llama3": lambda: byte_pairs(patterns.LLAMA3, whole=True),
    "qwen": lambda: byte_pairs(patterns.QWEN, tokens=["./", "11"], normalizer={"type": "NFC"}),
    "o200k": lambda: byte_pairs(patterns.O200K, whole=True),
    "r50k_base": lambda: ranks("r50k_base"),
    "cl100k_base": lambda: ranks("cl100k_base"),
    "o200k_base": lambda: ranks("o200k_base"),
    "t5": lambda: unigram(sequence({"type": "WhitespaceSplit"}, METASPACE), {"type": "NFKC"}),
    "newer t5": lambda: unigram(METASPACE, sequence({"type": "NFKC"}, {"type": "Strip", "strip_left": False, "strip_right": True}, SQUEEZE)),
    "llama2": llama2,
    "sentencepiece": sentence_piece,
    "sentencepiece, as it stands": lambda: sentence_piece(normalization_rule_name="identity", remove_extra_whitespaces=False, add_dummy_prefix=False, byte_fallback=True),
}  # fmt: skip


@cache
def tokenizer(family):
    return Tokenizer(FILES[family]())


def assert_agrees(own, texts):
    counts = zip(texts, own.count(texts).tolist(), map(len, own.ids(texts)), strict=True)
    assert [each for each in counts if each[1] != each[2]][:5] == []


@pytest.mark.parametrize("family", FILES)
def test_counts_equal_the_librarys(family):
    own, texts = tokenizer(family), [*random_texts(4000), "sssss tea", "asssss teas", "<unk>v"]
    assert isinstance(own._encoder.counter, BytePairCounter | WordCache)
    assert (own._encoder.counter.count(Texts.of(texts)) != UNSURE).mean() > 0.6
    assert_agrees(own, texts)


@pytest.mark.parametrize("family", list(FILES)[:9])
def test_long_texts_and_long_pieces_are_counted_alike_twice(family):
    """They cross the blocks that are read at once, and the second time their pieces are known."""
    draw = random.Random(1)
    units = [*random_texts(300, seed=2), *(char * draw.randint(12, 150) for char in ALPHABET)]
    units += ["".join(draw.choices("selvta", k=size)) for size in range(12, 80)]
    texts = ["".join(draw.choices(units, k=draw.randint(1, 25))) for _ in range(200)]
    assert_agrees(tokenizer(family), texts * 2)


@given(st.sampled_from(list(FILES)), st.lists(st.text() | st.text(ALPHABET), max_size=20))
def test_any_characters(family, texts):
    assert_agrees(tokenizer(family), texts)


def test_a_cache_that_is_full_of_other_pieces_changes_no_count():
    own = Tokenizer(byte_pairs())
    own._encoder.counter._known[1::2] = 9 << 56 | 2 << 48  # Two NULs, as nine tokens.
    assert_agrees(own, [text.replace("\0", "") for text in random_texts(500)] * 2)


@pytest.mark.parametrize("normalized", [True, False])
def test_an_added_token_that_nfc_would_break(normalized):
    flags, nfc = {"normalized": normalized}, {"type": "NFC"}
    own = Tokenizer(byte_pairs(tokens=["te", "se"], flags=flags, normalizer=nfc))
    texts = ["ste\u0301l", "a\u1b05\u1b35 se\u0301", *random_texts(1000)]
    unsure = own._encoder.counter.count(Texts.of(texts[:2])) == UNSURE
    assert unsure.tolist() == [not normalized, True]
    assert_agrees(own, texts)


def test_every_character_that_nfc_changes():
    every = (chr(point) for point in range(0x30000) if not 0xD800 <= point < 0xE000)
    apart = {char: unicodedata.normalize("NFD", char) for char in every}
    texts = [f"{char} a{parts}s" for char, parts in apart.items() if parts != char]
    assert_agrees(tokenizer("neox"), texts[::3])


def test_what_it_is_unsure_of_goes_to_the_library():
    texts = ["a\U000e0100", "\u0378 a", "s" * 5000 + " " * 5000, "a"]
    assert tokenizer("llama3")._encoder.counter.count(Texts.of(texts))[:2].tolist() == [UNSURE] * 2
    assert_agrees(tokenizer("llama3"), texts)


@pytest.mark.parametrize(
    "make",
    [
        lambda: byte_pairs(normalizer={"type": "NFKC"}),
        lambda: byte_pairs(pre_tokenizer=BYTE_LEVEL | {"add_prefix_space": True}),
        lambda: byte_pairs(tokens=["ts"], flags={"lstrip": True}),
        lambda: byte_pairs(r"\w+"),
        lambda: llama2(joins_words=True),
        lambda: sentence_piece("unigram"),
    ],
)
def test_other_kinds_are_left_to_the_library(make):
    own = Tokenizer(make())
    assert own._encoder.counter is None
    assert_agrees(own, random_texts(20))


def test_damaged_tables_are_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Tokenizer(file := byte_pairs()).count(["a"])
    for path in tmp_path.glob("*/*/merges.npy"):
        path.write_bytes(path.read_bytes()[:200].ljust(path.stat().st_size, b"\xff"))
    assert_agrees(Tokenizer(file), random_texts(200))


@needs_shared
@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(DEFAULT_TOKENIZER, marks=pytest.mark.slow),
        *(
            pytest.param(spec, marks=pytest.mark.soak)
            for spec in (
                "EleutherAI/pythia-70m@a39f36b100fe8a5377810d56c3f4789b9c53ac42",
                "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac",
                "google-t5/t5-small@df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
                "google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594",
            )
        ),
    ],
)
def test_published_tokenizers_on_every_character_and_on_real_text(spec):
    name, commit = spec.split("@")
    own = Tokenizer(hub.download(name, "tokenizer.json", commit).read_bytes())
    lines = pa.input_stream(min((SHARED / "corpus").iterdir())).read().rstrip().split(b"\n")
    assert_agrees(own, [*with_every_character(), *(json.loads(line)["text"] for line in lines)])


def with_every_character():
    points = [chr(point) for point in range(0x32400) if not 0xD800 <= point < 0xE000]
    return [f"{c}'s {c}{c} {c}Sa{c}S'{c}1{c}e{c}" for c in points]


@pytest.mark.soak
@pytest.mark.parametrize("family", FILES)
def test_every_character_and_many_more_texts(family):
    assert_agrees(tokenizer(family), [*with_every_character(), *random_texts(200_000, seed=1)])
