"""A lineage, rebuilt elsewhere from its recipe."""

import shutil

import pytest
from conftest import jsonl, prose

from dataledger import Ledger, LedgerError


@pytest.mark.slow
def test_a_lineage_replays_and_names_what_differs(ledger, cli, tmp_path):
    from test_tokens import word_tokenizer

    data = tmp_path / "data"
    first = jsonl(data / "first.jsonl", [prose(n) for n in range(30)])
    more = jsonl(data / 'more "x".jsonl', [prose(n) for n in range(25, 45)])
    quiz = jsonl(
        data / "quiz.jsonl", [{"note": prose(n)[:300], "question": "no"} for n in range(9)]
    )
    words = word_tokenizer(data / "tokenizer.json")
    ledger.ingest(first, "held", tokenizer="bytes", split="80/10/10")
    ledger.ingest(first, "web", tokenizer=words, holdout="held", license="MIT")
    ledger.ingest(more, "web", append=True)
    ledger.derive("web", "some", where="source_id <> 'd3'", tokens=3000, seed=2)
    made = ledger.audit("some", quiz, fields="note", drop_to="clean").child
    assert made["dropped"]
    recipe = tmp_path / "elsewhere" / "clean.toml"
    recipe.parent.mkdir()
    recipe.write_text(cli("show", "clean", "--recipe"))
    moved = shutil.move(data, tmp_path / "moved")
    shutil.rmtree(ledger.path)

    other = Ledger(recipe.parent / "ledger")
    with pytest.raises(LedgerError, match=r"first\.jsonl.*is not there"):
        other.replay(recipe)
    for name in (more.name, quiz.name):
        kept = (moved / name).read_bytes()
        jsonl(moved / name, [prose(99)])
        with pytest.raises(LedgerError, match=f"{name} differs"):
            other.replay(recipe, inputs=moved)
        (moved / name).write_bytes(kept)
    assert not other.path.exists()
    again = other.replay(recipe, inputs=moved)
    assert (again.name, again.revision) == ("clean", made["revision"])
    assert not other.replay(recipe).added

    recipe.write_text(recipe.read_text().replace("seed = 2", "seed = 3"))
    said = cli("replay", recipe, "--inputs", moved, code=1)
    assert "`derive` that made some@" in said
    assert "replay" in cli("ingest", "--recipe", recipe, code=1)
