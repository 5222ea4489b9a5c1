"""The count-only path agrees with the tokenizers library."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest
from conftest import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st

from dataledger import hub
from dataledger.model.constants import DEFAULT_TOKENIZER
from dataledger.text.batch import Texts
from dataledger.text.byte_pairs import UNSURE, BytePairCounter, byte_symbols
from dataledger.text.tokens import Tokenizer

ALPHABET = "'srelvt aS1\n\t\u00a0\u3000é한.\0\x1c😀"


def random_merges(**changes):
    """Merges of any bytes, across classes too, so that a wrong cut changes the count."""
    symbols, draw = byte_symbols(), random.Random(0)
    made = [symbols[byte] for byte in sorted(set(ALPHABET.encode()))]
    merges = [(a, b) for a in made for b in made if draw.random() < 0.6]
    draw.shuffle(merges)
    pairs = [a + b for a, b in merges]
    longer = {draw.choice(pairs) + " " + draw.choice(made + pairs) for _ in range(3000)}
    merges += [tuple(each.split(" ")) for each in sorted(longer)]
    vocab = dict.fromkeys([*symbols, *(a + b for a, b in merges)])
    model = {"type": "BPE", "vocab": {token: i for i, token in enumerate(vocab)}, "merges": merges}
    cutter = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    return json.dumps({"version": "1.0", "pre_tokenizer": cutter, "model": model} | changes)


@pytest.fixture(scope="module")
def both():
    return BytePairCounter.of(random_merges()), Tokenizer(random_merges().encode())


@given(st.lists(st.text(ALPHABET, max_size=40), max_size=30))
def test_counts_equal_the_librarys(both, texts):
    counter, library = both
    assert counter.count(Texts.of(texts)).tolist() == list(map(len, library.ids(texts)))


def test_a_cache_that_is_full_of_other_pieces_changes_no_count(both):
    counter, draw = BytePairCounter.of(random_merges()), random.Random(1)
    counter._tables.known[:] = 0, 9 << 56 | 2 << 48  # Two NULs, as nine tokens.
    texts = ["".join(draw.choices(ALPHABET.replace("\0", ""), k=60)) for _ in range(500)] * 2
    assert counter.count(Texts.of(texts)).tolist() == list(map(len, both[1].ids(texts)))


def test_what_it_is_unsure_of_goes_to_the_library(both):
    counter, tokenizer = both
    texts = ["a\U000e0100", "\u0378 a", "s" * 5000 + " " * 5000, "a"]
    assert counter.count(Texts.of(texts))[:2].tolist() == [UNSURE] * 2
    assert tokenizer.count(texts).tolist() == list(map(len, tokenizer.ids(texts)))


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "NFC"}},
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}},
        {"added_tokens": [{"content": "  ", "special": False}]},
    ],
)
def test_other_kinds_are_declined(change):
    assert BytePairCounter.of(random_merges(**change)) is None


@needs_shared
@pytest.mark.slow
def test_gpt2_on_every_character_and_on_real_text():
    name, commit = DEFAULT_TOKENIZER.split("@")
    tokenizer = Tokenizer(hub.download(name, "tokenizer.json", commit).read_bytes())
    points = [chr(point) for point in range(0x32400) if not 0xD800 <= point < 0xE000]
    texts = [f"{c}'s {c}{c} {c}" for c in points]
    lines = pa.input_stream(min((SHARED / "corpus").iterdir())).read().rstrip().split(b"\n")
    texts += [json.loads(line)["text"] for line in lines]
    assert np.array_equal(tokenizer.count(texts), list(map(len, tokenizer.ids(texts))))
