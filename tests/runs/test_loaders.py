"""What real loaders did on two processes, against an exact count. CI runs it beside the Trainer."""

import json
import os
import subprocess
import sys

import pytest
from conftest import SHARED, column, needs_shared, prose

pytest.importorskip("torch")
import loaders

KINDS = list(set(loaders.FAULTS.values()))


def made_up(name):
    return [{"text": f"{prose(f'{name}{n}', 20 + n % 90)} {prose(n % 7, 8)}"} for n in range(800)]


@pytest.mark.parametrize(
    "is_real", [False, pytest.param(True, marks=[needs_shared, pytest.mark.soak])]
)
def test_each_fault_is_named_and_no_sound_loader_is(ledger, tmp_path, is_real):
    for number, name in enumerate(["web", "books"]):
        data = SHARED / f"corpus/corpus-0{number}.jsonl.zst" if is_real else made_up(name)
        ledger.ingest(data, name, tokenizer="gpt2" if is_real else "bytes", split="96/4")
    ledger.mix({"web": 3, "books": 1}, "blend")
    ledger.export("web", tmp_path / "web", "bin")
    ledger.export("blend", tmp_path / "parts", "bin", by_part=True)
    command = [sys.executable, loaders.__file__, tmp_path]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, str(rank)], env=loopback) for rank in range(2)]
    assert [each.wait() for each in ranks] == [0, 0]

    exact = json.loads((tmp_path / "exact.json").read_text())
    assert len(exact) == len(loaders.FAULTS) + loaders.SOUND
    named = "SELECT (run, finding) FROM run_findings WHERE list_contains(?, finding)"
    shared_passages = {("another corpus", "held_out_seen")}  # Real corpora have some.
    assert set(column(ledger, named, KINDS)) - shared_passages == set(loaders.FAULTS.items())
    measured = {row["run"]: row for row in ledger.runs()}
    assert {name: measured[name]["processed_tokens"] for name in exact} == {
        name: tokens for name, (tokens, _) in exact.items()
    }
    assert {name: measured[name]["seen_unique_tokens"] for name in exact} == pytest.approx(
        {name: unique for name, (_, unique) in exact.items()}, rel=0.01
    )
    assert not list(ledger.path.glob("live/*")) and ledger.verify().ok
