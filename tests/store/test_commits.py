"""A record is written only if it reads back, and the exit code says whether one was written."""

import errno
import json

import pytest
from conftest import column

from dataledger import LedgerError
from dataledger.cli import output
from dataledger.model.events import OverlapEvent, RunEvent, decoded
from dataledger.model.run import RunFacts
from dataledger.store.catalogue import generations
from dataledger.store.journal import Journal

LLAMA = {"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 8, "hidden_size": 512, "intermediate_size": 1365, "vocab_size": 1000}  # fmt: skip


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("key", ["intermediate_size", "hidden_size", "head_dim", "vocab_size"])
@pytest.mark.parametrize("size", [1365.33, float("nan"), float("inf"), -8, "512", True, 10**18])
def test_a_size_that_no_model_has_is_refused(ledger, tmp_path, key, size):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | {key: size}))
    with pytest.raises(LedgerError, match=r"config\.json"):
        ledger.add_run("odd", model_config=tmp_path / "config.json")
    assert not ledger.commits


def test_a_whole_size_written_as_a_float_is_read(ledger, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | {"intermediate_size": 1365.0}))
    assert ledger.add_run("r", model_config=tmp_path).run["params"] == 7_316_992


@pytest.mark.parametrize(
    "event",
    [RunEvent("r", RunFacts(params=1.5)), RunEvent("r", RunFacts(steps=float("nan"))), OverlapEvent(["a"], None)],
)  # fmt: skip
def test_no_record_is_written_that_cannot_be_read_back(tmp_path, event):
    journal = Journal(tmp_path)
    with pytest.raises(LedgerError, match="cannot be recorded"):
        journal.commit(lambda: [event])
    assert journal.last_number() == 0


@pytest.mark.parametrize("size", ["nan", "inf", -3, 10**30])
def test_a_stored_size_that_is_none_is_read_as_unknown(size):
    [event] = decoded([{"kind": "run", "run": "r", "facts": {"params": size, "steps": 4}}])
    assert (event.facts.params, event.facts.steps) == (None, 4)


@pytest.mark.slow
def test_a_change_succeeds_though_the_catalogue_has_no_room(ledger, cli, ingest, monkeypatch):
    ingest(["some text"])
    with monkeypatch.context() as patch:
        patch.setattr(generations, "_generate", full_disk)
        assert "is behind" in cli("run", "add", "r", "--params=1M")
        cli("run", "archive", "r")
        cli("run", "archive", "r", "--undo")
        cli("derive", "web", "--name=short", "--step=length(min_words=1)")
        cli("takedown", "--where=text = 'some text'", "--reason=asked", "--yes")
        assert column(ledger, "SELECT run FROM runs") == ["r"]
    assert column(ledger, "SELECT run FROM runs") == ["r"]


def test_a_failure_after_a_commit_has_its_own_exit_code(ledger, cli, monkeypatch):
    monkeypatch.setattr(output, "print_json", full_disk)
    assert "recorded a change" in cli("run", "add", "r", "--json", code=4)
    assert "disk is full" in cli("run", "show", "r", "--json", code=1)
