"""A user who may only read the ledger, and locks on NFS."""

import errno
import fcntl
import os

import pytest
from conftest import jsonl, prose
from reader import as_reader


@pytest.mark.slow
def test_a_reader_sees_a_live_run_and_exports(ingest, ledger, tmp_path):
    ingest([prose(1), prose(2)])
    with ledger.start_run("live", dataset="web") as run:
        run.log(1, train_loss=3.0)
        assert "running" in as_reader(ledger, "sql", "SELECT status FROM runs").stdout
    as_reader(ledger, "export", "web", "--format", "jsonl", "--out", tmp_path / "out")
    assert list((tmp_path / "out").rglob("*.jsonl*"))


def test_locks_keep_the_rules_of_nfs(ingest, ledger, monkeypatch):
    flock = fcntl.flock

    def on_nfs(file, mode):
        access = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
        if access == (os.O_WRONLY if mode & fcntl.LOCK_SH else os.O_RDONLY):
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, mode)

    monkeypatch.setattr(fcntl, "flock", on_nfs)
    ingest([prose(1)])
    with ledger.start_run("live", dataset="web"):
        assert ledger.sql("SELECT status FROM runs") == [{"status": "running"}]
    assert not ledger.gc()["busy"]


@pytest.mark.slow
def test_a_reader_audits_and_reports(ingest, ledger, tmp_path):
    ingest([prose(n) for n in range(20)], split="80/0/20")
    quiz = jsonl(tmp_path / "quiz.jsonl", [prose(n, 20) for n in range(20)])
    assert "not logged" in as_reader(ledger, "audit", "web", "--against", quiz, code=3).stderr
    ledger.audit("web", quiz)
    for words in (("report",), ("export", "web", "--format=jsonl")):
        assert "not logged" in as_reader(ledger, *words, "--out", tmp_path / words[0]).stderr
    assert "may only read" in as_reader(ledger, "retire", "web", code=1).stderr
