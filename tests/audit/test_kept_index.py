"""A benchmark's index is kept, and changes no finding."""

import pytest
from conftest import jsonl, leaky, prose

from dataledger.audit import kept_index


@pytest.fixture
def quiz(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_index, "LEAST_BYTES", 0)
    ingest([*leaky(0)[:80], f"{prose('q', 20)} it is {prose('a', 9)}"], split="80/10/10")
    items = [
        {"question": text, "answer": prose("a", 9)} for text in [*leaky(0)[60:], prose("q", 20)]
    ]
    return jsonl(tmp_path / "quiz.jsonl", items)


def kept(ledger):
    return list(ledger.path.glob("set-indexes/*/*"))


def test_it_is_built_once_for_the_same_findings(ledger, quiz, monkeypatch):
    built, probes_of = [], kept_index.probes_of
    monkeypatch.setattr(kept_index, "probes_of", lambda sets: built.append(1) or probes_of(sets))
    first, second = (ledger.audit("web", quiz, splits=False) for _ in range(2))
    assert len(built) == 1
    for path in ledger.path.glob("set-indexes/*/sieve.npy"):
        path.write_bytes(path.read_bytes()[:128].ljust(path.stat().st_size, b"\0"))
    after_damage = ledger.audit("web", quiz, splits=False)
    monkeypatch.setattr(kept_index, "LEAST_BYTES", 1 << 40)
    assert first == second == after_damage == ledger.audit("web", quiz, splits=False)
    assert first.sets[0].leaked > 5
    assert ledger.verify().ok


def test_another_answer_is_another_index(ledger, quiz):
    assert any(hit["answer_leaked"] for hit in ledger.audit("web", quiz).sets[-1].hits)
    quiz.write_text(quiz.read_text().replace(prose("a", 9), prose("b", 9)))
    assert not any(hit["answer_leaked"] for hit in ledger.audit("web", quiz).sets[-1].hits)


def test_gc_and_a_takedown_clear_it_and_an_erased_item_does_not_return(ledger, quiz):
    ledger.audit("web", quiz)
    assert kept(ledger)
    ledger.gc()
    assert not kept(ledger)
    ledger.audit("web", quiz)
    ledger.takedown(where="source_id = 'd80'", reason="asked", yes=True)
    assert not kept(ledger)
    ledger.audit("web", quiz)
    assert not kept(ledger)
