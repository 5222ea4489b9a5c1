"""Sharing out a stream, progress by bytes, and the profile."""

import gzip
import os
import pickle
import pty
import re
import subprocess
import sys
from contextlib import suppress

import cloudpickle
import pyarrow as pa
import pytest
from conftest import jsonl, prose

from dataledger import Execution, Ledger
from dataledger.engine import gauge, start
from dataledger.execution import ByteCount
from dataledger.readers import Options, blocks, source
from dataledger.readers.discovery import discover
from dataledger.revisions.ingest import ingest as ingesting
from dataledger.revisions.ingest import scan


@pytest.fixture
def stream(tmp_path):
    plain = jsonl(tmp_path / "plain.jsonl", [prose(n % 250) for n in range(300)])
    (path := tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    return path


def test_a_stream_is_decompressed_once_and_its_blocks_are_shared(
    stream, ingest, tmp_path, small_blocks, monkeypatch
):
    expected, sizes, spooled = ingest(stream).revision, [], []
    small_blocks()
    monkeypatch.setattr(start, "INLINE_BYTES", 0)
    monkeypatch.setattr(
        ingesting, "started", lambda execution, size, _: start.started(execution, size)
    )
    reading, staging = source._Checked.readinto, scan._spooled
    monkeypatch.setattr(
        source._Checked, "readinto", lambda *a: sizes.append(reading(*a)) or sizes[-1]
    )
    monkeypatch.setattr(scan, "_spooled", lambda *a: spooled.append(a[-1]) or staging(*a))
    ledger = Ledger(tmp_path / "shared", Execution(workers=3, memory_limit="4GB"))
    assert ledger.ingest(stream, "web", tokenizer="bytes", split="100/0/0").revision == expected
    content = (tmp_path / "plain.jsonl").stat().st_size
    assert content <= sum(sizes) < 2 * content  # Its start is read for its format too.
    assert len(spooled) == len(set(spooled)) >= 6


def test_a_spooled_block_of_arrow_holds_only_its_own_rows(tmp_path, monkeypatch):
    from dataledger.readers import arrow

    monkeypatch.setattr(arrow, "BLOCK_BYTES", 1)
    table = pa.table({"text": [prose(n, 10) for n in range(2560)]})
    with pa.ipc.new_stream(tmp_path / "in.arrow", table.schema) as writer:
        writer.write_table(table)
    [file] = discover([str(tmp_path / "in.arrow")], None).sources
    spooled = [cloudpickle.dumps(block) for block in blocks(file, Options())]
    assert [record for data in spooled for record in pickle.loads(data)()] == table.to_pylist()
    assert sum(map(len, spooled)) < 1.2 * table.nbytes


@pytest.mark.slow
def test_progress_goes_by_bytes_within_one_stream(tmp_path, small_blocks, monkeypatch):
    small_blocks()
    monkeypatch.setattr(gauge, "_SECONDS", 0.001)
    plain = jsonl(
        tmp_path / "plain.jsonl",
        [{"text": prose(n), "pad": os.urandom(20_000).hex()} for n in range(100)],
    )
    (path := tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    reports = []
    execution = Execution(workers=1, progress=lambda *report: reports.append(report))
    Ledger(tmp_path / "ledger", execution).ingest(path, "web", tokenizer="bytes")
    done, totals = zip(*(report[1:] for report in reports if report[0] == "scan"), strict=True)
    assert set(totals) == {path.stat().st_size} and isinstance(totals[0], ByteCount)
    assert (
        list(done) == sorted(done) and (done[0], done[-1]) == (0, totals[0]) and len(set(done)) > 2
    )


@pytest.mark.slow
def test_a_terminal_shows_bytes_and_the_time_left(ledger, stream):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dataledger", "--ledger", ledger.path, "ingest", stream]
    env, shown = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen([*command, "--name=web", "--tokenizer=bytes"], stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    assert re.search(r"scan .* of [\d.]+ kB.* left", shown.decode())


def test_the_profile_is_kept_with_the_ingest(ledger, ingest, cli, stream):
    made = ingest(stream)
    stages = {each["stage"]: each for each in cli("show", "web", "--profile", "--json")["profile"]}
    assert {name: each["seconds"] for name, each in stages.items()}.items() <= made.seconds.items()
    assert stages["scan"]["driver_peak_bytes"] > 10e6 and stages["scan"]["files_opened"] > 0
    if sys.platform == "linux":
        assert stages["hash inputs"]["bytes_read"] >= stream.stat().st_size
        assert stages["write shards"]["bytes_written"] >= made.manifest["shards"][0]["bytes"]
    assert re.search(r"(?s)driver MB.*\nscan +[\d.]+ .*\nall ", cli("show", "web", "--profile"))
    ledger.derive("web", "half", tokens=50_000)
    assert "has no profile" in cli("show", "half", "--profile")
