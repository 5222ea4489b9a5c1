"""Tiny partitions give what one task gives, at every stage that has them."""

from contextlib import contextmanager

import pytest
from conftest import column, jsonl, leaky, prose

from dataledger import Execution, Ledger
from dataledger.engine import shuffle
from dataledger.staging import counting

SETTINGS = {"tokenizer": "bytes", "split_by": "id"}


@contextmanager
def tiny(task_memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Execution, "task_memory", task_memory)
        patch.setattr(shuffle, "FAN_OUT", 4)
        yield


def both(tmp_path, task_memory, work):
    """What `work` makes of a new ledger, the same in both ways."""
    whole = work(Ledger(tmp_path / "whole", Execution(workers=1)))
    with tiny(task_memory):
        assert work(Ledger(tmp_path / "tiny", Execution(workers=1))) == whole
    return whole


def test_a_giant_component_and_a_text_with_many_copies(tmp_path):
    words = prose(0, 400).split()
    chain = [" ".join(words[n : n + 60]) for n in range(300)]
    crowd = [f"{prose(1, 60)} {n}" for n in range(300)]
    path = jsonl(tmp_path / "in.jsonl", [*chain, *crowd, *[prose(2)] * 300, prose(3)])

    def work(ledger):
        made = ledger.ingest(path, "web", **SETTINGS)
        return made.revision, made.clusters

    assert [cluster["removed"] for cluster in both(tmp_path, 30_000, work)[1][:2]] == [299, 299]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2, 3))])
@pytest.mark.slow
def test_held_out_splits_in_slices(tmp_path, seed):
    path, other = (jsonl(tmp_path / f"{n}.jsonl", leaky(seed + n)) for n in range(2))

    def work(ledger):
        made = ledger.ingest(path, "clean", split="40/30/30", **SETTINGS)
        ledger.ingest(path, "web", split="40/30/30", dedup="off", clean_splits=False, **SETTINGS)
        audit = ledger.audit("web", drop_to="less", clean_items=ledger.path.with_suffix(".clean"))
        ledger.ingest(other, "other", split="100/0/0", dedup="off", **SETTINGS)
        children = [
            made.revision,
            ledger.derive("web", "clean", clean_splits=True).revision,
            ledger.derive("other", "held", holdout="web").revision,
        ]
        items = [file.read_text() for file in sorted(ledger.path.with_suffix(".clean").iterdir())]
        leaks = ledger.sql("FROM leaks ORDER BY ALL")
        return leaks, [each.sha256 for each in audit.sets], audit.child, children, items

    verdicts = {row["verdict"] for row in both(tmp_path, 150_000, work)[0]}
    assert verdicts == {"leaked", "partial", "unchecked"}


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.slow
def test_a_mixture_is_drawn_in_ranges(tmp_path, shuffled):
    paths = [
        jsonl(tmp_path / f"{n}.jsonl", [prose(f"{n} {i}", 1 + i % 40) for i in range(90)])
        for n in "ab"
    ]

    def work(ledger):
        for path in paths:
            ledger.ingest(path, path.stem, split="100/0/0", **SETTINGS)
        ledger.mix({"a": 3, "b": 1}, "blend", tokens=35_000)
        out = ledger.path.with_suffix(".out")
        made = ledger.export("blend", out, "megatron", shuffle=shuffled, eod="none")
        return made["tokens"], [(out / name).read_bytes() for name in ("train.bin", "train.idx")]

    assert 34_990 < both(tmp_path, 2000, work)[0] <= 35_000


@pytest.mark.parametrize("budget", [500, 3000, 9000])
@pytest.mark.slow
def test_a_budget_takes_the_start_of_the_order(ledger, ingest, small_blocks, budget):
    small_blocks()
    for start in (0, 50):
        texts = [prose(n, 5 + n % 30) for n in range(start, start + 50)]
        ingest([{"text": text} for text in texts], append=bool(start))
    ledger.derive("web", "part", tokens=budget)
    running = "sum(length(text)) OVER (ORDER BY doc_id)"
    expected = column(
        ledger, f"SELECT doc_id FROM docs('web') QUALIFY {running} <= ? ORDER BY 1", budget
    )
    assert column(ledger, "SELECT doc_id FROM docs('part') ORDER BY 1") == expected


def test_a_tally_names_fewer_domains_as_the_shards_grow(ledger, ingest, monkeypatch):
    monkeypatch.setattr(counting, "_DOMAINS_IN_ALL", 48)
    made = ingest([{"text": prose(n, 5 + n), "url": f"https://{n}.example"} for n in range(30)])
    slices = ledger.sql("SELECT domain, sum(documents) n FROM composition GROUP BY ALL")
    named = {f"{n}.example": 1 for n in range(18, 30)}
    assert {row["domain"]: row["n"] for row in slices} == named | {"(other)": 18}
    assert column(ledger, "SELECT sum(tokens) FROM composition") == [made.unique_tokens]
