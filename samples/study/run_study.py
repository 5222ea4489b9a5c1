"""A whole scaling study on a CPU, from a raw corpus to the report. Run it again to resume."""

import argparse
import csv
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dataledger import Ledger
from dataledger.scaling.study import gpt2_params, schedule

CONTEXT = 64
SUBSET_A_PARAMETER, SUBSET_EPOCHS = 0.5, (1, 4, 16, 64)
SHORT = "split <> 'train' OR words < 300"
HELD_OUT_WIDTH = 1.5
TABLE = """
SELECT run, config->>'role' AS role, params, params_kind, architecture->>'n_layer' AS n_layer,
  architecture->>'d_model' AS d_model, architecture->>'n_head' AS n_head, context_length,
  batch_tokens, steps, unique_tokens, tokenizer, 'study validation' AS eval_set, learning_rate,
  lr_schedule, seed, round(seconds, 1) AS seconds, hardware, round(train_loss, 5) AS train_loss,
  round(val_loss, 5) AS val_loss
FROM runs ORDER BY role, params, steps
"""
CURVES = """
PIVOT metrics ON name IN ('train_loss', 'val_loss', 'grad_norm') USING round(first(value), 5)
ORDER BY run, step
"""


def dataledger(*words, into=None):
    """Show a command and run it. Exit code 3, for a check that found something, is no failure."""
    words = list(map(str, words))
    print(f"\n$ dataledger {shlex.join(words)}"[:200], flush=True)
    code = subprocess.run([sys.executable, "-m", "dataledger", *words], stdout=into).returncode
    if code not in (0, 3):
        sys.exit(code)


def export(name, folder):
    if not (folder / name).exists():
        dataledger("export", name, "--format=bin", "--out", folder / name)
    if not (folder / name / "val.bin").exists():
        sys.exit("The validation split is empty. Give a larger share with --split.")


def plan_like(row, name, role, **changes):
    """Plan a run that is like a row of the study's table."""
    row = row | changes
    if name not in {run["run"] for run in Ledger().runs()}:
        kept = ("dataset", "params", "batch_tokens", "steps", "context_length", "learning_rate")
        flags = [f"--{key.replace('_', '-')}={row[key]}" for key in (*kept, "eval_set", "seed")]
        shape = ",".join(f"{key}={row[key]}" for key in ("n_layer", "d_model", "n_head"))
        flags += [f"--architecture={shape}", "--lr-schedule=cosine", "--status=planned"]
        flags += [f"--set=role={role}", f"--set=warmup_steps={int(row['steps']) // 20 + 1}"]
        dataledger("run", "add", name, *flags, into=subprocess.DEVNULL)


def train_planned(folder):
    """Train every run that is not finished, the largest first, sharing out the cores."""
    runs = Ledger().sql("FROM runs WHERE status <> 'finished' ORDER BY flops DESC")
    cores = os.cpu_count()

    def train(run):
        print(f"training {run['run']}\n", end="", flush=True)
        command = [sys.executable, Path(__file__).with_name("train.py"), run["run"]]
        threads = f"--threads={max(1, cores // len(runs))}"
        subprocess.run([*command, folder / run["dataset"], threads], check=True)

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(train, runs))


def prepare(given):
    """Ingest, audit and export the corpus; design the grid, and plan its runs."""
    dataledger("ingest", given.corpus, "--name=raw", "--tokenizer=bytes", "--split", given.split)
    against = [f"--against={path}" for path in given.against]
    dataledger("audit", "raw", *against, "--drop-to=clean", "--show=0")
    export("clean", given.out)
    if not (table := given.out / "study.csv").exists():
        design = [f"--flops={given.flops:g}", f"--context-length={CONTEXT}", "--seeds=1"]
        dataledger("study", "--dataset=clean", *design, "--out", table)
    if not Ledger().runs():
        dataledger("run", "import", table, "--set=role=grid")
    with table.open() as file:
        return list(csv.DictReader(file)), against


def plan_repeats(given, grid, against):
    """A middling model, for more and more epochs over a small subset of short documents."""
    row = grid[len(grid) // 2]
    most = min(int(SUBSET_A_PARAMETER * int(row["params"])), int(row["steps"]) * CONTEXT * 4)
    dataledger("derive", "clean", "--name=subset", f"--tokens={most}", "--where", SHORT)
    dataledger("audit", "subset", *against, "--show=0")
    export("subset", given.out)
    tokens, batch = Ledger().show("subset").unique_tokens, 4 * CONTEXT
    for epochs in SUBSET_EPOCHS:
        changes = {"batch_tokens": batch, "steps": max(1, epochs * tokens // batch)}
        plan_like(row, f"subset-{epochs}-epochs", "repeat", dataset="subset", **changes)


def plan_held_out(grid):
    """A model wider than any that is fitted, at the middle horizon. Its prediction comes first."""
    row = grid[-2]
    width = round(HELD_OUT_WIDTH * int(row["d_model"]) / 32) * 32
    params = gpt2_params(int(row["n_layer"]), width, int(row["vocab_size"]), CONTEXT)
    horizon = int(row["steps"]) * int(row["batch_tokens"]) / int(row["params"])
    like = schedule(horizon * params, width, CONTEXT)
    tokens = like["steps"] * like["batch_tokens"]
    dataledger(
        "predict", "--law=study", "--params", params, "--tokens", tokens, "--record=held-out"
    )
    shape = {"params": params, "d_model": width, "n_head": width // 32}
    plan_like(row, "held-out", "held-out", **shape, **like)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file or folder that `dataledger ingest` reads")
    parser.add_argument("--out", type=Path, required=True, help="a folder for all that is made")
    parser.add_argument("--against", action="append", default=[], help="a benchmark to audit")
    parser.add_argument("--flops", type=float, default=3e13, help="the grid's budget")
    parser.add_argument("--split", default="98/1/1", help="train/validation/test shares")
    given = parser.parse_args()
    os.environ["DATALEDGER_HOME"] = str(given.out / "ledger")

    grid, against = prepare(given)
    plan_repeats(given, grid, against)
    train_planned(given.out)
    dataledger("fit", "--name=study", "--where", "role = 'grid'")
    plan_held_out(grid)
    train_planned(given.out)

    dataledger("sql", "recorded_predictions")
    for run in Ledger().runs():
        dataledger("run", "check", run["run"])
    budget = ["--dataset=clean", f"--flops={10 * given.flops:g}"]
    dataledger("plan", *budget)
    dataledger("report", *budget, "--out", given.out / "report.html")
    for name, query in {"runs.csv": TABLE, "curves.csv": CURVES}.items():
        with (given.out / name).open("w") as file:
            dataledger("sql", "--format=csv", " ".join(query.split()), into=file)


if __name__ == "__main__":
    main()
