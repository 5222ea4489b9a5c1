"""Which data is better, and by how much compute."""

import itertools
import math

import numpy as np
import pytest
from conftest import SHARED, column, needs_shared, prose

from dataledger import LedgerError
from dataledger.scaling.arms import fit_arms
from dataledger.scaling.comparing import Arm, compared
from dataledger.scaling.loss_fits import Points

GRID = [(n, n * r) for n, r in itertools.product((2e7, 5e7, 1.2e8, 3e8), (5, 20, 80))]
LADDER = [(n, 20 * n) for n in (1e7, 2e7, 5e7, 1e8, 2e8, 5e8)]


def law(n, t):
    return 1.82 + 482 / n**0.348 + 2085 / t**0.366


def study(sizes, other, seed, noise=0.005, unique=(None, None)):
    n, t = np.array(sizes * 2).T
    arms = np.repeat([0, 1], len(sizes))
    losses = np.where(arms, other(n, t), law(n, t))
    losses *= np.exp(np.random.default_rng(seed).normal(0, noise, len(n)))
    joint = fit_arms(Points(n, t, t, losses), arms, 100, seed)
    return compared(joint, 1, Arm("new", 0, unique[0]), Arm("base", 0, unique[1]))


@pytest.mark.parametrize("sizes", [GRID, LADDER])
@pytest.mark.slow
def test_simulated_multipliers_are_recovered_and_no_winner_is_made_up(sizes):
    found = [study(sizes, lambda n, t: law(n * 1.5**0.5, t * 1.5**0.5), seed) for seed in range(30)]
    assert np.mean([abs(each.multiplier / 1.5 - 1) for each in found]) < 0.1
    assert sum(each.multiplier_low <= 1.5 <= each.multiplier_high for each in found) >= 25
    assert sum(study(sizes, law, seed).verdict != "undecided" for seed in range(30)) <= 4


def test_a_lead_that_shrinks_and_one_that_repeats_undo():
    fading = study(GRID, lambda n, t: law(n, t * 3) + 0.12, 0, 0.001)
    assert fading.trend == "shrinks" and "shrinks with scale" in fading.statement
    small, ample = (
        study(GRID, lambda n, t: law(n, 1.5 * t), 0, 1e-4, (d, 10**11))
        for d in (10**10, 9 * 10**10)
    )
    assert small.trend is None and ample.crossing is None
    assert small.multiplier == pytest.approx(1.5, 0.01)

    def best(flops, unique, worth):
        from dataledger.scaling.forms import repeated

        c = {
            "E": 1.82,
            "A": 482,
            "B": 2085,
            "alpha": 0.348,
            "beta": 0.366,
            "R_D": 15.39,
            "R_N": 5.31,
        }
        n = np.geomspace(1e7, 1e12, 3000)
        return repeated.loss(c, n, worth * flops / 6 / n, worth * unique).min()

    gaps = [
        best(small.crossing.flops * k, 1e10, 1.5) - best(small.crossing.flops * k, 1e11, 1)
        for k in (0.7, 1.3)
    ]
    assert gaps[0] < 0 < gaps[1] and small.crossing.epochs > 2


@pytest.mark.slow
def test_fits_know_their_data_and_their_metric(ingest, ledger, cli, tmp_path):
    ingest([prose(n, 80 + n) for n in range(40)], "base", split="80/20/0", clean_splits=True)
    ledger.derive("base", "filtered", where="words > 95", holdout="base")
    for name, worth in (("base", 1), ("filtered", 2)):
        rows = [
            {
                "run": f"{name}{i}",
                "params": n / 1e5,
                "tokens": t / 1e7,
                "val_loss": law(n, worth * t),
                "eval_code_loss": law(n, t) + 1,
            }
            for i, (n, t) in enumerate((n, 10 * t) for n, t in GRID)
        ]
        ledger.import_runs(rows, dataset=name, eval_set=name)
    ledger.fit("theirs", "tied", "dataset = 'filtered'", bootstraps=10)
    assert "not on base@" in ledger.predict("theirs", 1e3, 1e3, dataset="base").warnings[-1]
    plan = ledger.plan(1e7, dataset="base")
    assert "theirs" not in [choice.law for choice in plan.laws] and "theirs" in plan.notes[0]

    said = cli("fit", "--name=both", "--by=dataset", "--bootstraps=50")
    assert "filtered reaches base's loss with" in said and max(map(len, said.splitlines())) <= 100
    assert column(ledger, "SELECT (arm, baseline, verdict) FROM comparisons") == [
        ("filtered", "base", "better")
    ]
    assert [c.law for c in ledger.plan(1e7, dataset="base").laws if "/" in c.law] == ["both/base"]
    ledger.report(tmp_path / "r.html", dataset="base")
    page = (tmp_path / "r.html").read_text()
    assert "<b>both/base</b>" in page and "times less compute" in page

    code = ledger.fit("code", by="dataset", metric="code", bootstraps=50)
    assert (
        code.comparisons[0].verdict == "undecided"
        and "cannot tell" in code.comparisons[0].statement
    )
    bits = ledger.fit(
        "bits", "parametric", "dataset = 'base'", metric="bits_per_byte", bootstraps=10
    )
    assert bits.constants["E"] == pytest.approx(1.82 / math.log(2), 0.01)
    errors = column(
        ledger,
        "SELECT abs(residual) FROM predictions WHERE law IN ('bits', 'code/base') AND run LIKE 'base%'",
    )
    assert len(errors) == 24 and max(errors) < 0.05
    ledger.amend_run("base0", eval_set="another")
    with pytest.raises(LedgerError, match="differ in their evaluation set"):
        ledger.fit("no", by="dataset")


def test_a_fit_on_another_carries_its_uncertainty():
    from dataledger.scaling import fitting
    from dataledger.scaling.forms import repeated
    from dataledger.scaling.laws import PUBLISHED

    truth = PUBLISHED["muennighoff"].constants
    n, t = np.array([(n, 1e8 * e) for n in (1e7, 1e8) for e in (2, 8, 30, 60)]).T
    points = Points(n, t, n * 0 + 1e8, repeated.loss(truth, n, t, 1e8))
    unsure = {"B": truth["B"] * np.random.default_rng(0).normal(1, 0.02, 50)}
    fits = [
        fitting.fit_constants("repeated", points, truth, fitting.Resampling(50, 0, d))
        for d in (None, unsure)
    ]
    alone, carried = (np.ptp(fit.intervals["R_D"]) for fit in fits)
    assert alone < 0.01 and carried > 1 and np.ptp(fits[1].intervals["B"]) > 50


@needs_shared
@pytest.mark.slow
def test_gadres_corpora_agree_with_their_matched_runs(ledger):
    ledger.import_runs(SHARED / "runs" / "gadre_overtraining.csv")
    found = ledger.fit("c", by="corpus", baseline="c4_original", bootstraps=50).comparisons
    ladders = {}
    for run in sorted(ledger.runs(), key=lambda run: run["flops"]):
        key = run["config"]["corpus"], round(run["tokens_per_param"])
        ladders.setdefault(key, []).append((math.log(run["flops"]), math.log(run["val_loss"])))
    for arm in found:
        matched = []
        for ratio in (20, 40, 80):  # The compute at which each ladder reaches the same loss.
            base, own = (np.array(ladders[name, ratio])[::-1].T for name in (arm.baseline, arm.arm))
            level = np.interp(math.log(arm.flops * arm.multiplier**0.5), *base[:, ::-1])
            matched.append(np.interp(level, base[1], base[0]) - np.interp(level, own[1], own[0]))
        assert arm.verdict == "worse" and arm.multiplier == pytest.approx(
            math.exp(np.mean(matched)), 0.2
        )
