"""From a study of mixtures to the weights that `plan` recommends."""

import itertools
import shlex

import numpy as np
import polars as pl
import pytest
from conftest import SAMPLES, SHARED, needs_shared
from scipy.stats import spearmanr

from dataledger import LedgerError

DOCUMENTS = {"web": 400, "code": 200, "books": 10}


def true_loss(weights, tokens=1.0, unique=np.inf):
    epochs = np.maximum(weights * tokens / unique, 1)
    worth = weights / epochs * (1 + 15.4 * (1 - np.exp(-(epochs - 1) / 15.4)))
    return 2 + (0.05 + worth**0.6 @ [1, 0.8, 2.5]) ** -0.4


def table_of(weights, **more):
    columns = {f"weight_{name}": own for name, own in zip(DOCUMENTS, weights.T, strict=True)}
    sizes = {"params": 1e6, "tokens": 1e8, "weight_decay": 0.1}
    return pl.DataFrame({**columns, "loss_books": true_loss(weights), **sizes, **more})


@pytest.mark.slow
def test_a_study_leads_to_a_mixture_that_allows_for_repeats(ledger, cli):
    random = np.random.default_rng(0)
    for name, count in DOCUMENTS.items():
        texts = [{"text": random.bytes(250).hex()} for _ in range(count)]
        ledger.ingest(texts, name, tokenizer="bytes", split="100/0/0", pii="off", dedup="exact")
    unique = 500.0 * np.array([*DOCUMENTS.values()])
    study = pl.DataFrame(ledger.study(list(DOCUMENTS), mixtures=16, context_length=8).runs)
    tried = study.select(f"weight_{name}" for name in DOCUMENTS).to_numpy()
    assert tried.sum(1) == pytest.approx(1) and len(np.unique(tried, axis=0)) == 16
    assert (tried * (study["batch_tokens"] * study["steps"])[0] <= unique).all()
    ledger.import_runs(
        study.with_columns(loss_books=true_loss(tried) * random.normal(1, 0.001, 16))
    )
    assert ledger.fit("mixes", "mixture").rank_correlation > 0.9

    plan = ledger.plan(laws="mixes", tokens="300k")
    chosen = np.array([plan.weights[name] for name in DOCUMENTS])
    grid = (
        np.array(
            [
                (a, b, 100 - a - b)
                for a, b in itertools.product(range(101), repeat=2)
                if a + b <= 100
            ]
        )
        / 100
    )
    ignoring = grid[true_loss(grid).argmin()]
    reached, best = true_loss(chosen, 3e5, unique), true_loss(grid, 3e5, unique).min()
    assert reached < 1.001 * best
    assert reached < 0.99 * min(
        true_loss(w, 3e5, unique) for w in (ignoring, unique / unique.sum())
    )
    assert plan.recommendation is None and plan.command in cli(
        "plan", "--law", "mixes", "--tokens", "300k"
    )
    cli(*shlex.split(plan.command)[1:])
    made = ledger.sql("SELECT name AS part, weight FROM mixture_parts")
    assert {row["part"]: row["weight"] for row in made} == pytest.approx(plan.weights)


def test_weights_are_predicted_and_bad_ones_name_their_cause(ledger):
    weights = np.random.default_rng(1).dirichlet(np.ones(3), 12)
    cases = {
        "too few runs: a mixture of 3 parts takes 8": table_of(weights[:7]),
        "add up to 100, and must add up to 1: they look like percentages": table_of(100 * weights),
        "add up to 0.9, and must add up to 1": table_of(0.9 * weights),
        "these differ in N": table_of(weights, params=np.geomspace(1e6, 1e7, 12)),
    }
    for number, (message, table) in enumerate(cases.items()):
        ledger.import_runs(table, name=f"bad{number}")
        with pytest.raises(LedgerError, match=message):
            ledger.fit("mixes", "mixture", f"run LIKE 'bad{number}%'")
    ledger.import_runs(table_of(weights), name="good")
    ledger.fit("mixes", "mixture", "run LIKE 'good%'", metric="books")
    said = ledger.predict("mixes", weights="web=50%,Books=0.5")
    assert said.loss_low <= said.loss <= said.loss_high
    assert said.loss == pytest.approx(true_loss(np.array([0.5, 0, 0.5])), 0.005)
    assert "repeats are not discounted" in " ".join(ledger.plan(laws="mixes", tokens=1e9).notes)
    for given, message in (
        ({"web": 50, "code": 50}, "percentages"),
        ({"news": 1}, "no part 'news'"),
    ):
        with pytest.raises(LedgerError, match=message):
            ledger.predict("mixes", weights=given)
    with pytest.raises(LedgerError, match="chooses a mixture's weights"):
        ledger.plan(1e20, laws="mixes")


@needs_shared
def test_published_mixtures_rank_alike_at_sixty_times_the_size(ledger):
    def read(name):
        return pl.read_csv(SHARED / f"runs/mixtures/regmix_{name}.csv", infer_schema_length=None)

    ledger.import_runs(read("1m_train").head(64))
    ledger.fit("mixes", "mixture", metric="github")
    larger = read("60m_test").head(40)
    weights = larger.select("^weight_.*$").to_dicts()
    said = [ledger.predict("mixes", weights=own).loss for own in weights]
    assert spearmanr(said, larger["loss_github"])[0] > 0.95


@pytest.mark.parametrize("spelled", [str.upper, lambda header: header.replace("_", " ").title()])
def test_a_tables_header_may_be_spelled_as_people_do(ledger, tmp_path, spelled):
    header, *lines = (SAMPLES / "simulated" / "mixtures.csv").read_text().splitlines()
    table = [spelled(f"{header},weight_decay,loss_scale"), *(f"{line},0.1,1024" for line in lines)]
    (path := tmp_path / "spelled.csv").write_text("\n".join(table))
    ledger.import_runs(path)
    assert len(ledger.fit("weights", "mixture", metric="books").runs) == len(lines)
    assert len(ledger.sql("SELECT DISTINCT name FROM run_losses")) == 1
