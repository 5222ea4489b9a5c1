"""Kills, interrupts, full disks, changing inputs and other commands at the same time."""

import gzip
import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
import soak
from conftest import column, jsonl, prose

from dataledger import Execution, InputError, Ledger, UsageError
from dataledger.revisions.ingest import parts, scan


def started(ledger, path, *flags, **options):
    command = [sys.executable, "-m", "dataledger", "--ledger", ledger.path, "ingest", path]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    flags = ["--name=web", "--tokenizer=bytes", "--split=100", *flags]
    return subprocess.Popen([*command, *flags], process_group=0, **pipes, **options)


def once_a_part_is_done(ledger, process):
    while not list(ledger.path.glob("scratch/*/*-0*.json")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """One file of five blocks, and its revision id."""
    folder = tmp_path_factory.mktemp("large")
    path = jsonl(folder / "a.jsonl", [prose(i % 1900) + "." * 40_000 for i in range(2000)])
    return path, Ledger(folder / "l").ingest(path, "web", tokenizer="bytes", split="100").revision


@pytest.mark.slow
def test_an_append_a_takedown_and_a_logger_survive_a_kill(tmp_path):
    kinds = ["append", "takedown", "logging"]
    assert soak.soak(tmp_path, kills=3, seed=1, kinds=kinds) == dict.fromkeys(kinds, 1)


@pytest.mark.soak
def test_seeded_kills(tmp_path):
    kinds = soak.commands(tmp_path)
    assert soak.soak(tmp_path, kills=len(kinds), seed=1) == dict.fromkeys(kinds, 1)


@pytest.mark.slow
def test_ctrl_c_stops_every_process_and_the_rerun_resumes(ledger, large, ingest, caplog):
    process = started(ledger, large[0], "--workers=2")
    once_a_part_is_done(ledger, process)
    family = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 1
    left = psutil.wait_procs(family, timeout=3)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
    assert ledger.datasets() == []
    ledger.execution = Execution(workers=1)
    assert ingest(large[0]).revision == large[1]
    assert "Resumed" in caplog.text and not list(ledger.path.glob("scratch/*"))


@pytest.mark.slow
def test_gc_spares_a_running_ingest_and_clears_a_dead_one(ledger, large, ingest):
    process = started(ledger, large[0])
    once_a_part_is_done(ledger, process)
    os.killpg(process.pid, signal.SIGSTOP)
    before = set(ledger.path.rglob("*"))
    assert ledger.gc() == {"files": 0, "bytes": 0, "busy": True, "dry_run": False}
    assert before <= set(ledger.path.rglob("*"))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert ledger.gc()["bytes"] > 10**7 and not list(ledger.path.glob("scratch/*"))
    assert ingest(large[0]).revision == large[1]


@pytest.mark.parametrize("packed", [False, True])
def test_finished_blocks_of_one_file_are_not_measured_again(
    ingest, tmp_path, small_blocks, monkeypatch, packed
):
    small_blocks()
    path = jsonl(tmp_path / "a.jsonl", [prose(i) for i in range(60)])
    if packed:
        (path := tmp_path / "a.jsonl.gz").write_bytes(
            gzip.compress(path.with_suffix("").read_bytes())
        )
    measure, seen, stop = parts.measure, [], [20]

    def counting(job, reads, facts):
        if len(seen) >= stop[0]:
            raise KeyboardInterrupt
        seen.extend(read.document.id for read in reads)
        return measure(job, reads, facts)

    monkeypatch.setattr(parts, "measure", counting)
    with pytest.raises(KeyboardInterrupt):
        ingest(path)
    stop[0], first = 1000, seen.copy()
    ingest(path, seed=1)
    assert len(seen) == len(first) + 60, "other settings reuse nothing"
    seen[:] = first
    assert ingest(path).documents == 60
    assert sorted(seen) == sorted(f"d{i}" for i in range(60))


@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.soak), 2])
@pytest.mark.slow
def test_a_full_disk_is_a_clear_error(ledger, large, ingest, workers):
    ingest(["kept"], "before")
    limit = (1 << 20, 1 << 20)
    process = started(
        ledger,
        large[0],
        f"--workers={workers}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    message = process.communicate()[1]
    assert process.returncode == 1 and message.startswith("Error: The disk is full"), message
    assert ledger.verify().ok and column(ledger, "SELECT name FROM datasets") == ["before"]


def test_an_input_that_changes_while_it_is_read(ingest, ledger, tmp_path, monkeypatch):
    path, scanning = jsonl(tmp_path / "a.jsonl", ["one", "two"]), scan._small_files

    def meanwhile(*task):
        jsonl(path, ["one", "two", "three"])
        return scanning(*task)

    monkeypatch.setattr(scan, "_small_files", meanwhile)
    with pytest.raises(InputError, match="changed while it was being read"):
        ingest(path)
    assert ledger.datasets() == [] and ledger.verify().ok


@pytest.mark.slow
def test_four_ingests_at_once_all_land(ledger, tmp_path):
    paths = [jsonl(tmp_path / f"{n}.jsonl", [prose(n % 3), prose(9)]) for n in range(4)]
    processes = [started(ledger, path, f"--name={path.stem}") for path in paths]
    assert [process.wait() for process in processes] == [0] * 4
    assert column(ledger, "SELECT name FROM datasets ORDER BY 1") == list("0123")
    assert column(ledger, "SELECT count(*) FROM documents") == [6] and ledger.verify().ok


def test_partitioning_for_little_memory_changes_nothing(ingest, tmp_path, monkeypatch):
    path = jsonl(tmp_path / "a.jsonl", [f"{prose(i % 150)} {i % 290}" for i in range(300)])
    roomy = Ledger(tmp_path / "roomy").ingest(path, "web", tokenizer="bytes", split="100")
    monkeypatch.setattr(Execution, "task_memory", 5000)
    assert (ingest(path).revision, roomy.documents) == (roomy.revision, 150)


def test_two_ledgers_share_a_store(ingest, ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = "it's [a] store?"
    ingest(["one"], store=store)
    ingest(["two"], append=True)
    other = Ledger(tmp_path / "other")
    other.ingest(jsonl(tmp_path / "b.jsonl", ["three"]), "b", tokenizer="bytes", store=store)
    monkeypatch.chdir("/")
    other.retire("b")
    assert other.gc()["files"] == 1 and not list(ledger.path.glob("shards/*"))
    assert column(ledger, "SELECT DISTINCT text FROM documents ORDER BY 1") == ["one", "two"]
    with pytest.raises(UsageError, match="no credentials"):
        ingest(["one"], store="s3://key:secret@127.0.0.1/x")
