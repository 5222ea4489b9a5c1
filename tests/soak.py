"""Kill ingest, audit and run logging at random moments, and check the ledger after each kill.

Usage: python tests/soak.py [KILLS [SEED]]
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from conftest import column, jsonl, prose

from dataledger import Execution, Ledger

STEPS = 20_000
SETTINGS = {"tokenizer": "bytes", "split": "90/5/5"}
TRAINER = f"""
import os, sys, dataledger
with dataledger.Ledger(sys.argv[1]).start_run("run", dataset="web", params=1e6, batch_tokens=8, resume=True) as run:
    for step in range(1, {STEPS + 1}):
        run.log(step, train_loss=1 / step)
        os.write(1, b".")
"""


class Soak:
    """Inputs large enough for worker processes, and what undisturbed commands make of them."""

    def __init__(self, folder):
        self.folder, self.files = folder, folder / "in"
        for n in range(3):
            texts = [prose(i) + "." * 8000 + str(n) for i in range(500 * n, 500 * n + 600)]
            jsonl(self.files / f"{n}.jsonl", texts)
        self.quiz = jsonl(folder / "quiz.jsonl", [prose(i, 20) for i in range(0, 2000, 100)])
        self.revision = Ledger(folder / "ingested").ingest(self.files, "web", **SETTINGS).revision
        self.child = self.fresh("audit").audit("web", self.quiz, drop_to="clean").child["revision"]
        self.seconds = {kind: self.timed(kind) for kind in ("ingest", "audit", "logging")}

    def fresh(self, kind):
        shutil.rmtree(path := self.folder / "ledger", ignore_errors=True)
        if kind != "ingest":
            shutil.copytree(self.folder / "ingested", path, symlinks=True)
        return Ledger(path, Execution(workers=1))

    def start(self, kind, ledger):
        cli = ["-m", "dataledger", "--ledger", ledger.path]
        flags = [f"--{key}={value}" for key, value in SETTINGS.items()]
        words = {
            "ingest": [*cli, "ingest", self.files, "--name=web", "--workers=2", *flags],
            "audit": [*cli, "audit", "web", "--against", self.quiz, "--drop-to=clean"],
            "logging": ["-c", TRAINER, ledger.path],
        }
        with (self.folder / "output").open("wb") as output:
            return subprocess.Popen([sys.executable, *words[kind]], stdout=output, process_group=0)

    def timed(self, kind):
        ledger, start = self.fresh(kind), time.monotonic()
        assert self.start(kind, ledger).wait() == 0
        return time.monotonic() - start

    def kill(self, kind, draw):
        """Kill one command, verify, run it again and compare. False if it ended too soon."""
        ledger = self.fresh(kind)
        process = self.start(kind, ledger)
        time.sleep(draw.uniform(0.05, 1) * self.seconds[kind])
        if process.poll() is not None:
            return False
        draw.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.wait()
        if (ledger.path / "format.json").exists():
            assert ledger.verify().problems == []
            if draw.random() < 0.3:
                ledger.gc()
        if kind == "ingest":
            assert ledger.ingest(self.files, "web", **SETTINGS).revision == self.revision
        elif kind == "audit":
            assert ledger.audit("web", self.quiz, drop_to="clean").child["revision"] == self.child
        else:
            acknowledged = (self.folder / "output").stat().st_size
            assert column(ledger, "SELECT count(*) FROM metrics")[0] >= acknowledged
            assert self.start(kind, ledger).wait() == 0
            logged = "SELECT (status, steps, (SELECT count(*) FROM metrics)) FROM runs"
            assert column(ledger, logged) == [("finished", STEPS, STEPS)]
        assert ledger.verify().problems == []
        return True


def soak(folder, kills, seed):
    run, draw, done = Soak(folder), random.Random(seed), Counter()
    while done.total() < kills:
        kind = ("ingest", "audit", "ingest", "logging")[done.total() % 4]
        done[kind] += run.kill(kind, draw)
    return done


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *[200, 0][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as work:
        print(f"The ledger survived every kill: {dict(soak(Path(work), kills, seed))}")
