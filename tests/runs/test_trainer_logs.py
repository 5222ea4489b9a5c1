"""Logs read as the trainers' own source writes them."""

import json
import math

import pytest
from conftest import column, prose

from dataledger import InputError, Ledger


def state(folder, step, planned, entries=()):
    folder.mkdir(parents=True, exist_ok=True)
    history = [
        {"step": s, "loss": 100 / s, "train_runtime": s, "num_input_tokens_seen": 64 * s}
        for s in range(10, step + 1, 10)
    ]
    path = folder / "trainer_state.json"
    path.write_text(
        json.dumps({"global_step": step, "max_steps": planned, "log_history": [*history, *entries]})
    )
    return path


def test_trainer_state_with_tokens_seen_and_a_stepless_row(ledger, tmp_path):
    closing = {"step": 20, "train_loss": 7.5, "train_runtime": 21}
    ledger.import_runs(state(tmp_path / "out", 20, 20, [{"predict_loss": 2.9}, closing]))
    found = ledger.show_run("out")
    assert found.curves["train_loss"] == {10: 10, 20: 5}
    assert (found.run["processed_tokens"], found.run["status"]) == (1280, "finished")


@pytest.mark.parametrize("by_folder", [True, False])
def test_checkpoints_are_one_run_and_a_short_one_is_not_finished(ledger, tmp_path, by_folder):
    files = [state(tmp_path / "out" / f"checkpoint-{step}", step, 2000) for step in (500, 1000)]
    ledger.import_runs(tmp_path / "out" if by_folder else files)
    assert column(ledger, "SELECT (run, steps, status) FROM runs") == [("out", 1000, "interrupted")]
    state(tmp_path / "out", 2000, 2000)
    ledger.import_runs(tmp_path / "out")
    assert column(ledger, "SELECT (run, status) FROM runs") == [("out", "finished")]


@pytest.mark.parametrize(
    ("text", "steps", "tokens"),
    [
        ("epoch,step,train_loss_step\n0,9,4.0\n0,19,3.5\n", 20, None),
        ("loss,step,tokens,total_tokens\n4,0,8,64\n3,1,16,128\n2,2,24,192\n", 3, 192),
        ("epoch,step,loss\n0,10,4.0\n0,20,3.5\n", 20, None),
        ("epoch,step,loss\n0,0,5\n0,10,4.0\n0,20,3.5\n", 20, None),
    ],
)
def test_lightning_counts_from_zero(ledger, tmp_path, text, steps, tokens):
    (tmp_path / "metrics.csv").write_text(text)
    ledger.import_runs(tmp_path / "metrics.csv")
    assert column(ledger, "SELECT (steps, processed_tokens) FROM runs") == [(steps, tokens)]


def test_megatrons_samples_are_not_steps(ledger, tmp_path):
    from tensorboard.summary import Writer

    writer = Writer(str(tmp_path / "tb"))
    for step in (1, 2, 3):
        writer.add_scalar("lm loss", 9 - step, step)
        writer.add_scalar("lm loss vs samples", 9 - step, 512 * step)
    writer.close()
    ledger.import_runs(tmp_path / "tb")
    assert column(ledger, "SELECT (steps, train_loss) FROM runs") == [(3, 6)]


@pytest.mark.parametrize("store", ["mlruns", "mlflow.db"])
@pytest.mark.slow
def test_mlflow_as_its_client_wrote_it(ledger, tmp_path, monkeypatch, store):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    client = MlflowClient(f"{'sqlite:///' if '.' in store else ''}{tmp_path / store}")
    experiment = client.create_experiment("e")
    run = client.create_run(experiment, run_name="live").info.run_id
    model = client.create_logged_model(experiment, source_run_id=run).model_id
    client.log_metric(run, "loss", 3, step=1, model_id=model)
    client.log_metric(run, "loss", math.inf, step=2)
    for folder in tmp_path.glob(f"mlruns/*/{run}/metrics"):
        (folder / "old").write_text("1600000000 0.5\n")
    ledger.import_runs(tmp_path / store)
    assert column(ledger, "SELECT (run, status, train_loss) FROM runs") == [
        ("live", "interrupted", math.inf)
    ]


def test_a_ledgers_own_tables_go_into_another(ingest, ledger, cli, tmp_path):
    ingest([prose(n) for n in range(30)], split="80/20/0")
    shape = {
        "architecture": {"n_layer": 2},
        "optimizer": "adamw",
        "config": {"note": 'a, "b"', "k": [1]},
    }
    with ledger.start_run(
        "none", dataset="web", eval_set="web", params=50, batch_tokens=10, **shape
    ) as run:
        for step in range(1, 5):
            run.log(step, train_loss=4.125 - step, loss=1, grad_norm=math.nan)
    ledger.add_run("total", params="1B", tokens="20B", val_loss=2.125, status="failed")
    for name in ("runs", "metrics"):
        (tmp_path / f"{name}.csv").write_text(cli("sql", f"FROM {name}", "--format=csv"))
    other = Ledger(tmp_path / "other")
    notes = " ".join(other.import_runs([tmp_path / "runs.csv", tmp_path / "metrics.csv"]).notes)
    left = ["revision", "dataset", "unique_tokens_kind", "origin", "train_bits_per_byte"]
    for query in (
        f"SELECT * EXCLUDE ({', '.join(left)}) FROM runs ORDER BY run",
        "FROM metrics ORDER BY ALL",
    ):
        assert repr(other.sql(query)) == repr(ledger.sql(query))
    assert all(name in notes for name in left)


@pytest.mark.parametrize(
    ("name", "cell"), [("params_kind", "most"), ("status", "great"), ("steps", "1e30")]
)
def test_a_bad_cell_is_placed(ledger, tmp_path, name, cell):
    (tmp_path / "a.csv").write_text(f"run,params,loss,{name}\na,1B,3,\nb,1B,3,{cell}\n")
    with pytest.raises(InputError, match=rf"a\.csv: line 3, column '{name}': the value"):
        ledger.import_runs(tmp_path / "a.csv")
