"""`predict --run`, on simulated and on published curves."""

import numpy as np
import polars as pl
import pytest
from conftest import SHARED, needs_shared

from dataledger import LedgerError

STEPS, WARMUP, PEAK = 4000, 100, 1e-3


def cosine(steps, floor=0.1):
    fall = (1 - np.cos(np.pi * np.clip((steps - WARMUP) / (STEPS - WARMUP), 0, 1))) / 2
    return PEAK * np.minimum(steps / WARMUP, 1) * (1 - (1 - floor) * fall)


def simulated(rates, gain=0.17, floor=2.6):
    """Tissue et al.'s law, step by step. It is another form than the fitted one."""
    momentum, annealed, losses = 0, 0, []
    for step, summed in enumerate(np.cumsum(rates)):
        drop = rates[step - 1] - rates[step] if step > WARMUP else 0
        momentum = 0.99 * momentum + 0.01 * drop
        annealed += momentum / PEAK
        losses.append(floor + 0.6 * summed**-0.5 - gain * annealed)
    return np.array(losses)


def curve(name="big", until=STEPS, rate_floor=0.1, **law):
    steps = np.arange(1, STEPS + 1)
    rates = cosine(steps, rate_floor)
    table = {"run": name, "step": steps, "val_loss": simulated(rates, **law), "lr": rates}
    return pl.DataFrame(table).filter(pl.col("step") % 50 == 0, pl.col("step") <= until)


@pytest.fixture
def started(ledger):
    ledger.import_runs(curve(until=1200), planned_steps=STEPS, lr_schedule="cosine")
    return ledger


def test_the_end_is_forecast_by_a_name_a_frame_or_a_file(started, tmp_path):
    truth, table = curve()["val_loss"][-1], curve().select("step", learning_rate="lr")
    forecast = started.predict(run="big")
    assert forecast.loss_low < truth < forecast.loss_high < 1.04 * forecast.loss_low
    assert [point["step"] for point in forecast.curve][::99] == [1201, STEPS]
    assert forecast.schedule == "cosine:floor=0.1" and not forecast.warnings
    file = tmp_path / "rates.csv"
    file.write_text("My schedule\nStep;LR\n" + "".join(f"{s};{r}\n" for s, r in table.rows()))
    shares, future = (
        table.with_columns(pl.col("learning_rate") / PEAK),
        table.filter(pl.col("step") > 1200),
    )
    for schedule in ("Cosine_with_warmup", table, table.to_pandas(), file, shares, future):
        assert started.predict(run="big", schedule=schedule).loss == pytest.approx(
            forecast.loss, 1e-4
        )


def test_what_if_the_schedule_were_another(started):
    names = ("constant", "cosine", "cosine:floor=0", "cooldown", "steps", "wsd:decay=10%")
    loss = {name: started.predict(run="big", schedule=name).loss for name in names}
    assert max(loss["cosine:floor=0"], loss["cosine"]) < loss["constant"]
    assert max(loss["steps"], loss["wsd:decay=10%"]) < loss["constant"]
    cooled = started.predict(run="big", schedule="cooldown", steps=1500)
    rates = np.r_[cosine(np.arange(1, 1201)), np.linspace(cosine(1200), 0, 300)]
    assert cooled.loss == loss["cooldown"] == pytest.approx(simulated(rates)[-1], 0.015)


def test_a_schedule_and_its_floor_are_read_from_the_logged_rates(ledger):
    ledger.import_runs(curve(until=1600, rate_floor=0.3), planned_steps=STEPS)
    assert ledger.predict(run="big").schedule == "cosine:floor=0.3"


def test_finished_runs_teach_what_the_start_cannot_tell(ledger):
    ledger.import_runs(curve(until=1200, gain=0.3), planned_steps=STEPS)
    alone, truth = ledger.predict(run="big"), curve(gain=0.3)["val_loss"][-1]
    peers = [curve(f"small-{n}", gain=0.3, floor=2.7 + n / 20) for n in range(3)]
    broken = curve("diverged").with_columns(val_loss=pl.col("val_loss") + pl.col("step") / 2000)
    ledger.import_runs(pl.concat([*peers, broken]))
    helped = ledger.predict(run="big")
    assert sorted(helped.peers) == ["small-0", "small-1", "small-2"]
    assert abs(helped.loss - truth) < abs(alone.loss - truth) / 3


@pytest.mark.parametrize("drift", [0, 0.15])
def test_a_live_run_is_checked_against_its_recorded_band(ledger, cli, drift):
    with ledger.start_run("big", planned_steps=STEPS, lr_schedule="cosine") as run:
        for _, step, loss, rate in curve(until=2000).rows():
            run.log(step, val_loss=loss + drift * (step > 1500), lr=rate)
            if step == 1200:
                recorded = ledger.predict(run=run, record="big")
        findings = [finding.check for finding in ledger.check_run("big").findings]
        assert ("left_prediction" in findings) == bool(drift)
        assert ledger.sql("SELECT observed_loss FROM predictions WHERE law = 'curve@1200'") == [
            {"observed_loss": None}
        ]
    rows = ledger.sql("SELECT step, loss, low, high FROM curve_forecasts ORDER BY step")
    assert rows == recorded.curve
    assert ledger.show_run("big").forecast[-1]["loss"] == recorded.loss


@pytest.mark.parametrize("floor", [2.6, 3.3])
@pytest.mark.slow
def test_a_live_run_is_checked_against_a_laws_prediction(ledger, floor):
    sizes = [(n, n * ratio) for n in (1e7, 3e7, 1e8) for ratio in (5, 20, 80)]
    end = curve()["val_loss"][-1]
    rows = [{"params": n, "tokens": t, "val_loss": end * (n * t / 2e17) ** -0.03} for n, t in sizes]
    ledger.import_runs(rows)
    ledger.fit("law", bootstraps=20)
    ledger.predict("law", 1e8, 2e9, record="big")
    ledger.import_runs(curve(until=1200, floor=floor), planned_steps=STEPS)
    findings = [finding.check for finding in ledger.check_run("big").findings]
    assert ("left_prediction" in findings) == (floor > 3)


@pytest.mark.slow
def test_what_cannot_be_forecast_names_its_cause(ledger):
    start, loss, late = curve(until=1200), pl.col("val_loss"), pl.col("step") > 1000
    cases = {
        "too few points": (curve(until=150), {}),
        "has diverged: its val_loss is nan": (
            start.with_columns(
                val_loss=pl.when(late).then(pl.lit("nan")).otherwise(loss.cast(str))
            ),
            {},
        ),
        "has diverged, or overfits": (start.with_columns(val_loss=loss + 2 * late), {}),
        "schedule of .* is unknown": (start.drop("lr"), {}),
        "is no file, and none of these": (start, {"schedule": "sawtooth"}),
        "has no 'power'": (start, {"schedule": "cosine:power=2"}),
        "has the columns step and learning_rate": (start, {"schedule": [{"step": 1, "x": 2}]}),
        "nothing is left to forecast": (start, {"steps": 1000}),
        "goes with": (start, {"params": 1e9}),
    }
    for number, (message, (table, asked)) in enumerate(cases.items()):
        schedule = "cosine" if "lr" in table.columns else None
        ledger.import_runs(table, name=f"r{number}", planned_steps=STEPS, lr_schedule=schedule)
        with pytest.raises(LedgerError, match=message):
            ledger.predict(run=f"r{number}", **asked)


@needs_shared
def test_a_published_cooldown_is_forecast_from_before_it_began(ledger, cli):
    whole = pl.read_csv(SHARED / "runs/curves/mpl.csv").filter(run="400M-wsdld_20000_24000")
    ledger.import_runs(whole.filter(pl.col("step") < 7200))
    shown = cli(
        "predict", "--run", whole["run"][0], "--schedule", "wsd:decay=0.163,floor=0.12", "--json"
    )
    assert shown["loss"] == pytest.approx(whole["val_loss"][-1], 0.01)
