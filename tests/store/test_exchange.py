"""Pull and bundle."""

import io
import random
import zipfile

import pyarrow.parquet as pq
import pytest
from conftest import column, jsonl, prose

from dataledger import Ledger, LedgerError
from dataledger.store import journal

MARKER = prose("marker", 60)


def relations(ledger):
    names = ("runs", "epochs", "metrics", "predictions", "run_losses")
    return {name: ledger.sql(f"FROM {name} ORDER BY ALL") for name in names}


def work(folder, user, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "_user", lambda: user)
        ledger = Ledger(folder / user)
        corpus = [prose(seed + n) for n in range(9)] + [MARKER, f"{prose(seed - 1)} {MARKER}"]
        path = jsonl(folder / f"{user}.jsonl", corpus)
        ledger.ingest(path, "web", tokenizer="bytes", split="100", store=folder / f"{user}-store")
        ledger.audit("web", jsonl(folder / "quiz.jsonl", [MARKER]))
        ledger.spans("web")
        ledger.predict("chinchilla", 1e6, 1e7, record=user)
        with ledger.start_run(user, dataset="web", params=1e6, batch_tokens=999) as run:
            for step in range(1, 20):
                run.log(step, {"val_loss/wiki": 4 / step}, train_loss=seed / step)
    return ledger


@pytest.mark.slow
def test_two_ledgers_pull_from_each_other(tmp_path):
    ann, bob = work(tmp_path, "ann", 100), work(tmp_path, "bob", 200)
    own = ann.show("web").revision
    assert ann.pull(bob).renamed == {"dataset": {"web": "web~bob"}}
    bob.pull(ann.path)
    assert relations(ann) == relations(bob) and len(ann.runs()) == 2
    assert not ann.pull(bob).records and not bob.pull(ann).records
    assert ann.show("web").revision == own == bob.show("web~ann").revision
    assert column(ann, "SELECT DISTINCT user FROM run_history WHERE run = 'bob'") == ["bob"]
    with pytest.raises(LedgerError, match="--with-data"):
        ann.export("web~bob", tmp_path / "out", "jsonl")
    ann.gc()
    ann.pull(bob, with_data=True)
    assert len(ann.scan("web~bob").collect()) == 11 and ann.verify().ok and bob.verify().ok

    ann.add_run("same", val_loss=1)
    bob.add_run("same", val_loss=2)
    ann.amend_run("bob", seed=1)
    bob.amend_run("bob", seed=2)
    [renamed] = ann.pull(bob).renamed["run"].values()
    bob.pull(ann)
    bob.amend_run("same", val_loss=3)
    ann.pull(bob)
    losses = {run["run"]: run["val_loss"] for run in ann.runs()}
    assert (losses["same"], losses[renamed], len(losses)) == (1, 3, 4)
    assert ann.show_run("bob").run["seed"] == bob.show_run("bob").run["seed"] == 2
    assert not ann.pull(bob).records and not bob.pull(ann).records

    before = relations(ann)
    assert ann.archive_run("bob") == ["bob"] == column(ann, "SELECT run FROM archived_runs")
    assert "bob" not in column(ann, "SELECT run FROM runs UNION SELECT run FROM metrics")
    ann.archive_run("bob", undo=True)
    assert relations(ann) == before


@pytest.mark.slow
def test_a_bundle_holds_no_text_and_damage_changes_nothing(tmp_path, ledger, cli, monkeypatch):
    ann, path = work(tmp_path, "ann", 100), tmp_path / "ann.zip"

    def holds_text():
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        tables = (pq.read_table(io.BytesIO(d)) for n, d in files.items() if n.endswith("parquet"))
        return MARKER[:40] in str([*files.values(), *(table.to_pylist() for table in tables)])

    assert ann.bundle(path, with_data=True) and holds_text()
    assert ann.bundle(path) and not holds_text()
    sound, draw = path.read_bytes(), random.Random(0)
    with zipfile.ZipFile(path) as archive:
        places = [
            m.header_offset + 50 + len(m.filename) + m.compress_size // 2
            for m in archive.infolist()
        ]
    flipped = [sound[:at] + bytes([sound[at] ^ 0x55]) + sound[at + 1 :] for at in places]
    for damaged in [*flipped, sound[: draw.randrange(len(sound))], b""]:
        path.write_bytes(damaged)
        assert "damaged" in cli("pull", path, code=1) and not ledger.path.exists()
    path.write_bytes(sound)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "put_if_absent", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ledger.pull(path)
    assert ledger.verify().ok and not ledger.runs()
    assert "run 1" in cli("pull", path) and "nothing was added" in cli("pull", ann.path)
    assert relations(ledger) == relations(ann) and ledger.verify().ok
    assert ledger.show("web").novel_tokens == ann.show("web").novel_tokens
    assert not ledger.report(tmp_path / "report.html").ready
