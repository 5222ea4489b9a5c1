"""The default forecast and its intervals, laws of the learning rate, and a plan to launch."""

import itertools
import json
import re
import tomllib

import numpy as np
import pytest
import yaml
from conftest import SAMPLES, SHARED, column, jsonl, needs_shared, prose
from pytest import approx

from dataledger import LedgerError
from dataledger.scaling import forecasting, intervals, tuning
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.loss_fits import Points

GRID = [(n, n * r) for n in np.geomspace(2e7, 1e9, 6) for r in np.geomspace(5, 160, 5)]


def truth(n, d):
    return 1.7 + 2500 / n**0.45 + 410 / d**0.28


def points(noise, seed=0):
    n, d = np.array(GRID).T
    return Points(n, d, d, truth(n, d) * np.exp(np.random.default_rng(seed).normal(0, noise, 30)))


@pytest.fixture
def load(ledger, tmp_path):
    def run(rows):
        ledger.import_runs(jsonl(tmp_path / "runs.jsonl", rows))

    return run


def rows_of(runs):
    return [
        {"params": round(n), "tokens": round(d), "loss": loss}
        for n, d, loss in zip(runs.params, runs.tokens, runs.loss, strict=True)
    ]


@pytest.mark.slow
def test_runs_that_nobody_would_train_do_not_steer_the_forecast(load, ledger):
    starved = [{"params": n, "tokens": n / 5, "loss": 1.4 * truth(n, n / 5)} for n in (1e8, 1e9)]
    diverged = {"params": 1e9, "tokens": 1.5e11, "loss": 7.5}
    mistyped = {"params": 3e8, "tokens": 1e10, "loss": 0.27}
    load([*rows_of(points(0.001)), *starved, diverged, mistyped])
    fit = ledger.fit("mine", bootstraps=40, flops=1e23)
    found = ledger.predict("mine", 1e10, 4e11)
    assert found.loss == approx(truth(1e10, 4e11), 0.01)
    assert column(ledger, "SELECT law_loss('mine', 1e10, 4e11)") == [approx(found.loss, 1e-9)]
    assert fit.constants.keys() == {"E", "A", "B", "alpha", "beta"}
    assert ledger.laws()[-1]["constants"] == fit.constants
    advised = fit.next_run
    assert 6 * advised.params * advised.tokens == approx(advised.flops) and advised.flops <= 1e22
    assert advised.width_after < advised.width_now


def test_intervals_widen_with_distance_and_with_noise():
    sizes, widths = np.array([5e8, 1e10, 1e11]), []
    for noise in (0.001, 0.02):
        found = intervals.band(forecasting.blended(points(noise)), sizes, 100 * sizes, 0)
        widths.append(found.high / found.low)
        assert np.all(np.diff(widths[-1]) > 0)
    assert np.all(widths[1] > widths[0])


def test_intervals_hold_noisy_runs_and_not_only_the_law():
    held = []
    for seed in range(6):
        again = points(0.02, 100 + seed)
        law = forecasting.blended(points(0.02, seed), 20)
        found = intervals.band(law, again.params, again.tokens, 0)
        held.append(forecasting.scored(found, again.loss)[1])
    assert np.mean(held) >= 0.85


@pytest.mark.slow
def test_the_studys_held_out_run(cli):
    cli("run", "import", SAMPLES / "study/runs.csv")
    shown = cli("fit", "--name=mine", "--where=role = 'grid'")
    assert all(word in shown for word in ("reach", "error", "coverage", "10x"))
    found = cli("predict", "--law=mine", "--params=437888", f"--tokens={1152 * 4808}", "--json")
    assert found["loss"] == approx(1.76623, 0.03)
    assert found["loss_low"] < 1.76623 < found["loss_high"]
    assert "too far out" in cli("plan", "--flops=1e21", "--all-laws")
    assert cli("plan", "--flops=1e21", "--json")["laws"][0]["loss"] > 0


@pytest.mark.parametrize(
    ("law", "params", "tokens", "rate", "batch", "within"),
    [
        ("step-law", 6.51e9, 1e10, 2.12e-4, 297_459, 0.005),
        ("deepseek", 4.23e10 / 6, 2e12, 4.2e-4, 2304 * 4096, 0.03),
        ("deepseek", 4.97e11 / 6, 2e12, 3.2e-4, 4608 * 4096, 0.1),
        ("porian", 5.17e6, 1.03e8, 0.013, 20 * 2048, 0.1),
    ],
)
def test_published_settings(ledger, law, params, tokens, rate, batch, within):
    """DeepSeek's are those of its 7B and 67B models, whose FLOPs a token count attention."""
    found = ledger.predict(law, params, tokens)
    assert (found.learning_rate, found.batch_tokens) == approx((rate, batch), within)
    assert found.loss is None


def regret(n, d, rate, batch):
    """The share of the loss that settings lose. Too high a rate costs more than too low a one."""
    high = np.log(rate / (0.9 * n**-0.6 * d**0.25))
    return 0.008 * high**2 * (2 if high > 0 else 1) + 0.004 * np.log(batch / (1.5 * d**0.52)) ** 2


def test_a_sweep_of_learning_rate_and_batch_size(load, ledger):
    noise = np.random.default_rng(0)
    sweep = itertools.product(
        (6e7, 1.2e8, 2.5e8), (2e9, 6e9, 2e10), 2.0 ** np.arange(-11, -5), 2 ** np.arange(15, 21)
    )
    load(
        {
            **{"params": n, "batch_tokens": int(b), "steps": int(d // b), "lr": rate},
            "loss": truth(n, d) * (1 + regret(n, d, rate, b)) * (1 + noise.normal(0, 0.001)),
        }
        for n, d, rate, b in sweep
    )
    assert ledger.fit("tuned", "hyperparameters").unidentified == []
    found = ledger.predict("tuned", 1e9, 4e10)
    assert regret(1e9, 4e10, found.learning_rate, found.batch_tokens) < 0.0035
    assert ledger.plan(1e20).recommendation.schedule_by == "tuned"
    with pytest.raises(LedgerError, match="two or more pairs"):
        ledger.fit("one", "hyperparameters", "params = 6e7 AND processed_tokens < 3e9")


@pytest.mark.parametrize("flops", [1e13, 1e18, 1e21, 1e24])
def test_a_recommendation_is_a_real_run_within_the_budget(ledger, cli, flops):
    best = ledger.plan(flops).recommendation
    shape, schedule = best.shape, best.schedule
    layers = shape.n_layer * (12 * shape.d_model**2 + 13 * shape.d_model)
    assert best.params == layers + (best.vocab_size + 1024 + 2) * shape.d_model
    assert 0.99 * flops < 6 * best.params * schedule.batch_tokens * schedule.steps <= flops
    assert schedule.batch_tokens % 1024 == 0 and shape.d_model % shape.n_head == 0
    assert (best.schedule_by is None) == (flops == 1e13)
    shown = cli("plan", "--flops", flops, "--unique-tokens=30B")
    assert max(map(len, shown.splitlines())) <= 100


@pytest.mark.parametrize(
    ("suffix", "read"), [("json", json.loads), ("yaml", yaml.safe_load), ("toml", tomllib.loads)]
)
def test_a_plan_is_written_recorded_and_started(ingest, ledger, tmp_path, suffix, read):
    ingest([prose(n, 30) for n in range(50)])
    out = tmp_path / f"run.{suffix}"
    best = ledger.plan(1e15, laws="besiroglu", dataset="web", out=out).recommendation
    with ledger.start_run("small", **read(out.read_text())):
        pass
    planned = column(ledger, "SELECT (params, learning_rate, dataset) FROM runs")
    assert planned == [(best.params, best.schedule.learning_rate, "web")]
    with pytest.raises(LedgerError, match="exists"):
        ledger.plan(1e15, out=out)
    best = ledger.plan(1e21, record="big").recommendation
    recorded = "SELECT (predicted_loss, before_run) FROM predictions WHERE run = 'big'"
    assert column(ledger, recorded) == [(best.loss, True)]


def test_a_chosen_run_is_priced_against_the_best_one(ledger, cli):
    def loss(params, tokens):
        return 1.8172 + 482.01 / params**0.3478 + 2085.43 / tokens**0.3658

    plan = ledger.plan(params="7B", tokens="2T", price=2, gpus=512, unique_tokens="1T")
    run, sizes = plan.recommendation, np.geomspace(1e9, 1e11, 4000)
    assert (run.params, run.tokens, run.epochs, run.flops) == (7e9, 2e12, 2, 8.4e22)
    assert run.loss == pytest.approx(loss(7e9, 2e12)) and run.cost == 2 * run.gpu_hours
    best = loss(sizes, 1.4e22 / sizes).min()
    assert plan.tradeoff.loss_cost == pytest.approx(run.loss / best - 1, 1e-3)
    cheaper = loss(sizes, plan.tradeoff.compute_share * 1.4e22 / sizes).min()
    assert cheaper == pytest.approx(run.loss, 1e-5)
    assert (
        ledger.plan(params="7B", tokens="2T", unique_tokens="100B").recommendation.law
        == "muennighoff"
    )
    shown = cli("plan", "--params", "7B", "--tokens", "2T")
    assert shown.startswith("Your run: N = 7B on 2T tokens") and "chinchilla-printed" not in shown
    served = cli("plan", "--loss", "1.9", "--inference-tokens", "1T", "--price", "2", "--all-laws")
    assert re.search(r"loss +1.900", served) and re.search("serving .* FLOPs more, costing", served)
    assert "chinchilla-printed" in served


def test_the_advised_learning_rate_moves_smoothly(ledger):
    porian = ledger.predict("porian", 57e6, 1.14e9)
    assert (porian.params_kind, porian.learning_rate) == ("total", pytest.approx(3.7 * 57e6**-0.36))
    laws, sizes = PUBLISHED.values(), np.geomspace(1e5, 1e12, 330)
    for what in ("lr", "batch"):
        runs = [tuning.Size(n, 0.7 * n, 20 * n) for n in sizes]
        usual = {"lr": 3e-3, "batch": 1e5}[what]
        advised = [tuning.advice_for(laws, [run]).best(what, run, usual) for run in runs[40:260]]
        assert np.abs(np.diff(np.log(advised))).max() < 0.15


@pytest.mark.slow
@needs_shared
def test_every_fit_of_gadres_runs_holds_its_own_runs_and_the_larger_ones(ledger):
    ledger.import_runs(SHARED / "runs/gadre_overtraining.csv")
    assert ledger.fit("arms", by="corpus", bootstraps=50).backtest
    own = "FROM predictions JOIN runs USING (run) WHERE (config->>'corpus') = 'c4_original'"
    errors = ledger.sql(
        f"SELECT residual / observed_loss AS off {own} AND law = 'arms/c4_original'"
    )
    assert np.quantile([abs(row["off"]) for row in errors], 0.9) < 0.03
    large = ledger.sql("FROM runs WHERE params > 1e9 AND (config->>'corpus') = 'rpj'")
    for method in ("parametric", "tied", "kaplan"):
        ledger.fit(method + "-fit", method, "corpus = 'rpj' AND params < 1e9", bootstraps=20)
        for run in large:
            said = ledger.predict(method + "-fit", run["params"], run["processed_tokens"])
            assert said.loss_low < run["val_loss"] < said.loss_high
