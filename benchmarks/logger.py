"""The cost of `run.log` beside MLflow's, and of a query on a full ledger beside an empty one."""

import os
import tempfile
import time
from pathlib import Path

from harness import arguments, dataledger, finish, median, target

from dataledger import Ledger

RUNS, STEPS = 1000, 500


def microseconds(call, times):
    start = time.perf_counter()
    for step in range(times):
        call(step)
    return (time.perf_counter() - start) / times * 1e6


def main():
    arguments(__doc__)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.chdir(work)
        with Ledger(work / "log").start_run("r") as run:
            ours = microseconds(
                lambda s: run.log(s, train_loss=3.1 / (s + 1), grad_norm=0.8), 100_000
            )
        mlflow.set_tracking_uri(f"sqlite:///{work}/mlflow.db")
        with mlflow.start_run():
            theirs = microseconds(lambda s: mlflow.log_metric("train_loss", 3.1, step=s), 300)
        Ledger(work / "empty").add_run("one")
        full = Ledger(work / "full")
        for number in range(RUNS):
            with full.start_run(f"r{number}", params=1e6, batch_tokens=1024) as run:
                for step in range(STEPS):
                    run.log(step, train_loss=1 / (step + number + 1), grad_norm=step)
        query = "SELECT count(*), min(train_loss) FROM runs"
        catching_up = dataledger(work / "full", "sql", query).seconds
        timed = [
            [dataledger(work / name, "sql", query) for name in ("empty", "full")] for _ in range(7)
        ]
        empty, filled = (median(runs).seconds for runs in zip(*timed, strict=True))
        os.chdir("/")
    print(f"run.log {ours:.1f} µs; MLflow {theirs:.0f} µs")
    print(
        f"sql {empty:.2f} s on one run, {filled:.2f} s on {RUNS}; {catching_up:.1f} s to load them"
    )
    target("run.log, µs", ours, most=20)
    target("run.log over log_metric", ours / theirs, most=1 / 20)
    target("sql, full over empty", filled / empty, most=3)
    finish()


if __name__ == "__main__":
    main()
