"""What the benchmarks share: timing a whole process, peers in their own venvs, and the verdicts."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PEERS = Path.home() / ".cache" / "dataledger-benchmarks"
CORES = 2
_missed = []


@dataclass
class Measured:
    seconds: float
    peak_bytes: int
    output: str
    own_cpu_seconds: float
    cpu_seconds: float
    """With its children's."""
    peak_own_bytes: int
    """Less the pages of mapped files, which the system can take back."""

    @property
    def result(self):
        return json.loads(self.output)


def arguments(doc, **flags):
    """Parse --data and some on/off flags, and keep this process and its children on CORES cores."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of public data")
    for flag, text in flags.items():
        parser.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=text)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    return parser.parse_args()


def measured(command, env=None, codes=(0,)):
    """Wall time from start to exit, and the peak of the summed resident memory of its processes."""
    os.sync()  # Or a run that flushes its own files would wait for the last one's too.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start, peak, own = time.perf_counter(), 0, 0
        process = psutil.Popen(
            [*map(str, command)], stdout=out, stderr=err, env=os.environ | (env or {})
        )
        done = threading.Event()

        def watch():
            nonlocal peak, own
            while not done.wait(0.2):
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    memory = [each.memory_info() for each in family]
                    peak = max(peak, sum(each.rss for each in memory))
                    own = max(own, sum(each.rss - getattr(each, "shared", 0) for each in memory))

        threading.Thread(target=watch, daemon=True).start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds, times = time.perf_counter() - start, process.cpu_times()
        done.set()
        code = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        out.seek(0)
        err.seek(0)
        if code not in codes:
            sys.exit(f"{command} failed:\n{err.read()[-3000:]}")
        return Measured(seconds, peak, out.read(), sum(times[:2]), sum(times[:4]), own)


def dataledger(ledger, *words):
    command = [sys.executable, "-m", "dataledger", "--ledger", ledger, *words, "--json"]
    return measured(command, codes=(0, 3))


def median(runs):
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def peer(name, *requirements, base=sys.executable):
    """The Python of a venv that holds a peer, made on first use."""
    python = PEERS / name / "bin" / "python"
    if not (done := PEERS / name / "installed").exists():
        subprocess.run([base, "-m", "venv", "--clear", PEERS / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        done.touch()
    return python


def target(what, value, *, most=None, least=None):
    met = (most is None or value <= most) and (least is None or value >= least)
    bound = f"at most {most:g}" if least is None else f"at least {least:g}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {value:.4g} ({bound})", flush=True)
    _missed.extend([] if met else [what])


def finish():
    sys.exit(1 if _missed else 0)
