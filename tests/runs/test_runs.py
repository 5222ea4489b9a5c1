import json
import math
import random

import pytest
from conftest import column, prose
from hypothesis import given
from hypothesis import strategies as st
from test_tokens import word_tokenizer

from dataledger import LedgerError
from dataledger.scaling import accounting


@pytest.fixture
def web(ingest):
    """D = 1000 bytes, in two documents."""
    return ingest(["a" * 400, "b" * 600])


@pytest.mark.slow
def test_compute(web, cli):
    words = ["--dataset", "web", "--params", "1B", "--batch-tokens", "524,288", "--steps", "250k"]
    run = cli("run", "add", "big", *words, "--set", "lr=3e-4", "--json")["run"]
    assert (run["flops"], round(run["pf_days"], 3)) == (7.86432e20, 9.102)
    assert (run["revision"], run["unique_tokens_kind"]) == (web.revision, "measured")
    assert run["config"] == {"lr": 3e-4}


def test_two_and_a_half_epochs(web, ledger):
    rows = ledger.add_run("r", dataset="web", batch_tokens=20, steps=125, val_loss=3).epochs
    assert [list(row.values())[1:6] for row in rows] == [
        [1, 1, 50, 1000, True],
        [2, 51, 100, 1000, True],
        [3, 101, 125, 500, False],
    ]


def test_the_steps_of_one_epoch(web, ledger):
    within, past = (
        ledger.add_run(f"r{s}", dataset="web", batch_tokens=16, steps=s) for s in (62, 63)
    )
    assert (len(within.epochs), past.run["epochs"]) == (1, 1.008)
    assert [(row["last_step"], row["tokens"]) for row in past.epochs] == [(62, 1000), (63, 8)]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.integers(1, 200))
def test_epochs_match_counting_step_by_step(sizes, unique):
    batches = accounting.Batches(sizes[0], dict(enumerate(sizes, 1)))
    assert batches.tokens_after(len(sizes)) == sum(sizes)
    found = list(accounting.epochs(sum(sizes), unique, batches))
    assert sum(epoch.tokens for epoch in found) == sum(sizes)
    for step in range(1, len(sizes) + 1):
        epoch = found[(sum(sizes[:step]) - 1) // unique]
        assert epoch.first_step <= step <= epoch.last_step


def test_d_is_counted_on_demand_with_special_tokens(web, ledger, tmp_path):
    tokenizer = word_tokenizer(tmp_path / "t.json")
    factors = {"batch_sequences": 2, "context_length": 8, "accumulation": 3, "devices": 4}
    run = ledger.add_run(
        "r", dataset="web", tokenizer=tokenizer, special_tokens_per_doc=2, **factors
    ).run
    assert (run["unique_tokens"], run["batch_tokens"]) == (2 + 2 * 2, 192)


def test_a_mixture(web, ingest, cli, ledger):
    ingest(["a" * 400, "c" * 100], "code")
    said = cli(
        "run", "add", "r", "--dataset=web=3", "--dataset=code=1", "--batch-tokens=40", "--steps=100"
    )
    assert "overlap in 1 train documents" in said
    assert column(ledger, "SELECT (name, weight, epochs) FROM run_datasets ORDER BY name") == [
        ("code", 0.25, 2),
        ("web", 0.75, 3),
    ]
    assert column(ledger, "SELECT (revision, unique_tokens) FROM runs") == [(None, 1100)]


def test_an_empty_split_is_refused(ingest, ledger):
    ingest(["a"], split="0/100/0")
    with pytest.raises(LedgerError, match="has no tokens"):
        ledger.add_run("r", dataset="web", batch_tokens=1, steps=1)


def test_a_correction_is_a_new_record(web, ledger):
    for _ in range(2):
        ledger.add_run("r", dataset="web", params=5, val_loss=3)
    with pytest.raises(LedgerError, match="run amend"):
        ledger.add_run("r", dataset="web", params=5, val_loss=2)
    run = ledger.amend_run("r", val_loss=2).run
    assert (run["val_loss"], run["params"], run["revision"]) == (2, 5, web.revision)
    assert column(ledger, "SELECT facts->>'val_loss' FROM run_history ORDER BY number") == [
        "3.0",
        "2.0",
    ]


def test_params_from_a_model_config(ledger, tmp_path):
    config = {
        "model_type": "gpt2",
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "n_positions": 1024,
        "vocab_size": 50257,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert ledger.add_run("a", model_config=tmp_path).run["params"] == 124_439_808
    assert (
        ledger.add_run("b", model_config=tmp_path, params_kind="non-embedding").run["params"]
        == 85_056_000
    )


@pytest.mark.slow
def test_compare_says_whether_losses_are_comparable(ingest, ledger, cli, tmp_path):
    ingest([f"w1 w{i}" for i in range(40)], split="50/50/0")
    common = {"dataset": "web", "eval_set": "web", "val_loss": math.log(2)}
    assert ledger.add_run("a", seed=1, **common).run["bits_per_byte"] == 1
    ledger.add_run("b", seed=2, **common)
    ledger.add_run("c", tokenizer=word_tokenizer(tmp_path / "t.json"), **common)
    ledger.add_run("d", val_loss=1)
    assert ledger.compare_runs("a", "b").differences == {"seed": [1, 2]}
    assert [ledger.compare_runs("a", other).comparable for other in "bcd"] == [True, False, None]
    assert "Compare bits_per_byte" in cli("run", "compare", "a", "c")


def healthy(step):
    noise = random.Random(step).gauss(0, 0.005)
    return {
        "train_loss": 2 + 8 / step**0.5 + noise,
        "val_loss": 2.1 + 8 / step**0.5 - noise,
        "grad_norm": 1,
    }


@pytest.mark.parametrize(
    ("expected", "settings", "change"),
    [
        ([], {}, lambda s: {}),
        (["overfitting"], {}, lambda s: {"val_loss": 3 + abs(s - 80) / 200}),
        (["plateau"], {}, lambda s: {"train_loss": 3, "val_loss": 3.1} if s > 60 else {}),
        (["non_finite"], {}, lambda s: {"train_loss": math.nan} if s == 90 else {}),
        (["gradient_spikes"], {}, lambda s: {"grad_norm": 40} if s == 90 else {}),
        (["test_watched"], {}, lambda s: {"test_loss": 3} if s % 50 == 0 else {}),
        (["repeated_data"], {"batch_tokens": 2000}, lambda s: {}),
        ([], {"params": 1e6, "batch_tokens": 600}, lambda s: {}),
        (["repeated_data", "too_little_data"], {"params": 1e6, "batch_tokens": 2000}, lambda s: {}),
        (["repeated_data", "batch_too_large"], {"batch_tokens": "16M"}, lambda s: {}),
        (
            ["long_context"],
            {"context_length": 4096, "architecture": {"d_model": 128}},
            lambda s: {},
        ),
    ],
)
@pytest.mark.slow
def test_checks(ingest, ledger, cli, expected, settings, change):
    ingest([prose(i) for i in range(100)], split="90/10/0")
    ledger.audit("web")
    with ledger.start_run(
        "r", **{"dataset": "web", "params": 10, "batch_tokens": 100} | settings
    ) as run:
        for step in range(1, 201):
            run.log(step, healthy(step) | change(step))
    found = cli("run", "check", "r", "--json", code=3 if expected else 0)["findings"]
    assert [finding["check"] for finding in found] == expected
    assert all(finding["evidence"] and finding["next_step"] for finding in found)
    assert "overfitting" not in expected or "step 80" in found[0]["evidence"]
    assert "Loss by step" in cli("run", "show", "r")


def test_checks_of_the_dataset_and_the_named_queries(ingest, ledger, cli):
    ingest([prose(1), prose(2)], dedup="off", source="books")
    ingest([prose(1)], "quiz")
    ledger.add_run("r", dataset="web", tokens=1198)
    assert [f.check for f in ledger.check_run("r").findings] == [
        "unaudited_dataset",
        "undeduplicated_dataset",
    ]
    ledger.audit("web", "quiz")
    assert "1 of 1 items of quiz" in cli("run", "check", "r", code=3)
    assert [row["run"] for row in ledger.sql("runs_that_saw_document", {"document": "d1"})] == ["r"]
    assert ledger.sql("runs_that_saw_source", {"source": "books"})[0]["processed_tokens"] == 1198
    assert "web" in cli("run", "list")
