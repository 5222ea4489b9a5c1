"""The papers' own figures, from the constants alone."""

import csv
import io

import pytest
from conftest import SAMPLES, column, prose
from pytest import approx

from dataledger import LedgerError

TABLE = ["chinchilla-1", "chinchilla-2", "chinchilla-3-table"]


@pytest.fixture
def plan(cli):
    return lambda laws, *words: cli("plan", *(f"--law={law}" for law in laws), *words, "--json")


def test_kaplan(cli, plan):
    found = cli("predict", "--law", "kaplan", "--params", "1B", "--tokens", "22.9B", "--json")
    assert [found["loss"], found["least_unique_tokens"]] == approx([2.3675, 2.285e10], 2e-4)
    batches = [
        cli("predict", "--law=kaplan-batch", "--loss", loss, "--json") for loss in (4, 3, 2.5)
    ]
    assert [round(each["critical_batch"]) for each in batches] == [271_693, 1_069_114, 2_547_285]
    small, large = (plan(["kaplan-cmin"], "--flops", c)["laws"][0] for c in (1e20, 1e21))
    ratios = [
        large[key] / small[key] for key in ("params", "batch_tokens", "steps", "tokens", "loss")
    ]
    assert ratios == approx([5.37, 1.738, 1.072, 1.862, 0.89125], 5e-4)
    steps = cli(
        "predict",
        "--law=kaplan-steps",
        "--params=1B",
        "--tokens=1e12",
        "--batch-tokens=1M",
        "--json",
    )
    least = 1e6 / (1 + steps["critical_batch"] / 1e6)
    assert steps["loss"] == approx((6.5e13 / 1e9) ** 0.077 + (2.1e3 / least) ** 0.76)


def test_chinchilla(cli, plan):
    laws = {law["name"]: law for law in cli("laws", "--json")}
    assert [round(laws[name]["constants"]["a"], 4) for name in TABLE] == [0.4981, 0.4899, 0.4586]
    sizes = [law["params"] for law in plan(TABLE, "--flops=5.76e23")["laws"]]
    assert sizes == approx([67.82e9, 63.42e9, 42.23e9], 2e-4)
    assert [round(plan(TABLE, "--flops", c)["spread"], 2) for c in (1e19, 5.76e23, 1e29)] == [
        1.07,
        1.61,
        2.59,
    ]
    both = plan(["chinchilla", "chinchilla-printed"], "--flops=5.76e23")["laws"]
    assert [round(law["tokens_per_param"]) for law in both] == [59, 93]
    g = (0.34 * 406.4 / (0.28 * 410.7)) ** (1 / 0.62)
    assert both[1]["params"] == approx(g * (5.76e23 / 6) ** (0.28 / 0.62))


def test_repeated_data(ledger):
    assert (
        round(ledger.predict("muennighoff", "6.34B", "242B", unique_tokens="25B").loss, 6)
        == 2.225644
    )


def test_counting_inference(plan):
    [found] = plan(["sardana"], "--loss=1.947", "--inference-tokens=2T")["laws"]
    assert [found["params"], found["tokens"]] == approx([2.418e10, 2.657e12], 3e-4)
    [same] = plan(["sardana"], "--flops", found["flops"], "--inference-tokens=2T")["laws"]
    assert same["loss"] == approx(1.947)


def test_an_answer_says_where_it_stands(cli):
    said = cli("predict", "--law=chinchilla", "--params=160B", "--tokens=3T", "--unique-tokens=1T")
    for part in ("params 10x above", "MassiveText", "No interval", "3 epochs", "Hoffmann"):
        assert part in said
    assert "needs --tokens" in cli("predict", "--law=chinchilla", "--params=1B", code=2)


def test_the_macros_equal_the_library(ledger):
    ledger.add_run("r", params=3e9, tokens=2e11, unique_tokens=1e10, val_loss=2.5)
    found = {row["law"]: row for row in ledger.sql("FROM predictions")}
    assert len(found) == 10
    for law, row in found.items():
        expected = ledger.predict(law, 3e9, 2e11, unique_tokens=1e10).loss
        assert [row["predicted_loss"], row["residual"]] == approx([expected, 2.5 - expected])
        assert column(ledger, "SELECT law_loss(?, 3e9, 2e11, u := 1e10)", law) == approx([expected])
    assert (found["kaplan"]["epochs"], found["kaplan"]["leaked_share"]) == (20, None)
    assert column(ledger, "SELECT chinchilla_loss(params, processed_tokens) FROM runs") == [
        found["chinchilla"]["predicted_loss"]
    ]


def test_a_prediction_on_record_meets_its_run(ingest, ledger):
    ingest([prose(1), prose(1), prose(2), prose(3)])
    ingest([prose(1), prose(9)], "quiz")
    ledger.audit("web", "quiz")
    loss = ledger.predict("besiroglu", 1e6, 1e7, record="r").loss
    assert ledger.sql("recorded_predictions")[0]["observed_loss"] is None
    with pytest.raises(LedgerError, match="already on record"):
        ledger.predict("besiroglu", 2e6, 1e7, record="r")
    ledger.add_run("r", dataset="web", params=1.1e6, tokens=1e7, val_loss=5)
    query = "SELECT (predicted_loss, before_run, duplicate_rate, leaked_share) FROM predictions WHERE law = 'besiroglu'"
    assert column(ledger, query) == [(loss, True, 0.25, 0.5)]


def test_what_the_limit_is(ingest, ledger, cli):
    scarce = ledger.plan(1e22, unique_tokens="25B")
    assert scarce.limit == "data"
    assert [scarce.data_limit.choice.params, scarce.data_limit.choice.epochs] == approx(
        [7.02e9, 9.5], 0.02
    )
    enough = scarce.data_limit.worthwhile_unique_tokens
    assert ledger.plan(1e22, unique_tokens=1.01 * enough).limit == "compute"
    assert ledger.plan(1e22, max_params="1B").limit == "model"
    rented = ledger.plan(gpus=8, days=2, gpu_flops=1e15, utilization="50%", price=3)
    assert [rented.flops, rented.cost] == approx([8 * 2 * 86400 * 5e14, 8 * 48 * 3])
    ingest([prose(1)])
    said = cli("plan", "--flops=1e15", "--dataset=web")
    assert "D = 599" in said and "Leakage: not checked" in said
    assert "The data is the limit" in said


def test_a_study_reads_back(ingest, ledger, cli, tmp_path):
    ingest([prose(i, 2000) for i in range(60)], split="90/10/0", dedup="exact")
    cli(
        "study", "--dataset=web", "--flops=1e12", "--context-length=32", "--out", tmp_path / "s.csv"
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "s.csv").read_text())))
    assert (len(rows), len({row["params"] for row in rows})) == (24, 4)
    ledger.import_runs(tmp_path / "s.csv")
    assert column(
        ledger, "SELECT (max(epochs) <= 1, sum(flops) <= 1e12, min(status)) FROM runs"
    ) == [(True, True, "planned")]
    (tmp_path / "s.csv").write_text((tmp_path / "s.csv").read_text().replace(",\n", ",2.5\n"))
    ledger.import_runs(tmp_path / "s.csv")
    assert column(ledger, "SELECT DISTINCT (status, val_loss, eval_sha256 NOTNULL) FROM runs") == [
        ("finished", 2.5, True)
    ]


@pytest.mark.slow
def test_every_row_of_a_plan_spends_the_budget(ledger):
    ledger.import_runs(SAMPLES / "study" / "runs.csv")
    for method in ("auto", "parametric", "kaplan"):
        ledger.fit(f"kaplan-{method}", method, "role = 'grid'", bootstraps=10)
    for power in range(15, 27):
        for more in ({}, {"max_params": "100M"}, {"unique_tokens": "1B"}):
            found = ledger.plan(10.0**power, **more)
            for row in [*found.laws, *([found.data_limit.choice] if found.data_limit else [])]:
                assert 6 * row.params * row.tokens == approx(10.0**power, 0.01), row.law
                assert row.batch_tokens * row.steps == approx(row.tokens)
    assert ledger.predict("kaplan-auto", "1B", "20B").critical_batch is None
