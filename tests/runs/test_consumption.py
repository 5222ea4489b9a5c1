"""`run.saw` with NumPy batches: ranks in one process, kills, live runs and what rests on them."""

import random
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import column, prose

from dataledger import Ledger, LedgerError
from dataledger.consumption import attempts, reference, sampler, streams, summary
from dataledger.consumption.windows import WatchList, chosen

NEW = ["replayed_data", "ranks_overlap", "held_out_seen", "other_data", "weights_differ", "batch_differs"]  # fmt: skip


def findings(ledger, name="r"):
    return {f.check: f.evidence for f in ledger.check_run(name).findings if f.check in NEW}


def batches_of(file, length=64):
    ids = np.fromfile(file, np.uint16)
    return ids[: len(ids) // (4 * length) * 4 * length].reshape(-1, 4, length)


@pytest.fixture
def export(ingest, ledger, tmp_path):
    ingest([prose(n, 30 + n % 40) for n in range(200)], split="90/10")
    ledger.export("web", tmp_path / "out", "bin", context_length=64)
    return tmp_path / "out"


def train(ledger, export, batches, name="r", **settings):
    with ledger.start_run(name, export=export, **settings) as run:
        for step, _ in enumerate(run.watch(batches), 1):
            run.log(step, train_loss=9 / step)


def test_a_windows_hash_is_of_its_ids_alone():
    draw = random.Random(0)
    ids = [draw.randrange(2) * 70_000 for _ in range(3000)]
    hashes = chosen(np.array(ids)).hashes.tolist()
    windows = [tuple(ids[at : at + 16]) for at in range(len(ids) - 15)]
    assert len(set(zip(hashes, windows, strict=True))) == len(set(hashes)) == len(set(windows))


@pytest.mark.parametrize("passes", [1, 2, 9])
def test_a_full_sampler_stays_small_and_keeps_a_small_split_in_sight(monkeypatch, passes):
    monkeypatch.setattr(sampler, "_HITS_A_RUN", 4096)
    monkeypatch.setattr(reference, "_LISTED_WINDOWS", 512)
    draw = np.random.default_rng(passes)
    data = {"train": draw.integers(1, 999, (1500, 256)), "test": draw.integers(1, 999, (1, 256))}
    groups = reference.bounded([reference.Group("a", s, len(d), d.size) for s, d in data.items()])
    none = WatchList(np.empty(0, np.uint64))
    known = [reference.sampled(data[g.split], n, g.bound, none) for n, g in enumerate(groups)]
    sample = reference.Reference(groups, [], reference.packed(reference.distinct(known)))
    own = sampler.Sampler(streams.Stream(rank=0, started=0), [])
    own.watch("sample", WatchList(sample.listed()))
    for rows in [*np.split(data["train"], 100)] * passes + [data["test"]]:
        own.add(sampler.Batch(rows))
    assert len(streams.encode(own.streams())) < 500_000
    kept = attempts.trained(streams.combined(own.streams()), [0], None, None, is_finished=True)
    plan = {"a": summary.Planned("a", 1, data["train"].size, 0)}
    found = summary.consumption(kept, None, ("sample", sample), plan)
    assert [(p.split, p.passes, p.replay) for p in found.parts] == [
        ("train", pytest.approx(passes, 0.01), None),
        ("test", 1, None),
    ]
    assert found.unique_tokens == pytest.approx(1501 * 256, 0.01)


@pytest.mark.slow
def test_ranks_that_share_a_batch_count_once_only_if_the_run_says_so(ledger, export):
    batches = batches_of(export / "train.bin")[:100]
    ranks = [ledger.start_run("r", export=export, rank=rank) for rank in range(4)]
    for step in range(50):
        for rank, run in enumerate(ranks):
            run.saw(batches[2 * step + rank // 2])
            run.log(step + 1, train_loss=3, val_loss=4)
    for run in ranks:
        run.finish()
    assert list(findings(ledger)) == ["ranks_overlap"] and not list(ledger.path.glob("live/*"))
    facts = "SELECT (processed_tokens, processed_tokens_kind, seen_unique_tokens, batch_tokens) FROM runs"
    assert column(ledger, facts) == [(2 * batches.size, "measured", batches.size, 1024)]
    ledger.amend_run("r", devices=2)
    assert column(ledger, facts) == [(batches.size, "measured", batches.size, 512)]
    assert not findings(ledger)
    assert ledger.batch("r", 7)
    other = Ledger(ledger.path.with_name("other"))
    other.pull(ledger)
    ledger.gc()
    ledger.rebuild()
    assert other.sql("FROM run_consumption") == ledger.sql("FROM run_consumption") != []


@pytest.mark.parametrize(
    ("shards", "settings", "counted"),
    [
        ([0, 0, 0, 1], {}, 4),
        ([0, 0, 0, 1], {"devices": 4}, 4),
        ([0, 0, 0, 1], {"batch_tokens": 1024}, 4),
        ([0, 0, 1, 2], {}, 4),
        ([0, 0, 0, 0, 1, 1], {"devices": 3}, 3),
    ],
)
def test_no_rank_is_lost_where_only_some_ranks_overlap(ledger, export, shards, settings, counted):
    batches = batches_of(export / "train.bin")
    ranks = [ledger.start_run("r", export=export, rank=n, **settings) for n in range(len(shards))]
    for step in range(30):
        for shard, run in zip(shards, ranks, strict=True):
            run.saw(batches[3 * step + shard])
            run.log(step + 1, train_loss=3)
    for run in ranks:
        run.finish()
    assert column(ledger, "SELECT processed_tokens FROM runs") == [counted * 30 * 256]
    assert list(findings(ledger)) == ["ranks_overlap"]


@pytest.mark.slow
def test_a_killed_run_that_starts_its_loader_again_is_caught_while_it_is_live(ledger, export):
    batches = batches_of(export / "train.bin")
    script = f"""
import os, time, numpy, dataledger
run = dataledger.Ledger({str(ledger.path)!r}).start_run("r", export={str(export)!r})
for step, batch in enumerate(numpy.fromfile({str(export / "train.bin")!r}, "uint16")[:25600].reshape(-1, 4, 64), 1):
    run.saw(batch)
    run.log(step, train_loss=3)
time.sleep(2)
os._exit(1)
"""
    subprocess.run([sys.executable, "-c", script], check=False)
    run = ledger.start_run("r", export=export)
    for step, _ in enumerate(run.watch(batches[:30]), 81):
        run.log(step, train_loss=3)
    for _ in range(100):
        if (seen := ledger.show_run("r").run)["processed_tokens"] == 110 * 256:
            break
        time.sleep(0.1)
    assert (seen["status"], seen["processed_tokens"]) == ("running", 110 * 256)
    assert findings(ledger)["replayed_data"].startswith("From step 81 on")
    run.finish("failed")
    other = Ledger(ledger.path.with_name("other"))
    other.pull(ledger)
    assert column(other, "SELECT seen_unique_tokens FROM runs") == [pytest.approx(80 * 256, 0.01)]


@pytest.mark.parametrize("passes", [2, 3, 5])
def test_short_rows_that_are_cut_elsewhere_in_each_pass(ledger, export, passes):
    ids = np.fromfile(export / "train.bin", np.uint16)
    laps = (np.roll(ids, 20 * lap)[: len(ids) // 256 * 256] for lap in range(passes))
    train(ledger, export, np.concatenate([*laps]).reshape(-1, 4, 64))
    [seen] = column(ledger, "SELECT seen_unique_tokens FROM runs")
    assert seen == pytest.approx(len(ids), rel=0.02)


def test_no_batch_raises_and_padding_is_not_counted(ledger, caplog):
    ids = np.arange(1, 41).reshape(2, 20)
    padded = np.where(np.arange(20) < [[20], [15]], ids, 0)
    with ledger.start_run("r", batch_tokens=40) as run:
        for wrong in (None, "text", {"image": ids}, ids / 2, [], object()):
            run.saw(wrong)
        run.saw(padded, attention_mask=padded > 0)
        run.saw(padded, labels=np.where((padded > 3) & (padded != 21), padded, -100))
        run.saw([[1, 2, 3], [4]])
        assert next(iter(run.watch([(ids, ids)])))[0] is ids and len(run.watch([1, 2])) == 2
    assert column(ledger, "SELECT (processed_tokens, seen_unique_tokens) FROM runs") == [
        (114, None)
    ]
    assert caplog.text.count("could not record a batch") == 1
    assert "dataset" in ledger.check_run("r").not_checked["replayed_data"]


@pytest.mark.slow
def test_a_shuffled_run_is_not_traced_as_if_it_read_in_order(ledger, export, tmp_path):
    train(ledger, export, np.random.default_rng(0).permutation(batches_of(export / "train.bin")))
    assert not findings(ledger)
    with pytest.raises(LedgerError, match="not what stands there"):
        ledger.batch("r", 7)
    ledger.export("web", tmp_path / "m", "megatron", context_length=64)
    ledger.add_run("m", export=tmp_path / "m", batch_sequences=4, steps=9)
    with pytest.raises(LedgerError, match="Megatron shuffles"):
        ledger.batch("m", 7)
    assert ledger.batch("m", 7, in_order=True) == ledger.batch("r", 7, in_order=True)


def test_logged_tokens_win_and_a_validation_loss_is_of_the_runs_own_split(ingest, ledger):
    made = ingest([prose(n) for n in range(20)], split="80/20")
    for name, said in (("r", {}), ("other", {"eval_set": "wiki"})):
        with ledger.start_run(name, dataset="web", batch_tokens=100, **said) as run:
            for step in (10, 20):
                run.log(step, tokens=50 * step, val_loss=3)
    assert column(ledger, "SELECT (processed_tokens, processed_tokens_kind, eval_set) FROM runs ORDER BY run") == [
        (1000, "logged", "wiki"),
        (1000, "logged", f"web@{made.revision[:12]}:validation"),
    ]  # fmt: skip
    assert "100 tokens, but 50 a step" in findings(ledger)["batch_differs"]


@pytest.mark.slow
def test_a_lineage_carries_tokens_compute_epochs_licences_and_leaks(ingest, ledger):
    ingest(
        [{"text": "a" * 999 + " " + prose(1, 30), "license": "GPL-3.0", "source": "forum"}], "web"
    )
    ingest([{"text": "b" * 100, "license": "MIT"}], "books")
    ledger.audit("web", [{"question": prose(1, 30)}])
    ledger.add_run("base", dataset="web", params=10, batch_tokens=100, steps=50)
    with ledger.start_run(
        "cooldown", init_from="base@40", dataset="web", params=10, batch_tokens=100
    ) as run:
        for step in (45, 50):  # It counts on from its parent's step.
            run.log(step, train_loss=3)
    ledger.add_run("anneal", init_from="cooldown", dataset="books", params=10, tokens=300)
    facts = "SELECT (run, parent_run, processed_tokens, lineage_tokens, lineage_flops) FROM runs ORDER BY run"
    assert column(ledger, facts) == [
        ("anneal", "cooldown", 300, 5300, 318_000),
        ("base", None, 5000, 5000, 300_000),
        ("cooldown", "base", 1000, 5000, 300_000),
    ]
    epochs = "SELECT epochs FROM lineage_datasets WHERE run = 'anneal' ORDER BY name"
    assert column(ledger, epochs) == pytest.approx([3, 5000 / 1179])
    assert [tuple(row.values()) for row in ledger.sql("run_licenses", {"run": "anneal"})] == [
        ("GPL-3.0", 5000),
        ("MIT", 300),
    ]
    assert len(ledger.sql("runs_that_saw_source", {"source": "forum"})) == 3
    assert "leaking_dataset" in [each.check for each in ledger.check_run("anneal").findings]
    ledger.amend_run("base", batch_tokens=200)
    assert column(ledger, "SELECT lineage_tokens FROM runs WHERE run = 'anneal'") == [9300]
    for wrong, cause in (("anneal", "stage of itself"), ("nosuch", "no run")):
        with pytest.raises(LedgerError, match=cause):
            ledger.amend_run("base", init_from=wrong)
    with pytest.raises(LedgerError, match="only 50 steps"):
        ledger.add_run("late", init_from="base@51")
    with pytest.raises(LedgerError, match="Archive that one too"):
        ledger.archive_run("base")
