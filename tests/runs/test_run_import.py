import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import SHARED, column, needs_shared

from dataledger import InputError, LedgerError

TWO = [("a", 70_000_000, 1_400_000_000, 3.528), ("b", 1_200_000_000, 24_000_000_000, 2.5)]
SIZES = "SELECT (run, params, processed_tokens, val_loss) FROM runs ORDER BY run"


@pytest.fixture
def load(ledger, tmp_path):
    def run(text, name="runs.csv", **settings):
        (tmp_path / name).write_text(text)
        return ledger.import_runs(tmp_path / name, **settings)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "run,N,D,loss\na,70M,1.4B,3.528\nb,1.2B,24B,2.5\n",
        'My runs\n\nName, Params, Tokens, Val Loss\na, "70,000,000", 1.4e9, 3.528\n\nb, 1.2e9, 24e9, 2.5\nTotal,,,\n',
        "run;params_total;tokens;loss\na;70.000.000;1 400 000 000;3,528\nb;1,2B;2,4E+10;2,5\n",
        "model\tparams (M)\ttokens (B)\tloss\na\t70\t1.4\t3.528\nb\t1200\t24\t2.5\n",
        "run,params,flops,loss\n-,-,-,-\na,7e7,5.88e17,3.528\nb,1.2e9,1.728e20,2.5\n",
        "run,params,B,S,loss\na,7e7,1M,1400,3.528\nb,1.2e9,1M,24k,2.5\n",
        json.dumps([dict(zip(["run", "N", "tokens", "loss"], row, strict=True)) for row in TWO]),
    ],
)
def test_tables_as_people_write_them(load, ledger, text):
    assert load(text, "runs.txt").added == 2
    assert column(ledger, SIZES) == TWO
    before = ledger.log()
    assert load(text, "runs.txt").added == 0
    assert ledger.log() == before


def test_parquet_a_mapping_and_extra_columns(ledger, tmp_path):
    names = ["run", "weights", "tokens", "ce"]
    pq.write_table(
        pa.table([*map(list, zip(*TWO, strict=True)), ["x", "y"]], [*names, "corpus"]),
        tmp_path / "t",
    )
    ledger.import_runs(tmp_path / "t", mapping={"params": "weights", "val_loss": "ce"})
    assert column(ledger, SIZES) == TWO
    assert [run["config"] for run in ledger.runs()] == [{"corpus": "x"}, {"corpus": "y"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "run,params,loss\na,1M,3\nb,#REF!,2\n",
            r"line 3, column 'params': '#REF!' is not a number",
        ),
        ("run;params;loss\na;124,000;3\n", "may have a decimal or a thousands mark"),
        ("run,params,loss\na,7,3\n", "too small"),
        ("a,b2\n1,2\n", "no column is known"),
        ("run,params,loss\n", "no run was found"),
    ],
)
def test_a_doubtful_table_is_refused_whole(load, ledger, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
    assert not ledger.path.exists()


def test_rows_with_a_step_are_curves(load, ledger):
    load("run,params,step,tokens,loss\na,1M,10,1000,4\nb,2M,10,2000,3.5\na,1M,20,2000,3\n")
    run = ledger.show_run("a")
    assert run.curves["val_loss"] == {10: 4, 20: 3}
    assert [run.run[key] for key in ("steps", "batch_tokens", "params")] == [20, 100, 10**6]


def test_what_a_file_does_not_say_stays_null(cli, ledger, load, tmp_path):
    state = {"global_step": 8, "train_batch_size": 4, "log_history": [{"step": 8, "loss": 2.0}]}
    (tmp_path / "trainer_state.json").write_text(json.dumps(state))
    assert "--batch-tokens" in cli("run", "import", tmp_path, "--name", "r")
    assert column(ledger, "SELECT (batch_tokens, processed_tokens) FROM runs") == [(None, None)]
    cli("run", "import", tmp_path, "--name", "r", "--batch-tokens", "1k")
    assert column(ledger, "SELECT processed_tokens FROM runs") == [8000]
    with pytest.raises(LedgerError, match="replace=True"):
        load("run,loss\nr,1\n")


def test_printed_logs(load, ledger):
    load(
        "tokens per iteration will be: 491,520\nstep 0: train loss 10.9, val loss 10.8\niter 10: loss 9.5, time 3.1ms, mfu 30.0%\n",
        "a.log",
    )
    load(
        " iteration 5/ 9 | lm loss: 2.5E+00 | grad norm: 1.5 |\n validation loss at iteration 5 | lm loss value: 2.6E+00 | lm loss PPL: 1.3E+01 |\n",
        "b.log",
    )
    assert column(
        ledger, "SELECT (steps, batch_tokens, train_loss, val_loss) FROM runs ORDER BY run"
    ) == [(10, 491_520, 9.5, 10.8), (5, None, 2.5, 2.6)]


def test_tensorboard(ledger, tmp_path):
    from tensorboard.summary import Writer

    writer = Writer(str(tmp_path / "tb" / "small"))
    for step in (1, 2):
        writer.add_scalar("train/loss", 4 / step, step)
    writer.add_scalar("eval/loss", 2.5, 2)
    writer.close()
    ledger.import_runs(tmp_path / "tb")
    assert ledger.show_run("small").curves == {"train_loss": {1: 4, 2: 2}, "val_loss": {2: 2.5}}


@pytest.mark.parametrize(
    "form", [pytest.param("sqlite:///{}/mlflow.db", marks=pytest.mark.soak), "file://{}/mlruns"]
)
@pytest.mark.slow
def test_mlflow(ledger, tmp_path, monkeypatch, form):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    client = MlflowClient(form.format(tmp_path))
    run = client.create_run(client.create_experiment("e"), run_name="small").info.run_id
    client.log_param(run, "lr", 0.001)
    for step, loss in ((1, 4.0), (2, math.nan)):
        client.log_metric(run, "train/loss", loss, step=step)
    client.set_terminated(run, "FAILED")
    ledger.import_runs(tmp_path)
    found = ledger.show_run("small")
    assert str(found.curves) == "{'train_loss': {1: 4.0, 2: nan}}"
    assert (found.run["status"], found.run["config"]) == ("failed", {"lr": 0.001})


@needs_shared
@pytest.mark.slow
def test_real_logs(ledger):
    for number, (file, facts) in enumerate(
        json.loads((SHARED / "logs/expected.json").read_text()).items()
    ):
        names = ledger.import_runs(SHARED / "logs" / file, name=f"n{number}").runs
        assert len(names) == len(facts.get("runs", "1"))
        for name in names:
            expected = facts["runs"][name.split("/", 1)[1]] if "runs" in facts else facts
            if file.startswith("lightning"):  # Its step 49 is the fiftieth update.
                expected |= {key: expected[key] + 1 for key in ("last_step", "last_train_step")}
            found = ledger.show_run(name)
            run, train, val = (
                found.run,
                *(found.curves.get(n, {}) for n in ("train_loss", "val_loss")),
            )
            sequences = expected.get("batch_size_unit") == "sequences"
            batch = run["config"].get("train_batch_size") or run["batch_tokens"]
            actual = {
                "last_step": run["steps"],
                "train_points": len(train),
                "eval_points": len(val),
                "last_train_step": max(train, default=None),
                "last_train_loss": run["train_loss"],
                "last_eval_loss": run["val_loss"],
                "best_eval_loss": run["best_val_loss"],
                "best_eval_step": run["best_step"],
                "nonfinite_losses": sum(
                    not math.isfinite(v) for v in [*train.values(), *val.values()]
                ),
                "batch_size": batch // run["context_length"] if sequences else batch,
                "last_tokens": run["processed_tokens"],
                "params": run["params"],
                "max_steps": run["planned_steps"],
                "summary_train_loss": run["config"].get("mean_train_loss"),
            }
            for key in actual.keys() & expected.keys():
                assert ("NaN" if actual[key] != actual[key] else actual[key]) == expected[key], (
                    file,
                    key,
                )
            for metric, best in expected.get("best_by_eval_set", {}).items():
                assert min(found.curves[metric].values()) == best


@needs_shared
@pytest.mark.parametrize(
    "table", sorted((SHARED / "runs").glob("*.csv")), ids=lambda path: path.stem
)
@pytest.mark.slow
def test_real_tables(ledger, table):
    ledger.import_runs(table)
    losses = column(ledger, "SELECT loss FROM read_csv(?) ORDER BY 1", str(table))
    curves = column(ledger, "SELECT value FROM metrics WHERE name = 'val_loss' ORDER BY 1")
    assert (curves or column(ledger, "SELECT val_loss FROM runs ORDER BY 1")) == losses
    assert column(ledger, "SELECT count(*) FROM runs WHERE flops ISNULL") == [0]


def test_a_table_takes_the_curves_of_its_runs(ledger, tmp_path):
    (tmp_path / "runs.csv").write_text("run,params,batch_tokens,steps\na,1M,8,30\nb,2M,8,30\n")
    (tmp_path / "curves.csv").write_text("run,step,val_loss\na,10,3\na,20,2\nc,1,5\nc,2,4\n")
    done = ledger.import_runs([tmp_path / "curves.csv", tmp_path / "runs.csv"])
    found = ledger.show_run("a")
    assert sorted(done.runs) == ["a", "b", "c"] and found.curves == {"val_loss": {10: 3, 20: 2}}
    assert [found.run[key] for key in ("params", "steps", "status")] == [10**6, 30, "finished"]
