"""The language of most of a text, against py3langid's own code and on mixed texts."""

import pytest
from conftest import SHARED, column, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from dataledger import LedgerError
from dataledger.text import language_model
from dataledger.text.batch import Texts
from dataledger.text.language import detect

PROSE = {
    "en": "The miller walked down to the river before the rain came, and waited there for the ferry. ",
    "fr": "Le meunier est descendu à la rivière avant la pluie, et il y a attendu le passage du bac. ",
    "de": "Der Müller ging vor dem Regen zum Fluss hinunter und wartete dort auf die alte Fähre. ",
    "ru": "Мельник спустился к реке до начала дождя и долго ждал там, когда придёт паром. ",
    "ko": "방앗간 주인은 비가 오기 전에 강가로 내려가서 나룻배를 기다렸다. ",
    "ja": "粉屋は雨が降る前に川へ下りて行き、そこで渡し舟を待っていました。",
    "zh": "磨坊主人在下雨之前走到河边，在那里等了很久渡船才来。",
}
TABLE = "".join(f"{n} | Jiří Dvořák | Plzeň | 19{n:02}\n" for n in range(40))


def language_of(text):
    return detect(Texts.of([text])).languages[0]


def test_a_single_window_agrees_with_the_models_own_code():
    own = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    texts = [*PROSE.values(), "the ferry", "la casa grande", "een kleine boot"]
    for text, code, confidence in zip(texts, *detect(Texts.of(texts)), strict=True):
        chances = dict(own.rank(text))
        varieties = [name for name, broader in language_model._BROADER.items() if broader == code]
        expected = sum(chances[name] for name in (code, *varieties)) if code else 0
        assert confidence == pytest.approx(expected, abs=0.05) or max(chances.values()) < 0.2


@pytest.mark.parametrize("code", PROSE)
@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_a_quotation_or_a_table_does_not_decide(code, place):
    for inset in (
        PROSE["de" if code == "fr" else "fr"] * 4,
        TABLE,
        "https://a.example/the-end " * 30,
    ):
        before = round(20 * place)
        assert language_of(PROSE[code] * before + inset + PROSE[code] * (20 - before)) == code


def test_the_confidence_falls_with_the_share():
    found = detect(Texts.of([PROSE["en"] * 12, (PROSE["en"] * 4 + PROSE["fr"] * 3) * 2]))
    assert found.languages == ["en", "en"]
    assert found.confidences[0] > 0.9 and 0.4 < found.confidences[1] < 0.8


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (PROSE["en"].upper(), "en"),
        ("བོད་ཀྱི་སྐད་ཡིག་ནི་བོད་མི་ཚོས་བེད་སྤྱོད་བྱེད་པའི་སྐད་ཡིག་ཡིན།", "bo"),
        ("ދިވެހިބަހަކީ ދިވެހިރާއްޖޭގެ ރަސްމީ ބަހެވެ", "dv"),
        ("ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", "chr"),
        ("", None),
        ("12 + 7 = 19\n" * 50, None),
    ],
)
def test_capitals_scripts_and_no_language(text, code):
    assert language_of(text) == code


@given(st.lists(st.text(max_size=700), max_size=4))
def test_a_text_is_judged_alone(texts):
    assert detect(Texts.of(texts)).languages == list(map(language_of, texts))


def test_a_condition_and_a_step_can_use_the_confidence(ingest, ledger):
    ingest([PROSE["en"] * 12, (PROSE["en"] * 4 + PROSE["fr"] * 3) * 2, PROSE["ko"]])
    ledger.derive("web", "a", where="language = 'en' AND language_confidence > 0.85")
    ledger.derive("web", "b", steps=["language(codes='EN', min_confidence=0.85)"])
    for name in "ab":
        assert column(ledger, f"SELECT text FROM docs('{name}')") == [PROSE["en"] * 12]
    with pytest.raises(LedgerError, match="'eng1ish' is no language"):
        ledger.derive("web", "c", steps=["language(codes='eng1ish')"])


@needs_shared
def test_english_with_a_table_or_a_quotation_in_its_middle(ingest, ledger):
    made = ingest(SHARED / "faults/language-middle", dedup="off")
    assert (
        ingest(SHARED / "faults/language-middle", dedup="off", languages="en").documents
        == made.documents
    )
