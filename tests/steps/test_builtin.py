"""The built-in steps, against plain Python and real models."""

import json
import random
import struct
from collections import Counter

import numpy as np
import polars as pl
import pytest
from conftest import SAMPLES, column, tokenizer_file
from hypothesis import given
from hypothesis import strategies as st

from dataledger.steps import builtin
from dataledger.text import english
from dataledger.text.batch import Texts


def sentences(count, seed=0):
    draw = random.Random(seed)
    word = lambda: "".join(draw.choices("abcdeghilmnorstu", k=5))  # noqa: E731
    return [
        f"The {word()} and the {word()} of {word()} {word()} {word()} {word()} {word()}."
        for _ in range(count)
    ]


def test_tokens_are_words_and_marks():
    text = "\"Don't,\" said Mr. Lee's well-known aunt (e.g. $5, 10%)... see https://a.org/b-c/d."
    wanted = "\" Do n't , \" said Mr. Lee 's well - known aunt ( e.g. $ 5 , 10 % ) ... see https://a.org/b-c/d ."
    assert english.tokens(Texts.of([text])).lengths.tolist() == list(map(len, wanted.split()))


@given(st.lists(st.lists(st.sampled_from(["aa", "bbb", "c"]), max_size=40), min_size=1, max_size=4))
def test_ngrams_equal_plain_python(texts):
    top, repeated = english.ngram_characters(english.tokens(Texts.of([" ".join(t) for t in texts])))
    for row, words in enumerate(texts):
        for n in range(2, 11):
            grams = [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]
            best = [len(" ".join(gram)) * count for gram, count in Counter(grams).most_common(1)]
            met, free, characters = set(), 0, 0
            for at, gram in enumerate(grams):
                if at >= free and gram in met:
                    characters, free = characters + len("".join(gram)), at + n
                elif at >= free:
                    met.add(gram)
            assert (top[row, n], repeated[row, n]) == (sum(best), characters)


GOOD = sentences(12)


@pytest.mark.parametrize(
    ("name", "lines", "why"),
    [
        ("gopher", GOOD, None),
        ("gopher", GOOD[:3], "too_short"),
        ("gopher", GOOD + GOOD[:6], "repeated_lines"),
        ("gopher", [f"- {line}" for line in GOOD], "bullet_lines"),
        ("gopher", [" ".join(GOOD + GOOD[:4])], "repeated_5_grams"),
        ("gopher", [f"{line} {n}1 {n}2 {n}3" for n, line in enumerate(GOOD)], "few_letters"),
        ("c4", [*GOOD, "if (x) { y } ends here."], "curly_bracket"),
        ("c4", [*GOOD, "Lorem ipsum dolor sit amet."], "lorem_ipsum"),
        ("c4", [" ".join(GOOD[:2])], "few_sentences"),
        ("c4", [" ".join(GOOD[:3])], None),
        ("fineweb", GOOD, None),
        ("fineweb", [line[:-1] for line in GOOD], "unended_lines"),
        ("fineweb", [line[-20:] for line in GOOD], "short_lines"),
        ("fineweb", GOOD + GOOD[:1], "repeated_lines"),
        ("length", GOOD[:2], "too_short"),
    ],
)
def test_each_rule_names_itself(name, lines, why):
    found = builtin.named(name)(pl.DataFrame({"text": ["\n".join(GOOD), "\n".join(lines), "."]}))
    assert list(found["reason"] if name == "c4" else found)[:2] == [None, why]


def test_c4_cuts_lines():
    junk = [
        "Home",
        "Please turn on JavaScript now.",
        "See our Privacy Policy here.",
        "No end here at all",
        "Four words are few.",
    ]
    text = "\n".join([*junk, GOOD[0].replace("The", "The[12]"), *GOOD[1:]])
    assert builtin.named("c4")(pl.DataFrame({"text": [text]}))["text"][0] == "\n".join(GOOD)


def test_blocklists_and_the_preset(ingest, ledger, cli, tmp_path):
    (hosts := tmp_path / "hosts.txt").write_text(
        "\ufeff# spam\r\n\r\nWWW.Spam.com\r\n0.0.0.0 ads.net # why\r\nhttps://junk.org/\r\n"
    )
    urls = [
        "http://a.spam.com:80/x",
        "https://ADS.net",
        "http://junk.org?q",
        "http://ok.org/tag/1",
        "http://notspam.com",
        "http://ok.org/tags",
        None,
    ]
    prose = "The children walked to the market with their father, and bought apples {} and bread. "
    records = [
        {
            "text": "\n".join(sentences(3, n))
            + "\n"
            + "".join(map(prose.format, "1"))
            + "\n".join(sentences(3, n + 9)),
            "url": url,
        }
        for n, url in enumerate(urls)
    ]
    ingest(records, steps=[f"domains(file='{hosts}')", {"step": "urls", "block": ["ok.org/tag"]}])
    assert set(column(ledger, "SELECT url FROM documents")) == set(urls[4:])
    made = ingest(SAMPLES / "corpus", "fine", preset="fineweb", steps="length(min_words=1)")
    assert [step["name"] for step in made.steps] == [
        "language",
        "gopher",
        "c4",
        "fineweb",
        "length",
    ]
    assert all(name in cli("steps") for name in builtin.NAMES)


def fasttext_file(path):
    """A supervised model in fastText's binary format, in which `good` speaks for the label hq."""
    entries = [(b"</s>", 0), (b"good", 0), (b"__label__hq", 1), (b"__label__lq", 1)]
    data = struct.pack("<2i12id", 793712314, 12, 1, 5, 5, 1, 5, 1, 3, 3, 0, 0, 0, 100, 1e-4)
    data += struct.pack("<3i2q", 4, 2, 2, 4, -1)
    data += b"".join(word + struct.pack("<xqb", 1, kind) for word, kind in entries)
    for weights in ((0, 4), (1, -1)):
        data += struct.pack("<?2q2f", False, 2, 1, *weights)
    path.write_bytes(data)
    return path


def mean_model():
    """Its second logit is twice the share of tokens that have the id 1."""
    from onnx import TensorProto, helper, numpy_helper

    weights = numpy_helper.from_array(np.array([[0, 0], [0, 2]], np.float32), "w")
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["w", "input_ids"], ["e"]),
            helper.make_node("ReduceMean", ["e"], ["logits"], axes=[1], keepdims=0),
        ],
        "mean",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [None, 2])],
        [weights],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


@pytest.mark.slow
def test_labels_that_hold_at_once_and_weights_beside_the_graph(ingest, ledger, hub, tmp_path):
    import onnx

    onnx.save(
        mean_model(),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        location="model.onnx_data",
        size_threshold=0,
    )
    config = {"id2label": {"0": "rude", "1": "kind"}, "problem_type": "multi_label_classification"}
    files = {f"onnx/{file.name}": file.read_bytes() for file in tmp_path.glob("model.*")}
    files["tokenizer.json"] = tokenizer_file(["other", "good"], [])
    hub.push("team/labels", files | {"config.json": json.dumps(config).encode()})
    ingest(["good"])
    ledger.score("web", "onnx(model='team/labels', label='rude')")
    assert column(ledger, "SELECT value FROM scores") == pytest.approx([0.5])


def test_fasttext_parts_words_as_it_was_trained_to(ingest, ledger, tmp_path):
    ingest(["so good", "very\u00a0good"])
    ledger.score("web", f"fasttext(model='{fasttext_file(tmp_path / 'm.bin')}', label='hq')")
    values = column(ledger, "SELECT value FROM scores ORDER BY source_id")
    assert values == pytest.approx([1 / (1 + np.exp(-4)), 0.5], abs=1e-3)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [("cls_token", [1, 0]), ("lasttoken", [0, 1]), ("mean_tokens", [0.894, 0.447])],
)
def test_an_encoder_pools_as_its_model_says(tmp_path, flag, expected):
    from onnx import TensorProto, helper, numpy_helper

    from dataledger.audit.paraphrase.encoder import Encoder

    graph = helper.make_graph(
        [helper.make_node("Gather", ["w", "input_ids"], ["states"])],
        "states",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [None, None, 2])],
        [numpy_helper.from_array(np.eye(2, dtype=np.float32), "w")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_file(["other", "good"], []))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{flag}": True}))
    vectors = Encoder(str(tmp_path), 1).vectors(["other other good", "good " * 5])
    assert vectors[0] == pytest.approx(expected, abs=1e-3)


def test_classifiers(ingest, ledger, hub, tmp_path):
    files = {
        "onnx/model.onnx": mean_model().SerializeToString(),
        "tokenizer.json": tokenizer_file(["other", "good"], []),
        "config.json": json.dumps({"id2label": {"0": "LOW", "1": "HIGH"}}).encode(),
    }
    commit = hub.push("team/judge", files)
    ingest(["good", "bad\nworse"])
    ledger.score(
        "web",
        [
            f"fasttext(model='{fasttext_file(tmp_path / 'm.bin')}', label='hq')",
            "onnx(model='team/judge', label='high')",
        ],
    )
    values = column(ledger, "SELECT value FROM scores ORDER BY name, source_id")
    assert values == pytest.approx([1 / (1 + np.exp(-x)) for x in (4, 0, 2, 0)], abs=1e-3)
    assert f"team/judge@{commit}" in ledger.derive("web", "best", top="onnx", tokens=4).recipe_file
