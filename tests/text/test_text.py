import random
import unicodedata

import numpy as np
import pytest
import reference
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from dataledger import Recipe
from dataledger.text import characters, minhash, survivors
from dataledger.text.batch import Texts
from dataledger.text.folding import normalised
from dataledger.text.overlap_index import sharings, stable_order
from dataledger.text.words import placed_words, shingles, word_spans, words

TRICKY = "aAbß İıﬁǅΣς.,- \n\u00a0\u0301\u0323\u0345é각\u1100\u1161\u11a8漢かｶﾞ゙ก่ำ㌀ﷺ½①≠\u0338👩\0"
texts = st.text(TRICKY, max_size=40) | st.text(st.characters(exclude_categories=["Cs", "Cn"]))


def same_partition(hashes, values):
    """Equal values have equal hashes, and unequal ones unequal."""
    pairs = set(zip(hashes.tolist(), values, strict=True))
    return len(pairs) == len(set(values)) == len(set(hashes.tolist()))


@given(st.lists(texts, max_size=5))
def test_words_and_shingles_match_the_twin(batch):
    batch += [" ".join(reference.words(text)) for text in batch]
    found = words(Texts.of(batch))
    assert found.lengths.tolist() == [len(reference.words(text)) for text in batch]
    assert same_partition(found.hashes, [w for text in batch for w in reference.words(text)])
    windows = shingles(found)
    assert same_partition(windows.hashes, [w for text in batch for w in reference.windows(text)])
    sizes = survivors.shingle_sets(windows).lengths.tolist()
    assert sizes == [len(set(reference.windows(text))) for text in batch]


def test_every_character_splits_as_in_the_twin():
    known = [chr(c) for c in range(0x20000) if unicodedata.category(chr(c)) not in ("Cs", "Cn")]
    batch = [f"a{char}b" for char in known]
    found = words(Texts.of(batch))
    assert same_partition(found.hashes, [w for text in batch for w in reference.words(text)])


def test_every_pair_that_composes_splits_as_in_the_twin():
    """So do marks in either order, which the table alone must never fold."""
    every = [chr(c) for c in range(0x20000) if unicodedata.category(chr(c)) not in ("Cs", "Cn")]
    apart = [unicodedata.normalize("NFKD", char) for char in every]
    batch = [unicodedata.normalize("NFC", each[:-1]) + each[-1] for each in apart if each[1:]]
    marks = list({unicodedata.combining(char): char for char in every}.values())
    batch += [base + a + b for base in ("a", "ệ") for a in marks for b in (*marks, "\u0301")]
    batch += [unicodedata.normalize("NFKC", text) for text in batch]
    found = words(Texts.of(batch))
    assert same_partition(found.hashes, [w for text in batch for w in reference.words(text)])


def test_no_character_that_may_join_is_passed_over():
    joining = np.flatnonzero(characters.load().entries & characters.JOINS).tolist()
    found = normalised(Texts.of([f"line\n{chr(point)}" for point in joining]), every=True)
    assert list(found) == list(range(len(joining)))


def test_texts_with_more_words_than_room_was_made_for():
    batch = ["a b", "㌀" * 9, "e\u0301 ﷺ"] * 300
    found = words(Texts.of(batch))
    assert same_partition(found.hashes, [w for text in batch for w in reference.words(text)])


@given(st.lists(texts, max_size=8), st.integers(1, 60), st.data())
def test_stretches_and_replacements_keep_every_text_in_its_row(batch, size, data):
    whole = Texts.of(["before", *batch]).within(slice(1, len(batch) + 1))
    pieces = [whole.within(rows).to_arrow().to_pylist() for rows in whole.stretches(size)]
    assert [text for piece in pieces for text in piece] == batch
    assert all(len("".join(piece[:-1]).encode()) <= size for piece in pieces)
    new = {row: data.draw(texts) for row in range(len(batch)) if data.draw(st.booleans())}
    replaced = whole.replaced({row: text.encode() for row, text in reversed(new.items())})
    assert replaced.to_arrow().to_pylist() == [new.get(*each) for each in enumerate(batch)]


def test_items_whose_fields_swap_the_words_where_they_meet_are_two_sharers():
    fields = [
        "one two three four",
        "five six seven eight",
        "one two three five",
        "four six seven eight",
    ]
    _, sharers = sharings(Texts.of(fields), np.array([0, 0, 1, 1]))
    assert len(set(sharers.tolist())) == 2


def test_long_texts_have_the_words_and_spans_of_their_pieces():
    """They cross the stretches that are folded at once, and some words cross several lanes."""
    draw = random.Random(0)
    units = ["Word", "é", "ﬁx", "漢字", "㌀", "Ж" * 700, "a1" * 1500, " ", " ", ", ", "\n", "ﷺ"]
    batch = ["".join(draw.choices(units, k=draw.randint(1, 60))) for _ in range(40)]
    batch += [" ".join(reference.words(text)) for text in batch]
    found, placed = words(Texts.of(batch)), placed_words(Texts.of(batch))
    assert same_partition(found.hashes, [w for text in batch for w in reference.words(text)])
    assert placed.firsts.tolist() == found.offsets.tolist()
    for row in range(len(batch) // 2, len(batch)):
        spans = placed.spans[placed.firsts[row] : placed.firsts[row + 1]]
        assert [placed.texts[row][a:b].decode() for a, b in spans] == batch[row].split()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_stable_order_is_numpys(parts):
    keys = np.array([high << 60 | low for high, low in parts], np.uint64)
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_spans_point_at_the_words():
    text, spans = word_spans("Héllo,  ＷＯＲＬＤ 漢字!".encode())
    assert [text[a:b].decode() for a, b in spans] == ["Héllo", "ＷＯＲＬＤ", "漢", "字"]


@pytest.mark.parametrize("length", [0, 1, 4, 5, 6, 7, 8, 9, 500, 1028, 1029, 2100])
def test_signatures_equal_datasketch(length):
    found = words(Texts.of(["x y", " ".join(f"w{i}" for i in range(length))]))
    expected = MinHash(num_perm=128, seed=1, hashfunc=int)
    for value in shingles(found)[1].tolist():
        expected.update(value & 0xFFFFFFFF)
    assert minhash.to_datasketch(minhash.signatures(found)[1].tobytes()) == expected


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.7, 0.8, 0.9, 1.0])
def test_banding_proposes_pairs_at_the_threshold(threshold):
    bands, rows = Recipe(threshold=threshold).banding
    assert bands * rows <= 128
    assert 1 - (1 - threshold**rows) ** bands >= 0.995


@pytest.mark.parametrize("seed", range(10))
def test_survivors_match_the_twin_when_every_pair_is_proposed(seed):
    draw = random.Random(seed)
    base = [f"w{i}" for i in range(40)]
    batch = list({" ".join(w for w in base if draw.random() > 0.03): 0 for _ in range(40)})
    sets = survivors.shingle_sets(shingles(words(Texts.of(batch))))
    ranges = np.column_stack([sets.offsets[:-1], sets.offsets[1:]])
    keys, pinned = np.zeros((len(batch), 2), np.uint64), np.zeros(len(batch), bool)
    found = survivors.survivors(sets.hashes, ranges, keys, pinned, 0.7, 100)
    verdicts = zip(batch, found.matches, found.similarities, strict=True)
    assert {t: (batch[m], s) for t, m, s in verdicts if m >= 0} == reference.removals(batch, 0.7)


@pytest.mark.parametrize("seed", range(5))
def test_components_match_scipy(seed):
    pairs = np.random.default_rng(seed).integers(0, 300, (200, 2))
    forest = np.zeros(300, np.int64)
    survivors.join(forest, pairs)
    survivors.flatten(forest)
    _, expected = connected_components(coo_matrix((np.ones(200), pairs.T), (300, 300)))
    members = np.unique(pairs)
    assert np.flatnonzero(forest).tolist() == members.tolist()
    assert same_partition(forest[members], expected[members].tolist())
