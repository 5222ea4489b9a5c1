"""The rules that find words and sentences, in scripts that have their own separators."""

import random

import pytest
from conftest import column

from dataledger.inspection.differences import difference
from dataledger.text.batch import Texts
from dataledger.text.passages import passages
from dataledger.text.sentences import sentences

SCRIPTS = {
    "Tibetan": ("ཀཁགངཅཆཇཉཏཐདནཔཕབམ", "་", "། "),
    "Ethiopic": ("ሀለሐመሠረሰቀበተነአከወዘየ", "፡", "።"),
    "Arabic": ("ابتثجحخدذرزسشصضط", " ", "۔ "),
    "Armenian": ("աբգդեզէըթժիլխծկհ", " ", "։ "),
    "Devanagari": ("कखगघचछजझटठडढणतथद", " ", " ॥ "),
    "Khmer": ("កខគឃងចឆជឈញដឋឌឍណត", "", "។ "),
    "Burmese": ("ကခဂဃငစဆဇဈဉညဋဌဍဎဏ", "", "။"),
}


def written(script, count, length=12):
    letters, between, end = SCRIPTS[script]
    draw = random.Random(0)
    words = (["".join(draw.choices(letters, k=4)) for _ in range(length)] for _ in range(count))
    return [between.join(sentence) + end for sentence in words]


@pytest.mark.parametrize("script", SCRIPTS)
def test_sentences_and_passages_end_at_the_scripts_own_marks(script):
    made = written(script, 6, 22 if SCRIPTS[script][1] else 6)
    assert sentences("".join(made)) == made
    assert len(passages(Texts.of(["".join(made)])).texts) == 6


@pytest.mark.parametrize("script", SCRIPTS)
def test_prose_passes_the_filters(ingest, ledger, script):
    text = "".join(written(script, 10))
    ingest([text, text[:40]], quality="gopher", steps="c4")
    assert column(ledger, "SELECT text FROM documents") == [text.strip()]


@pytest.mark.parametrize("script", ["Tibetan", "Ethiopic"])
def test_a_difference_is_one_word(script):
    text = "".join(written(script, 2))
    [change] = difference(text, text.replace(text[10:14], "new"))
    assert change["kept"] == "new" + SCRIPTS[script][1]
