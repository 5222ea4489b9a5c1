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


TITAN = "[rank0]:[titan] 2026-03-01 10:00:00,100 - root - INFO - "
PRINTED = {
    "torchtitan": (
        f"{TITAN}Trainer is initialized with 512 tokens per DP rank, 1024 tokens per train step, gradient accumulation steps 1, maximum context length 64, total steps 20 (warmup 2)\n"
        f"{TITAN}\x1b[31mstep: 10  \x1b[32mloss:  5.00000  \x1b[38;2;1;6;0mgrad_norm:  0.8  memory:  9.46GiB(64.99%)  tps: 7,282\x1b[39m\n"
        f"{TITAN}step: 20  loss:  4.00000  grad_norm:  0.8  memory:  9.46GiB(64.99%)  tps: 7,282\n"
        f"{TITAN}step: 20  loss: -1.00000  grad_norm:  0.8  memory:  9.46GiB(64.99%)  tps: 7,282\n"
        f"{TITAN}validate step: 20  loss:  4.5000  memory:  9.46GiB(64.99%)  tps: 17,282\n",
        20_480,
    ),
    "LitGPT": (
        "Epoch 1 | iter 80 step 10 | loss train: 5.000, val: n/a | iter time: 1.20 ms (step) remaining time: 0:01:00\n"
        "Epoch 1 | iter 160 step 20 | loss train: 4.000, val: 6.100 | iter time: 1.20 ms (step) remaining time: 0:00:00\n"
        "iter 160: val loss 4.5000, val time: 912.11 ms\n",
        None,
    ),
    "OLMo": (
        "2026-03-01 10:00:00.181\ta:0\tolmo.train:908\tINFO\t[step=10/20,epoch=0]\n    train/CrossEntropyLoss=5.000\n    throughput/total_tokens=10,240\n"
        "2026-03-01 10:00:00.181\ta:0\tolmo.train:908\tINFO\t[step=20/20,epoch=0]\n    train/CrossEntropyLoss=4.000\n    throughput/total_tokens=20,480\n"
        "2026-03-01 10:00:00.181\ta:0\tolmo.train:1030\tINFO\t[eval_step=300/300]\n    eval/c4/CrossEntropyLoss=4.500\n",
        20_480,
    ),
    "OLMo-core": (
        "INFO\t[step=10/20,epoch=1,eta=2m]\n    train/CE loss=5.000\n    throughput/total tokens=600,000,000\n"
        "INFO\t[step=20/20,epoch=1,eta=0s]\n    train/CE loss=4.000\n    throughput/total tokens=1.200B\n"
        "INFO\t[eval=lm,step=5/70]\nINFO\tFinished lm evals in 3.0 seconds. Metrics:\n    c4/CE loss=4.500\n",
        1_200_000_000,
    ),
    "GPT-NeoX": (
        "  seq_length ...................... 64........................updated\n  train_batch_size ................ 16..........................updated\n"
        " samples/sec: 3.1 | iteration       10/      20 | learning rate: 6.000E-04 | approx flops per GPU: 9.1TFLOPS | lm_loss: 5.000000E+00 |\n"
        " samples/sec: 3.1 | iteration       20/      20 | learning rate: 6.000E-04 | approx flops per GPU: 9.1TFLOPS | lm_loss: 4.000000E+00 |\n"
        " validation results at iteration 20 | lm_loss value: 4.500000E+00 | lm_loss_ppl value: 9.0E+01 | \n"
        " test results at the end of training for test data | lm_loss value: 4.700000E+00 | \n",
        20_480,
    ),
    "Megatron, ramping up": (
        "  seq_length ...................................... 64\n  global_batch_size ............................... 16\n"
        " iteration 10/ 20 | consumed samples: 60 | global batch size: 8 | lm loss: 5.0E+00 |\n"
        " iteration 20/ 20 | consumed samples: 180 | global batch size: 16 | lm loss: 4.0E+00 |\n"
        " validation loss at iteration 20 on validation set | lm loss value: 4.5E+00 |\n",
        11_520,
    ),
    "NeMo": (
        "Training epoch 0, iteration 9/19 | lr: 1e-05 | global_batch_size: 16 | global_step: 9 | reduced_train_loss: 5 | consumed_samples: 160\n"
        "Training epoch 1, iteration 4/19 | lr: 1e-05 | global_batch_size: 16 | global_step: 19 | reduced_train_loss: 4 | consumed_samples: 320 | val_loss: 4.5\n",
        None,
    ),
    "MaxText": (
        "completed step: 9, seconds: 0.301, TFLOP/s/device: 1.2, total_weights: 1024, loss: 5.000, lm_loss: 4.900\n"
        "completed step: 19, seconds: 0.301, TFLOP/s/device: 1.2, total_weights: 1024, loss: 4.000, lm_loss: 3.900\n"
        "Completed eval step: 77, seconds: 0.1, running loss=9.000\nCompleted eval after train step 19, loss=4.500, perplexity=90.017\n",
        20_480,
    ),
    "nanotron": (
        "10/17/2025 16:31:56 [INFO|DP=0|PP=0|TP=0]: iteration: 10 / 20 | consumed_tokens: 10.2K | global_batch_size: 16 | lm_loss: 5 | lr: 1e-05\n"
        "10/17/2025 16:31:57 [INFO|DP=0|PP=0|TP=0]: iteration: 20 / 20 | consumed_tokens: 20.5K | global_batch_size: 16 | lm_loss: 4 | val_loss: 4.5\n",
        20_500,
    ),
    "LLaMA-Factory": (
        '{"current_steps": 10, "total_steps": 20, "loss": 5, "total_tokens": 10240}\n{"current_steps": 20, "total_steps": 20, "loss": 4, "total_tokens": 20480}\n'
        '{"current_steps": 20, "total_steps": 20, "eval_loss": 4.5, "elapsed_time": "0:01:00"}\n',
        20_480,
    ),
    "the Trainer, with bars": (
        "Map: 100%|##| 99/99 [00:00<00:00, 9 examples/s]\n  0%|  | 0/20 [00:00<?, ?it/s]\r 40%|# | 8/20 [00:01<00:01, 9.0it/s]\r  \r{'loss': '5', 'epoch': '0.5'}\n"
        "\r 50%|# | 10/20 [00:01<00:01, 9.0it/s]\r{'loss': '4', 'epoch': '1'}\n\r100%|##| 20/20 [00:02<00:00, 9.0it/s]\n 50%|# | 1/2 [00:00<00:00, 9.0it/s]\r{'eval_loss': '4.5', 'epoch': '1'}\n",
        None,
    ),
    "the Trainer, with none": (
        "{'loss': 5.0, 'epoch': 0.5}\n{'loss': 4.0, 'epoch': 1.0}\n{'eval_loss': 4.5, 'epoch': 1.0}\n"
        "{'train_runtime': 3.0, 'train_steps_per_second': 6.667, 'train_loss': 4.4, 'epoch': 1.0}\n",
        None,
    ),
}  # fmt: skip


def test_what_each_trainer_prints(ledger, tmp_path):
    for name, (text, _) in PRINTED.items():
        (tmp_path / f"{name}.log").write_text(text)
    ledger.import_runs([tmp_path / f"{name}.log" for name in PRINTED])
    facts = "SELECT run, (steps, val_loss, processed_tokens, status) AS facts FROM runs"
    assert {row["run"]: row["facts"] for row in ledger.sql(facts)} == {
        name: (20, 4.5, tokens, "finished") for name, (_, tokens) in PRINTED.items()
    }
    curves = "SELECT list((step, value) ORDER BY step) FROM metrics WHERE name = 'train_loss' GROUP BY run"
    assert column(ledger, curves) == [[(10, 5), (20, 4)]] * len(PRINTED)
    assert not ledger.sql("FROM run_findings WHERE finding = 'batch_differs'")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step 3 of the plan, loss 12 of 40 files\nstep 4 done, loss 13\n", "no run was found"),
        ("{'loss': 5.0, 'epoch': 0.5}\n", "trainer_state.json"),
    ],
)
def test_no_other_text_is_guessed_at(ledger, tmp_path, text, cause):
    (tmp_path / "odd.log").write_text(text)
    with pytest.raises(InputError, match=cause):
        ledger.import_runs(tmp_path / "odd.log")


def test_lightnings_validation_batches_are_no_steps(ledger, tmp_path):
    batches = "".join(f"0,{n},,4.{n},\n" for n in range(30))
    (tmp_path / "metrics.csv").write_text(
        f"epoch,step,train_loss,val_loss_step,val_loss_epoch\n0,4,5,,\n0,9,4.5,,\n{batches}0,9,,,4.2\n"
    )
    ledger.import_runs(tmp_path / "metrics.csv")
    assert column(ledger, "SELECT (steps, val_loss) FROM runs") == [(10, 4.2)]
