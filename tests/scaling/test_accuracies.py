"""Accuracies: where they come from, their forecasts, and their leaks."""

import json

import numpy as np
import polars as pl
import pytest
from conftest import SHARED, needs_shared

from dataledger import LedgerError
from dataledger.model.tasks import chance_of, task_of


def run_of(params, ratio, random=None):
    loss = 1.8 + 400 / params**0.33 + 400 / (params * ratio) ** 0.28
    noise = random.normal(0, 0.004, 3) if random else np.zeros(3)
    rise = 1 / (1 + np.exp(3 * (loss - 2.9)))
    scores = np.array([0.25 + 0.6 * rise, 0.5 + 0.35 * rise, 0.25]) + noise
    named = dict(zip(("hellaswag_acc", "piqa_acc", "mmlu_acc"), scores.tolist(), strict=True))
    return {"params": params, "tokens": params * ratio, "val_loss": loss, **named}


@pytest.fixture
def scored(ledger):
    random = np.random.default_rng(0)
    ledger.import_runs([run_of(n, r, random) for n in (3e7, 1e8, 3e8, 1e9) for r in (5, 20, 80)])
    return ledger


@pytest.mark.slow
def test_a_task_and_a_mean_of_tasks_are_forecast_with_an_interval(scored, cli):
    truth = run_of(4e9, 50)
    for metric in ("hellaswag_acc", "HellaSwag_acc,piqa_acc"):
        fit = scored.fit("task", metric=metric, bootstraps=20)
        said = scored.predict(fit, 4e9, 2e11)
        expected = np.mean([truth[name.lower()] for name in metric.split(",")])
        assert fit.metric == metric and said.loss == pytest.approx(truth["val_loss"], 0.01)
        assert said.accuracy_low < expected < said.accuracy_high < said.accuracy_low + 0.2
        assert said.accuracy == pytest.approx(expected, abs=0.03)
    assert "accuracy" in cli("plan", "--law", "task", "--params", "4B", "--tokens", "200B")
    [worst] = scored.sql("SELECT max(abs(residual)) AS off FROM predictions WHERE law = 'task'")
    assert worst["off"] < 0.02


def test_a_task_at_chance_has_no_signal_yet(scored, cli):
    assert "no signal yet" in cli(
        "fit", "--name", "mmlu", "--metric", "mmlu_acc", "--bootstraps", "20"
    )
    said = scored.predict("mmlu", 4e9, 2e11)
    assert said.accuracy is said.accuracy_low is None and "no signal yet" in " ".join(said.warnings)


@pytest.mark.slow
def test_bad_accuracies_name_their_cause(scored):
    with pytest.raises(
        LedgerError, match=r"record 1, column 'piqa_acc': 71.2 looks like a percentage"
    ):
        scored.import_runs([{"run": "a", "params": 1e9, "piqa_acc": 71.2}])
    scored.import_runs([{"run": "a", "params": 1e9, "piqa_acc": "71.2 %"}])
    assert scored.show_run("a").accuracies[0]["value"] == pytest.approx(0.712)
    scored.add_run(
        "b", params=1e9, tokens=1e9, val_loss=3.2, params_kind=None, config={"piqa_acc": 64}
    )
    for asked, message in (
        ({"metric": "piqa_acc"}, "piqa_acc of 'b' is 64, which looks like a percentage"),
        ({"metric": "sciq_acc"}, "No chosen run has the accuracy 'sciq_acc'"),
        ({"metric": "piqa_acc", "by": "params"}, "An accuracy is forecast from a law of the loss"),
        ({"chance": 0.5}, "is of an accuracy"),
    ):
        with pytest.raises(LedgerError, match=message):
            scored.fit("task", pool=not asked.get("by"), bootstraps=10, **asked)


def test_accuracies_are_known_by_their_usual_names():
    known = {
        "winograd_acc": 0.5,
        "eval/downstream/arc_easy_val_rc_5shot_len_norm": 0.25,
        "eval/hellaswag/acc_norm": 0.25,
        "mmlu_pro_acc": 0.1,
        "OpenBookQA_acc": 0.25,
        "social_iqa_acc": 1 / 3,
        "lambada_openai_acc": 0,
        "my_quiz_acc": None,
        "ARC Easy Acc": 0.25,
    }
    assert {name: chance_of(task_of(name)) for name in known} == known
    others = (
        "train_acc",
        "Training Accuracy",
        "Val Acc",
        "val/acc",
        "grad_acc",
        "eval_mean_token_accuracy",
        "acc",
        "val_loss",
    )
    assert not any(map(task_of, others))


def results(model_args, **tasks):
    scores = {
        task: {"alias": task, "acc,none": acc, "acc_stderr,none": 0.01, "acc_norm,none": acc + 0.05}
        for task, acc in tasks.items()
    }
    scores["gsm8k"] = {"exact_match,strict-match": 0.02, "exact_match,flexible-extract": 0.03}
    scores["wikitext"] = {"word_perplexity,none": 20.1, "word_perplexity_stderr,none": "N/A"}
    return json.dumps(
        {"results": scores, "versions": {}, "config": {"model_args": model_args}}, indent=2
    )


def test_results_files_add_to_their_run_and_a_leak_is_marked(ledger, cli, tmp_path):
    question = (
        "A man is sitting on a roof and he starts pulling up the old tiles one by one by hand"
    )
    ledger.ingest([{"text": f"Notes. {question}."}], "web", tokenizer="bytes", split="100/0/0")
    for name, text in (
        ("hellaswag_val", question),
        ("piqa", "How do you keep bread fresh for a week without a fridge or a freezer at all"),
    ):
        (file := tmp_path / f"{name}.jsonl").write_text(json.dumps({"question": text}))
        ledger.audit("web", file)
    log = [{"step": s, "val_loss": 3 - s / 1000, "sciq_acc": s / 400} for s in (100, 200)]
    ledger.import_runs(log, name="small", dataset="web")
    (folder := tmp_path / "out" / "small").mkdir(parents=True)
    (folder / "results_2.json").write_text(
        results("pretrained=/runs/small/checkpoint-100", piqa=0.55)
    )
    (folder / "results_1.json").write_text(
        results({"pretrained": "/runs/small/checkpoint-200"}, hellaswag=0.4, piqa=0.6)
    )
    assert ledger.import_runs(tmp_path / "out").runs == ["small"]
    assert not ledger.import_runs(tmp_path / "out").added
    assert not ledger.import_runs(log, name="small", dataset="web").added
    rows = ledger.sql(
        "SELECT task, value, step, leakage FROM run_accuracies WHERE name LIKE '%acc' ORDER BY 1"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("gsm8k", 0.02, 200, "not checked"),
        ("hellaswag", 0.4, 200, "leaked"),
        ("piqa", 0.6, 200, "clean"),
        ("sciq", 0.5, 200, "not checked"),
    ]
    [line] = [line for line in cli("run", "show", "small").splitlines() if "hellaswag_acc " in line]
    assert line.endswith("leaked")


@pytest.mark.slow
@needs_shared
def test_published_runs_foretell_hellaswag_at_ten_times_their_compute(ledger):
    table = pl.read_csv(SHARED / "runs/accuracy/gadre_rw_original.csv")
    largest = table.sort("params").row(-1, named=True)
    ledger.import_runs(table.filter(pl.col("params") < 1e9))
    ledger.fit("task", metric="hellaswag_acc", bootstraps=50)
    said = ledger.predict("task", largest["params"], largest["tokens"])
    assert said.accuracy_low < largest["hellaswag_acc"] < said.accuracy_high
