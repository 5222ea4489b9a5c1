import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import column, prose, tokenizer_file

from dataledger import LedgerError

OPENING = "import os, sys, dataledger; ledger = dataledger.Ledger(sys.argv[1])\n"


def training(ledger, script, *args, **more):
    return subprocess.Popen([sys.executable, "-c", OPENING + script, ledger.path, *args], **more)


def test_a_live_run_is_queryable_and_its_batch_may_change(ingest, ledger, tmp_path):
    ingest(["a" * 1000])
    (tmp_path / "model.pt").write_bytes(b"weights")
    with ledger.start_run("r", dataset="web", params=60e6, batch_tokens=100, seed=1) as run:
        run.log(5, train_loss=np.float32(3))
        assert column(ledger, "SELECT (status, processed_tokens) FROM runs") == [("running", 500)]
        run.log(6, batch_tokens=250)
        run.log(9, {"task/score": 0.5}, train_loss=2, val_loss=2.5)
        run.checkpoint(tmp_path / "model.pt", 9)
        run.update(hardware="one laptop")
    found = ledger.show_run("r")
    assert [found.run[key] for key in ("status", "epochs", "hardware")] == [
        "finished",
        1.5,
        "one laptop",
    ]
    assert [(row["last_step"], row["train_loss"]) for row in found.epochs] == [(7, 3), (9, 2)]
    assert found.checkpoints[0]["sha256"] == hashlib.sha256(b"weights").hexdigest()
    assert found.run["tokens_per_second"] > 0
    with pytest.raises(LedgerError, match="is finished"):
        ledger.start_run("r")


def test_a_kill_loses_nothing_and_a_resume_counts_no_step_twice(ledger):
    script = """
run = ledger.start_run("r", batch_tokens=10, params=5)
for step in range(1, 81):
    run.log(step, train_loss=9)
assert not {"duckdb", "numpy", "pyarrow"} & set(sys.modules)
os.kill(os.getpid(), 9)
"""
    assert training(ledger, script).wait() == -9
    with next((ledger.path / "live").iterdir()).open("a") as log:
        log.write('[81,{"train_lo')
    assert column(ledger, "SELECT (status, steps) FROM runs") == [("interrupted", 80)]
    with pytest.raises(LedgerError, match="another params"):
        ledger.start_run("r", params=6)
    with ledger.start_run("r", batch_tokens=10) as run:
        assert run.resumed_from == 80
        for step in range(51, 71):
            run.log(step, train_loss=1)
    assert column(ledger, "SELECT value FROM metrics ORDER BY step") == [9] * 50 + [1] * 20
    assert column(ledger, "SELECT processed_tokens FROM runs") == [700]


def test_nothing_is_raised_into_training(ledger, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    with pytest.raises(ZeroDivisionError), ledger.start_run("r") as run:
        run.log(1, a=1, text="hello", many=np.ones(3))
        run.log("soon", a=5)
        run.checkpoint("/nowhere")
        run.update(params="many")
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", full)
            run.log(2, a=2)
        run.log(3, a=3)
        print(1 / 0)
    run.log(4, a=4)
    assert column(ledger, "SELECT value FROM metrics ORDER BY step") == [1, 2, 3]
    assert column(ledger, "SELECT status FROM runs") == ["failed"]
    assert "No space left" in caplog.text


def test_only_rank_zero_writes(ledger, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    with ledger.start_run("r") as run:
        run.log(1, train_loss=1)
    assert not ledger.path.exists()


@pytest.mark.slow
def test_sixteen_loggers_beside_an_open_database(ingest, ledger):
    ingest(["a"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hold = "import duckdb; db = duckdb.connect(ledger.path / 'ledger.duckdb'); print(flush=True); input()"
    script = """
with ledger.start_run(sys.argv[2], dataset="web") as run:
    for step in range(500):
        run.log(step, a=step, b=1)
"""
    with training(ledger, hold, **pipes) as holder:
        holder.stdout.readline()
        loggers = [training(ledger, script, f"r{n}") for n in range(16)]
        while any(logger.poll() is None for logger in loggers):
            ledger.runs()
        holder.communicate(b"\n")
    assert [logger.returncode for logger in loggers] == [0] * 16
    assert column(ledger, "SELECT count(*) FROM metrics GROUP BY run") == [1000] * 16
    assert ledger.verify().ok


def test_a_worker_within_one_slurm_task_does_not_write(ledger, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("LOCAL_RANK", "1")
    ledger.start_run("r").finish()
    assert not ledger.path.exists()


def test_finish_keeps_its_status(ledger):
    run = ledger.start_run("r")
    with pytest.raises(LedgerError, match="one of: interrupted, failed, finished"):
        run.finish("crashed")
    run.finish("failed", seconds=0, params="many")
    assert column(ledger, "SELECT (status, seconds) FROM runs") == [("failed", 0)]


@pytest.mark.slow
def test_the_data_is_measured_outside_the_training_process(ingest, ledger, tmp_path):
    for name in ("a", "b"):
        ingest([prose(n, 10) for n in range(20)] + [name], name, split="80/20/0")
    (tmp_path / "words.json").write_bytes(tokenizer_file(["x"], []))
    script = """
import tokenizers
tokenizers.set_max_threads = None
before = dict(os.environ)
with ledger.start_run("r", dataset=["a", "b"], eval_set="a", tokenizer=sys.argv[2], batch_tokens=9) as run:
    run.log(1, val_loss=3)
    run.update(hardware="one laptop")
assert not {"duckdb", "numba", "pyarrow"} & set(sys.modules) and before == os.environ
"""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DATALEDGER", "TOKENIZERS"))
    }
    assert training(ledger, script, tmp_path / "words.json", env=environment).wait() == 0
    ledger.add_run(
        "same",
        dataset=["a", "b"],
        eval_set="a",
        tokenizer=tmp_path / "words.json",
        batch_tokens=9,
        steps=1,
        val_loss=3,
    )
    facts = (
        "SELECT DISTINCT (unique_tokens, unique_tokens_kind, eval_sha256, bits_per_byte) FROM runs"
    )
    [found] = column(ledger, facts)
    assert all(found) and found[1] == "not_deduplicated"


@pytest.mark.slow
def test_an_evaluation_set_is_known_by_its_texts(ingest, ledger):
    texts = [prose(n) for n in range(30)]
    for name, ordered in (("a", texts), ("b", texts[::-1])):
        ingest(ordered, name, split="80/20/0")
        ledger.add_run(name, dataset=name, eval_set=name, val_loss=3)
    ledger.audit("a")
    assert ledger.compare_runs("a", "b").comparable
    assert column(ledger, "SELECT count(*) FROM runs JOIN audits USING (eval_sha256)") == [2]
