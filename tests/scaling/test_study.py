"""The sample study's trainer, with real PyTorch, and the results that it left."""

import csv
import math
import os
import subprocess
import sys

import pytest
from conftest import SAMPLES, column, prose

STUDY = SAMPLES / "study"


def test_a_planned_run_is_trained_as_planned(ingest, ledger, tmp_path):
    pytest.importorskip("torch")
    ingest([prose(n, 30) for n in range(600)], split="90/10/0")
    exported = ledger.export("web", tmp_path / "tokens", "bin")
    plan = ledger.study("web", context_length=16, seeds=1).runs[2]
    with (tmp_path / "plan.csv").open("w") as file:
        csv.writer(file).writerows([plan.keys(), plan.values()])
    ledger.import_runs(tmp_path / "plan.csv")
    command = [sys.executable, STUDY / "train.py", plan["run"], tmp_path / "tokens"]
    subprocess.run(command, env=os.environ | {"DATALEDGER_HOME": str(ledger.path)}, check=True)
    found = ledger.show_run(plan["run"])
    assert [found.run[key] for key in ("status", "params", "steps", "unique_tokens")] == [
        *("finished", plan["params"], plan["steps"], exported["splits"]["train"]["tokens"])
    ]
    first, *_, last = found.curves["val_loss"].values()
    assert last < min(first, math.log(21)), "it has learnt at least which 21 tokens occur"


@pytest.mark.slow
def test_check_finds_the_overfitted_runs_and_not_the_healthy_ones(ledger):
    ledger.import_runs([STUDY / "runs.csv", STUDY / "curves.csv"])
    found = {
        run["run"]: {f.check for f in ledger.check_run(run["run"]).findings}
        for run in ledger.runs()
    }
    overfitted = [run for run, checks in found.items() if "overfitting" in checks]
    assert (
        overfitted
        == column(ledger, "SELECT run FROM runs WHERE val_loss > 1.02 * best_val_loss ORDER BY 1")
        != []
    )
    assert not any(found[run] for run in column(ledger, "SELECT run FROM runs WHERE epochs < 0.5"))
