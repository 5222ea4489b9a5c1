"""Kill each command that changes a ledger at random moments, and check the ledger after each kill.

Usage: python tests/soak.py [KILLS [SEED]]
"""

import gzip
import hashlib
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
from click.testing import CliRunner
from conftest import column, jsonl, prose

from dataledger import Ledger
from dataledger.cli import main

STEPS = 20_000
SETTINGS = {"tokenizer": "bytes", "split": "90/5/5"}
SCORE = """from dataledger import steps

@steps.score
def size(docs):
    return docs["text"].str.len_chars()
"""
FACTS = [
    "SELECT name, revision, is_latest, retired FROM datasets",
    "FROM token_counts",
    "SELECT revision, count(*), sum(hash(text, split)) FROM documents GROUP BY ALL",
    "SELECT revision, count(*), sum(value) FROM scores GROUP BY ALL",
    "FROM repeated_spans",
    "SELECT revision, eval_set, leaked, partial FROM audits",
    "SELECT export_id FROM exports",
    "SELECT documents FROM takedowns",
]
_forks = multiprocessing.get_context("forkserver")  # So that few kills fall within the imports.
_forks.set_forkserver_preload(["soak", "polars", "duckdb", "dataledger.ledger", "soak_kernels"])


def commands(folder):
    """Each starts from the same ledger, but for the ingests, which start from none."""
    settings = ["--name=web", *(f"--{key}={value}" for key, value in SETTINGS.items())]
    return {
        "ingest": ["ingest", folder / "in", "--workers=2", *settings],
        "ingest a stream": ["ingest", folder / "stream.jsonl.gz", "--workers=2", *settings],
        "append": ["ingest", folder / "more.jsonl", "--name=web", "--append"],
        "audit": ["audit", "web", "--against", folder / "quiz.jsonl", "--drop-to=clean"],
        "derive": ["derive", "web", "--name=part", "--tokens=100k"],
        "derive by steps": ["derive", "web", "--name=part", "--step=length(min_words=30)"],
        "cut spans": ["derive", "web", "--name=part", "--spans", "--clean-splits"],
        "score": ["score", "web", f"--step={folder}/mine.py:size"],
        "spans": ["spans", "web"],
        "mix": ["mix", "web=2", "books=1", "--name=blend"],
        "export": ["export", "web", "--format=megatron", "--eod=none", "--context-length=64", "--out", folder / "ledger-out" / "web"],
        "pull": ["pull", folder / "theirs", "--with-data"],
        "takedown": ["takedown", "--where", "source_id = 'd7'", "--reason=asked", "--yes"],
        "logging": None,
    }  # fmt: skip


def _train(path):
    with Ledger(path).start_run(
        "run", dataset="web", params=1e6, batch_tokens=8, resume=True
    ) as run:
        for step in range(1, STEPS + 1):
            run.log(step, train_loss=1 / step)
            os.write(1, b".")


def _child(path, words, output):
    os.setpgid(0, 0)
    for stream in (1, 2):
        os.dup2(os.open(output if stream == 1 else os.devnull, os.O_WRONLY | os.O_CREAT), stream)
    if words:
        main(["--ledger", str(path), *map(str, words)])
    else:
        _train(path)


def _write_inputs(folder):
    """The ingests' are large enough for workers, and the ledger's for an index and a merge."""
    for n in range(3):
        texts = [prose(i) + "." * 8000 + str(n) for i in range(500 * n, 500 * n + 600)]
        jsonl(folder / "in" / f"{n}.jsonl", texts)
    lines = b"".join(path.read_bytes() for path in sorted((folder / "in").iterdir()))
    padding = jsonl(folder / "padding", [{"text": "x", "unused": os.urandom(50_000).hex()}] * 90)
    (folder / "stream.jsonl.gz").write_bytes(gzip.compress(lines + padding.read_bytes(), 1))
    texts = [prose(i, 20 + i % 20) + f" {prose('common', 60)}" * (i % 50 == 1) for i in range(2500)]
    ours = Ledger(folder / "start")
    ours.ingest(jsonl(folder / "web.jsonl", texts), "web", **SETTINGS)
    for n in range(8):
        ours.ingest(
            jsonl(folder / f"{n}.jsonl", [{"text": prose(f"{n} {i}", 20)} for i in range(5)]),
            "web",
            append=True,
        )
    books = [{"text": text} for text in (*texts[10:60], *(prose(-i) for i in range(3000, 3100)))]
    ours.ingest(jsonl(folder / "books.jsonl", books), "books", **SETTINGS)
    more = [{"text": f"{text} more"} for text in (*texts[100:120], prose("new"))]
    theirs = Ledger(shutil.copytree(ours.path, folder / "theirs", symlinks=True))
    theirs.ingest(jsonl(folder / "more.jsonl", more), "web", append=True)
    theirs.derive("web", "half", tokens="200k")
    jsonl(folder / "quiz.jsonl", [prose(i, 20) for i in range(0, 2000, 100)])
    (folder / "mine.py").write_text(SCORE)


class Soak:
    """Knows how long each command takes undisturbed, and what it leaves."""

    def __init__(self, folder, kinds):
        _write_inputs(folder)
        self.folder, self.commands, self.seconds, self.expected = folder, commands(folder), {}, {}
        for kind in kinds:
            ledger = self.fresh(kind)
            process, start = self.start(kind, ledger), time.monotonic()
            process.join()
            assert process.exitcode == 0, kind
            self.seconds[kind], self.expected[kind] = time.monotonic() - start, self.state(ledger)

    def fresh(self, kind):
        for name in ("ledger", "ledger-out"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        if not kind.startswith("ingest"):
            shutil.copytree(self.folder / "start", self.folder / "ledger", symlinks=True)
        return Ledger(self.folder / "ledger")

    def start(self, kind, ledger):
        (output := self.folder / "output").write_bytes(b"")
        process = _forks.Process(target=_child, args=(ledger.path, self.commands[kind], output))
        process.start()
        return process

    def state(self, ledger):
        with ledger.connect() as db:
            facts = [db.execute(f"{query} ORDER BY ALL").fetchall() for query in FACTS]
        exported = sorted(self.folder.glob("ledger-out/web/*"))
        state = [facts, [hashlib.sha256(path.read_bytes()).digest() for path in exported]]
        if facts[-1]:
            stored = (pq.read_table(path)["text"] for path in ledger.path.glob("shards/*.parquet"))
            assert not any(prose(7, 27) in texts.to_pylist() for texts in stored)
        return state

    def check_log(self, ledger):
        acknowledged = (self.folder / "output").stat().st_size
        assert column(ledger, "SELECT count(*) FROM metrics")[0] >= acknowledged
        self.start("logging", ledger).join()
        logged = "SELECT (status, steps, (SELECT count(*) FROM metrics)) FROM runs"
        assert column(ledger, logged) == [("finished", STEPS, STEPS)]

    def kill(self, kind, draw):
        """Kill one command, verify, run it again and compare. False if it ended too soon."""
        ledger = self.fresh(kind)
        process = self.start(kind, ledger)
        process.join(draw.uniform(0.02, 1) * self.seconds[kind])
        with suppress(ProcessLookupError):
            if process.is_alive():
                draw.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.join()
        if process.exitcode != -signal.SIGKILL:
            return False
        if (ledger.path / "format.json").exists():
            assert ledger.verify().problems == [], kind
            if draw.random() < 0.3:
                ledger.gc()
        if words := self.commands[kind]:
            again = CliRunner().invoke(
                main,
                [
                    "--ledger",
                    *map(str, [ledger.path, *words, *["--workers=1"] * kind.startswith("ingest")]),
                ],
            )
            assert isinstance(again.exception, SystemExit | None), again.exc_info
            assert self.state(ledger) == self.expected[kind], (kind, again.output)
        else:
            self.check_log(ledger)
        assert ledger.verify().problems == [], kind
        return True


def soak(folder, kills, seed, kinds=None):
    """The commands take turns. The ingests, which are slow, miss every other round."""
    kinds, draw, done = kinds or list(commands(folder))[:kills], random.Random(seed), Counter()
    run, turns = Soak(folder, kinds), [*kinds, *kinds[2:]]
    while done.total() < kills:
        kind = turns[done.total() % len(turns)]
        done[kind] += run.kill(kind, draw)
    return done


def _lane(kills, seed):
    with tempfile.TemporaryDirectory() as work:
        return soak(Path(work), kills, seed)


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *[200, 0][len(sys.argv) - 1 :]]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as lanes:
        done = lanes.map(_lane, [kills // 2, kills - kills // 2], [2 * seed, 2 * seed + 1])
        print(f"The ledger survived every kill: {dict(sum(done, Counter()))}")
