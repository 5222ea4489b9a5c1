"""Forecasts of a run's end, of accuracies and of mixtures, scored on published runs."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import arguments, dataledger, finish, target
from scipy.stats import spearmanr

from dataledger import Ledger

SEEN, REACH, MIXTURES = 0.3, 10, 64


def new_ledger(work):
    return Ledger(Path(tempfile.mkdtemp(dir=work)) / "ledger")


def curve_scores(work, table, with_peers):
    """For each run: the error of its final loss, whether the interval held it, and its width."""
    runs = {run: own for (run,), own in table.group_by("run", maintain_order=True)}
    cost = {run: own["params"][0] * own["tokens"][-1] for run, own in runs.items()}
    ledger, scores = new_ledger(work), []
    waiting = sorted(runs, key=cost.get) if with_peers else []
    for run in sorted(runs, key=cost.get):
        while waiting and cost[waiting[0]] <= cost[run] / 2:
            ledger.import_runs(runs[waiting.pop(0)])
        if with_peers and len(waiting) == len(runs):
            continue
        whole, name = runs[run], f"{run} so far"
        start = whole.filter(pl.col("step") <= SEEN * whole["step"][-1])
        ledger.import_runs(start.with_columns(run=pl.lit(name)), status="interrupted")
        forecast = ledger.predict(run=name, schedule=whole.select("step", "learning_rate"))
        truth, low, high = whole["val_loss"][-1], forecast.loss_low, forecast.loss_high
        scores.append((abs(forecast.loss / truth - 1), low <= truth <= high, (high - low) / truth))
    schedule = Path(work) / "schedule.csv"
    whole.select("step", "learning_rate").write_csv(schedule)
    began = time.perf_counter()
    ledger.predict(run=name, schedule=schedule)
    seconds = time.perf_counter() - began
    command = dataledger(ledger.path, "predict", "--run", name, "--schedule", schedule)
    return np.array(scores), seconds, command.seconds


def curves(work, paths):
    for with_peers, median, worst in ((False, 0.01, 0.03), (True, 0.005, 0.015)):
        held = []
        for path in paths:
            scores, seconds, whole = curve_scores(work, pl.read_csv(path), with_peers)
            label = f"{path.stem}, {'with finished runs' if with_peers else 'alone'}"
            errors, inside, widths = scores.T
            print(
                f"{label}: {inside.mean():.0%} inside, width {widths.mean():.1%}, {seconds:.2f} s"
            )
            target("  median error", np.median(errors), most=median)
            target("  worst error", errors.max(), most=worst)
            target("  seconds of the whole command", whole, most=2)
            held.append(inside.mean())
        target("curves inside their intervals", np.mean(held), least=0.85, most=0.97)


def accuracy_scores(ledger, metric, large):
    """For each large run: the error, whether the interval held it, and its width."""
    if not ledger.fit(metric[:40], metric=metric, bootstraps=100).accuracy.has_signal:
        return []
    truths, scores = large.select(pl.mean_horizontal(metric.split(","))).to_series(), []
    for run, truth in zip(large.iter_rows(named=True), truths, strict=True):
        said = ledger.predict(metric[:40], run["params"], run["tokens"])
        low, high = said.accuracy_low, said.accuracy_high
        scores.append((abs(said.accuracy - truth), low <= truth <= high, high - low))
    return scores


def accuracies(work, paths):
    by_family = []
    for path in paths:
        table, ledger = pl.read_csv(path), new_ledger(work)
        cost = pl.col("params").cast(float) * pl.col("tokens")
        large = table.filter(cost >= cost.max() / 2)
        ledger.import_runs(table.filter(cost <= cost.max() / REACH))
        tasks = [name for name in table.columns if name.endswith("_acc")]
        scores = {task: own for task in tasks if (own := accuracy_scores(ledger, task, large))}
        each = np.mean([row for own in scores.values() for row in own], 0)
        mean = np.mean(accuracy_scores(ledger, ",".join(scores), large), 0)
        print(
            f"{path.stem}: {len(scores)} of {len(tasks)} tasks have signal. Points off, share"
            f" inside and width: a task {(100 * each).round(1)}, their mean {(100 * mean).round(1)}"
        )
        by_family.append([*each, *mean])
    error, inside, _, of_mean, *_ = np.mean(by_family, 0)
    target("points off, a task", 100 * error, most=3.5)
    target("points off, their mean", 100 * of_mean, most=2)
    target("accuracies inside their intervals", inside, least=0.85, most=0.97)


def weights_of(run):
    return {key[7:]: value for key, value in run.items() if key.startswith("weight_")}


def mixtures(work, folder):
    train, ledger = (
        pl.read_csv(folder / "regmix_1m_train.csv", infer_schema_length=None),
        new_ledger(work),
    )
    ledger.import_runs(train.head(MIXTURES))
    fit = ledger.fit("all", "mixture")
    print(f"cross-validated: {np.mean([each.rank_correlation for each in fit.mixture.sets]):.3f}")
    sets = [each.name for each in fit.mixture.sets]
    for size, least in (("1m", 0.98), ("60m", 0.95), ("1b", 0.95)):
        test = pl.read_csv(folder / f"regmix_{size}_test.csv", infer_schema_length=None)
        said = [
            ledger.predict("all", weights=weights_of(run)) for run in test.iter_rows(named=True)
        ]
        ranks = [spearmanr([p.set_losses[name] for p in said], test[name])[0] for name in sets]
        target(f"rank correlation at {size}", np.mean(ranks), least=least)
    test, scores = pl.read_csv(folder / "regmix_1m_test.csv", infer_schema_length=None), []
    for name in sets:
        ledger.fit(name, "mixture", metric=name)
        for run in test.iter_rows(named=True):
            said = ledger.predict(name, weights=weights_of(run))
            width = (said.loss_high - said.loss_low) / run[name]
            scores.append((said.loss_low <= run[name] <= said.loss_high, width))
    inside, width = np.mean(scores, 0)
    target(f"mixtures inside their intervals, of width {width:.1%}", inside, least=0.85, most=0.97)


def simulated_loss(weights, tokens, unique):
    """Another form than the fitted one, in which repeats also lose their worth faster."""
    epochs = np.maximum(weights * tokens / unique, 1)
    worth = weights / epochs * (1 + 10 * (1 - np.exp(-(epochs - 1) / 10)))
    return 3 - 0.3 * np.log(0.01 + worth**0.7 @ [1, 1, 3]) + 0.02 * np.exp(-8 * worth[..., 1])


def small_valuable_part(work):
    ledger, random = new_ledger(work), np.random.default_rng(0)
    sizes = {"web": 2000, "code": 600, "books": 20}
    for name, count in sizes.items():
        texts = ({"text": random.bytes(250).hex()} for _ in range(count))
        ledger.ingest(texts, name, tokenizer="bytes", split="100/0/0", pii="off")
    unique, tokens = 500.0 * np.array([*sizes.values()]), 1e6
    study = pl.DataFrame(ledger.study(list(sizes), mixtures=24, context_length=8).runs)
    tried = study.select(f"weight_{name}" for name in sizes).to_numpy()
    losses = simulated_loss(tried, 1, np.inf) * random.normal(1, 0.002, len(tried))
    ledger.import_runs(study.with_columns(loss_books=losses))
    ledger.fit("mixes", "mixture")

    def recommended(budget):
        chosen = ledger.plan(laws="mixes", tokens=budget).weights
        return [chosen[name] for name in sizes]

    weights = {
        "recommended": recommended(tokens),
        "proportional": unique / unique.sum(),
        "repeats ignored": recommended(1000),
    }
    reached = {name: simulated_loss(np.array(own), tokens, unique) for name, own in weights.items()}
    for name, own in weights.items():
        print(f"{name}: {np.round(own, 3)} reaches {reached[name]:.4f}")
    for name in ("proportional", "repeats ignored"):
        target(f"recommended over {name}", reached["recommended"] / reached[name], most=1)


def main():
    runs = arguments(__doc__).data / "runs"
    with tempfile.TemporaryDirectory() as work:
        curves(work, sorted((runs / "curves").glob("*.csv")))
        accuracies(
            work, sorted(set((runs / "accuracy").glob("*.csv")) - {runs / "accuracy/chance.csv"})
        )
        mixtures(work, runs / "mixtures")
        small_valuable_part(work)
    finish()


if __name__ == "__main__":
    main()
