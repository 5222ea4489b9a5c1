import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import column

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
