import itertools

import numpy as np
import pytest
from conftest import SHARED, column, jsonl, needs_shared
from pytest import approx

from dataledger import LedgerError
from dataledger.scaling import fitting
from dataledger.scaling.forms import additive, kaplan_joint
from dataledger.scaling.loss_fits import Points

TRUTH = {"E": 1.7, "A": 400, "B": 410, "alpha": 0.34, "beta": 0.28}
N, RATIO = map(np.ravel, np.meshgrid(np.geomspace(2e7, 1e9, 6), np.geomspace(5, 160, 5)))


def simulated(noise, seed=0, truth=TRUTH):
    loss = additive.loss(truth, N, N * RATIO, None)
    return Points(
        N, N * RATIO, N * RATIO, loss * np.exp(np.random.default_rng(seed).normal(0, noise, len(N)))
    )


@pytest.fixture
def load(ledger, tmp_path):
    def run(points, name="sim", **settings):
        rows = [
            dict(zip(("params", "tokens", "unique_tokens", "loss"), row, strict=True))
            for row in zip(*vars(points).values(), strict=True)
        ]
        ledger.import_runs(jsonl(tmp_path / f"{name}.jsonl", rows), **settings)

    return run


@pytest.mark.slow
def test_the_default_frees_exponents_that_clearly_differ(load, ledger):
    truth = TRUTH | {"alpha": 0.45, "A": 2500}
    load(simulated(0.001, truth=truth))
    fit = ledger.fit("mine")
    assert (fit.method, fit.unidentified, len(fit.backtest)) == ("parametric", [], 5)
    found = ledger.predict("mine", 2e10, 4e11)
    assert found.loss == approx(additive.loss(truth, 2e10, 4e11, None), 0.01)
    assert found.loss_low < found.loss < found.loss_high
    assert ledger.plan(1e22).laws[0].intervals.keys() == {"params", "tokens", "loss"}
    assert column(ledger, "SELECT (len(runs), backtest_error) FROM fits") == [
        (30, fit.backtest_error)
    ]


@pytest.mark.slow
def test_intervals_hold_the_truth_about_nine_times_in_ten():
    held = []
    for seed in range(60):
        fit = fitting.fit_constants(
            "auto", simulated(0.005, seed), {}, fitting.Resampling(100, seed)
        )
        held += [fit.intervals[name][0] <= TRUTH[name] <= fit.intervals[name][1] for name in TRUTH]
    assert 0.85 <= np.mean(held) <= 0.97


def test_kaplans_form_is_recovered(load, ledger):
    truth = {"N_c": 6.4e13, "D_c": 1.8e13, "alpha_N": 0.076, "alpha_D": 0.103}
    load(Points(N, N * RATIO, N * RATIO, kaplan_joint.loss(truth, N, N * RATIO, np.inf)))
    assert ledger.fit("k", "kaplan", bootstraps=20).constants == approx(truth, 1e-3)


def test_a_batch_sweep(ledger):
    for batch in (2**15, 2**17, 2**19, 2**21):
        with ledger.start_run(f"b{batch}", batch_tokens=batch) as run:
            for step in np.geomspace(10, 2**32 / batch, 60).astype(int):
                run.log(step, val_loss=2 + (500 * (1 + 3e5 / batch) / step) ** 0.5)
    assert ledger.fit("b", "batch").constants["B_crit"] == approx(3e5, 0.01)


@pytest.mark.slow
def test_outliers_are_named(load, cli):
    points = simulated(0.002)
    points.loss[7] *= 1.2
    load(points)
    assert [row["run"] for row in cli("fit", "--name=mine", "--json")["outliers"]] == ["sim-8"]
    assert "sim-8" in cli("fit", "--name=mine")


@pytest.mark.parametrize("what", ["tokenizer", "eval_set", "params_kind"])
@pytest.mark.slow
def test_unlike_runs_are_not_pooled(load, ledger, what):
    load(simulated(0.01), "a", **{what: "total"})
    load(simulated(0.01, 1), "b", **{what: "non-embedding"})
    with pytest.raises(LedgerError, match=r"total \(30 runs\).*pool=True"):
        ledger.fit("mine")
    assert len(ledger.fit("mine", pool=True, bootstraps=10).runs) == 60


def test_runs_that_cannot_identify_the_constants(load, ledger):
    load(simulated(0.005))
    assert "in step with N" in ledger.fit("mine", where="tokens_per_param < 6").unidentified[0]
    with pytest.raises(LedgerError, match="cannot identify"):
        ledger.fit("mine", where="params = 2e7")


@pytest.fixture
def fit(cli):
    def run(table, *words):
        cli("run", "import", SHARED / "runs" / f"{table}.csv")
        return cli("fit", "--name=mine", *words, "--json")

    return run


@needs_shared
def test_chinchillas_runs(fit):
    found = fit("chinchilla_epoch", "--method=parametric", "--where=besiroglu_outlier = 0")
    assert found["constants"] == approx(
        {"E": 1.8172, "A": 477.8, "B": 2143, "alpha": 0.3473, "beta": 0.3672}, 3e-4
    )
    assert found["objective"] == approx(0.0010183, 1e-4)
    assert [found["standard_errors"][k] for k in ("E", "alpha", "beta")] == approx(
        [0.026, 0.015, 0.021], 0.2
    )


@needs_shared
@pytest.mark.slow
def test_isoflop_profiles_and_the_envelope(fit):
    for experiment, a in (
        ("rw-tuned-short-const-standard-val", 0.51),
        ("rw-base-long-kaplan-kaplan-train", 0.87),
    ):
        found = fit(
            "isoflop_porian", "--method=isoflop", f"--where=config->>'experiment' = '{experiment}'"
        )
        assert found["constants"]["a"] == approx(a, abs=0.015)
    found = fit("gemstones_curves", "--method=envelope", "--where=width > 0")
    assert found["constants"]["a"] == approx(0.56, abs=0.005)


@needs_shared
@pytest.mark.slow
def test_repeated_data_runs(fit):
    found = fit("datablations_fit182", "--method=repeated")
    assert found["objective"] <= 0.015826
    assert found["intervals"]["R_D"][0] < 15.4 < 95 < found["intervals"]["R_D"][1]
    assert found["unidentified"]


@needs_shared
@pytest.mark.parametrize(
    ("method", "least", "most"), [("auto", 0, 0.015), ("parametric", 0.0246, 0.0248)]
)
@pytest.mark.slow
def test_predicting_gadres_larger_runs(fit, ledger, method, least, most):
    errors, held, widths = [], [], []
    for corpus in ("c4_original", "rpj", "rw_original"):
        fit(
            "gadre_overtraining",
            "--method",
            method,
            f"--where=corpus = '{corpus}' AND params < 5e8",
        )
        for run in ledger.sql("FROM runs WHERE config->>'corpus' = ? AND params >= 5e8", [corpus]):
            found = ledger.predict("mine", run["params"], run["processed_tokens"])
            errors.append(abs(found.loss / run["val_loss"] - 1))
            held.append(found.loss_low <= run["val_loss"] <= found.loss_high)
            widths.append((found.loss_high - found.loss_low) / 2 / found.loss)
    assert len(errors) == 9 and least <= np.mean(errors) <= most
    assert method != "auto" or (sum(held) >= 8 and np.mean(widths) < 0.06)


@pytest.mark.slow
def test_a_fit_in_which_size_does_not_matter_plans_nothing(ledger):
    for params, tokens in itertools.product((1e6, 3e6, 1e7), (1e8, 1e9, 1e10)):
        loss = 20 / tokens**0.1 * params**0.001
        ledger.add_run(f"{params}-{tokens}", params=params, tokens=tokens, val_loss=loss)
    assert "E is unknown" in " ".join(ledger.fit("flat", bootstraps=10).unidentified)
    plan = ledger.plan(1e20)
    assert "flat" not in [choice.law for choice in plan.laws] and plan.spread < 10
    assert "flat is left out" in " ".join(plan.notes)
