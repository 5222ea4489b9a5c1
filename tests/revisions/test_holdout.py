"""One held-out set for all the arms, and what a subset inherits."""

import pytest
from conftest import column, jsonl, prose

from dataledger import LedgerError


def texts(ledger, made, *splits):
    query = "SELECT text FROM documents WHERE revision = ? AND list_contains(?, split)"
    return sorted(column(ledger, query, made.revision, list(splits)))


@pytest.mark.slow
def test_the_arms_share_one_set_that_no_step_touches(ingest, ledger):
    corpus = [prose(n, 60 + n) for n in range(60)] + [f"tiny {n}" for n in range(20)]
    base = ingest(corpus, "base", split="60/20/20")
    held = texts(ledger, base, "validation", "test")
    long = [text for text in held if len(text) > 100]
    assert len(long) < len(held)
    leaks = [f"{prose(100)} {long[0]} {prose(101)}", long[1] + " edited"]
    other = ingest([*corpus, *leaks, leaks[0], prose(102)], "other", holdout=base, spans=True)
    assert set(texts(ledger, other, "train")) == {*corpus, prose(102)} - set(held)
    assert other.manifest["removed"] == {"contaminated": len(held) + 3}
    assert other.stages["raw"]["documents"] == len(corpus) + 4 + len(held)

    ingest([*corpus, *leaks], "loose", split="80/10/10", seed=5, dedup="exact")
    arms = [
        other,
        ledger.derive("base", "long", where="words > 90", holdout="base"),
        ledger.derive("loose", "moved", holdout="base", tokens=9000),
        ledger.derive("other", "short", where="words < 90", spans=True),
        ingest([long[2], prose(103)], "other", append=True),
    ]
    for arm in arms:
        for split in ("validation", "test"):
            assert texts(ledger, arm, split) == texts(ledger, base, split)
        assert not any(h in t for t in texts(ledger, arm, "train") for h in long)
        assert all(not a["leaked"] + a["partial"] for a in arm.split_audits.values())
        ledger.add_run(arm.revision, dataset=arm, val_loss=3)
    assert len(column(ledger, "SELECT DISTINCT eval_sha256 FROM runs WHERE eval_set NOTNULL")) == 1
    assert all(run["eval_set"] for run in ledger.runs()) and ledger.verify().ok
    with pytest.raises(LedgerError, match="keeps its parent's validation"):
        ingest([prose(104)], "loose", append=True, holdout="base")


@pytest.mark.slow
def test_a_subset_inherits_clean_audits_and_counts(ingest, ledger, tmp_path):
    from test_tokens import word_tokenizer

    base = ingest([prose(n) for n in range(40)], "base", split="80/20/0")
    words = ledger.count("base", word_tokenizer(tmp_path / "t.json")).tokenizer_revision
    clean = jsonl(tmp_path / "clean.jsonl", [prose(900, 30)])
    dirty = jsonl(tmp_path / "dirty.jsonl", [texts(ledger, base, "train")[0]])
    ledger.audit("base", [clean, dirty])
    one, two = (
        ledger.derive("base", f"s{n}", tokens=1000, tokenizer=words, seed=n) for n in (1, 2)
    )
    assert one.unique_tokens == two.unique_tokens == 1000 and one.tokenizer_revision == words
    assert texts(ledger, one, "train") != texts(ledger, two, "train")
    audits = "SELECT eval_set FROM audits WHERE revision = ? AND inherited_from = ? ORDER BY 1"
    inherited = column(ledger, audits, one.revision, base.revision)
    assert inherited == ["s1:validation", f"{tmp_path.name}/clean.jsonl"]
    ledger.audit("s1", clean)
    assert len(column(ledger, "SELECT 1 FROM audits WHERE revision = ?", one.revision)) == 2

    ledger.add_run("r", dataset="s1", eval_set="s1", val_loss=3, losses={"clean": 2, "wiki": 4})
    found = [f.evidence for f in ledger.check_run("r").findings if f.check == "unaudited_eval_set"]
    assert len(found) == 1 and "wiki" in found[0]
