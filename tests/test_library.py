"""The library as a Python program meets it."""

import dataclasses
import inspect
import json
import re
import shutil
import subprocess
import sys
import tracemalloc
import typing

import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT, SAMPLES, column, jsonl, prose, tokenizer_file

import dataledger
from dataledger import Ledger, LedgerError, Recipe, UsageError
from dataledger.model.listings import JournalRow
from dataledger.model.rows import LossRow
from dataledger.model.run_row import RunRow

RECORDS = [{"id": f"d{n}", "text": prose(n % 9), "stars": n or None} for n in range(12)]
TABLES = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "pandas": lambda rows: pytest.importorskip("pandas").DataFrame(rows),
    "dataset": lambda rows: pytest.importorskip("datasets.arrow_dataset").Dataset.from_list(rows),
    "generator": iter,
    "list": list,
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.slow
def test_a_table_serves_as_its_file_does(ingest, ledger, table):
    made = ledger.ingest(table(RECORDS), "table", tokenizer="bytes", split="100")
    assert made.manifest["content_digest"] == ingest(RECORDS).manifest["content_digest"]
    found = ledger.audit(made, table([{"question": prose(1, 12)}, {"question": prose(99, 12)}]))
    assert (found.sets[0].items, found.sets[0].leaked) == (2, 1)
    runs = [{"run": "a", "params": 1e6, "tokens": 2e7, "loss": 3.5}]
    assert [ledger.import_runs(table(runs), dataset=made).added for _ in range(2)] == [1, 0]
    assert ledger.frame("SELECT revision, val_loss FROM runs").rows() == [(made.revision, 3.5)]


@pytest.mark.slow
def test_an_iterable_is_not_held(ledger):
    def records():
        for n in range(400):
            yield {"text": f"{n}" + " " * 100_000}
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
        tracemalloc.stop()

    ledger.ingest([{"text": "loads the modules"}], "warm", tokenizer="bytes")
    tracemalloc.start()
    assert ledger.ingest(records(), "web", tokenizer="bytes").documents == 400


@pytest.mark.parametrize("wrong", [{"text": ["a"]}, [{"text": "a"}, 5], 5, [{"text": b"\xff"}]])
def test_what_is_no_table_is_refused(ledger, wrong):
    with pytest.raises(LedgerError, match=r"iterable of dicts|not UTF-8"):
        ledger.ingest(wrong, "web", tokenizer="bytes")


def test_scan_and_minhash(ingest, ledger):
    made = ingest([prose(n) for n in range(20)], split="50/50/0")
    train = ledger.scan("web:train").collect()
    assert (
        len(train) == made.stages["train"]["documents"]
        and ledger.scan("web:test").collect().is_empty()
    )
    assert ledger.minhash(made).query(dataledger.signature(train["text"][0] + " more")) == [
        train["doc_id"][0]
    ]


def test_every_public_callable_has_hints_and_named_arguments():
    exported = [getattr(dataledger, name) for name in dataledger.__all__ if name != "__version__"]
    methods = [
        m
        for each in exported
        for name, m in inspect.getmembers(each, inspect.isfunction)
        if name[0] != "_"
    ]
    for each in exported:
        typing.get_type_hints(each)
    assert all("return" in typing.get_type_hints(method) for method in methods)
    assert {"threshold", "languages"} <= inspect.signature(Ledger.ingest).parameters.keys()
    from dataledger.settings.runs import SETTINGS

    assert SETTINGS.keys() <= inspect.signature(Ledger.start_run).parameters.keys()


def test_a_typed_row_has_the_columns_of_its_relation(ingest, ledger):
    ingest([prose(1)])
    for kind, relation in {RunRow: "runs", JournalRow: "journal", LossRow: "run_losses"}.items():
        assert list(kind.__annotations__) == column(ledger, f"DESCRIBE {relation}")


def test_results_are_brief_and_keep_text_as_text(ingest):
    made = ingest([prose(1)], "<b>web")
    assert (
        repr(made)
        == f"Summary(name='<b>web', revision='{made.revision[:12]}...', documents=1, unique_tokens=599)"
    )
    assert "&lt;b&gt;web" in made._repr_html_()
    assert dataclasses.asdict(made)["documents"] == vars(made)["documents"] == 1


def test_errors_name_arguments_in_python_and_flags_in_the_shell(ingest, cli, tmp_path):
    path = jsonl(tmp_path / "--odd.jsonl", [{"words": "a"}])
    with pytest.raises(LedgerError, match=r'/--odd.jsonl.*with text_fields\..*on_error="skip"'):
        ingest(path)
    with pytest.raises(UsageError, match=r"^threshold is"):
        Recipe(threshold=7)
    assert "--text-field" in cli("ingest", path, "--name=a", "--tokenizer=bytes", code=1)
    assert "--threshold is" in cli("ingest", path, "--name=a", "--threshold=7", code=2)


def test_diff_and_show_change_nothing(ingest, ledger, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_bytes(tokenizer_file([name], []))
    old, new = ingest(["one two"], "old", tokenizer=tmp_path / "a.json"), ingest(["one two three"])
    before = ledger.verify(), sorted(ledger.path.glob("t*/*"))
    assert ledger.diff(old, new)["tokens"]["train"] == [2, 3]
    with pytest.raises(LedgerError, match="no count"):
        ledger.show(new, tmp_path / "b.json")
    assert (ledger.verify(), sorted(ledger.path.glob("t*/*"))) == before


@pytest.mark.slow
def test_help_sql_and_the_logger_load_nothing_heavy(ingest, ledger):
    ingest(["a"])
    script = """
import sys, dataledger, dataledger.cli
assert not {"numpy", "duckdb", "pyarrow"} & set(sys.modules)
ledger = dataledger.Ledger(sys.argv[1])
ledger.start_run("r", dataset="web").finish()
ledger.sql("FROM runs")
assert not {"numba", "scipy", "polars"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, ledger.path], check=True)


@pytest.mark.slow
def test_each_addition_is_as_small_as_the_architecture_says(tmp_path):
    """The examples of docs/architecture.md, added to a copy of the package."""
    for folder in ("dataledger", "sql"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    manual = (ROOT / "docs" / "architecture.md").read_text()
    examples = re.findall(r"```python\n# (dataledger/\S+)\n(.*?)```", manual, re.S)
    listed_before = {"builtin": '"gopher"', "forms": '"batch_sweep"', "importers": '"mlflow"'}
    for name, code in examples:
        (module := tmp_path / name).write_text(code)
        if before := listed_before.get(module.parent.name):
            index = module.with_name("__init__.py")
            index.write_text(index.read_text().replace(before, f'"{module.stem}", {before}', 1))
    [patch] = re.findall(r"```diff\n(.*?)```", manual, re.S)
    for name, anchor, added in re.findall(r"# (\S+)\n (.*\n)((?:\+.*\n)+)", patch):
        code = (tmp_path / name).read_text()
        (tmp_path / name).write_text(code.replace(anchor, anchor + re.sub(r"(?m)^\+", "", added)))
    shutil.copytree(SAMPLES / "study", tmp_path / "study")
    jsonl(tmp_path / "a.jsonl", ["LOUD", prose(1), prose(2)])
    jsonl(tmp_path / "b.jsonl", [prose(3)])
    (tmp_path / "mine.log").write_text("#losses\n3.5\n3.25\n")
    commands = [
        "ingest a.jsonl b.jsonl --name web --tokenizer bytes --split 100 --step quiet --most-files 1",
        "run import mine.log study/runs.csv",
        "fit --name mine --method multiplied --where role='grid' --bootstraps 10",
    ]
    for command in commands:
        subprocess.run(
            [sys.executable, "-m", "dataledger", "--ledger=l", *command.split()],
            cwd=tmp_path,
            check=True,
        )
    halve = """
from dataledger import Ledger
from dataledger.revisions.derive.halving import halve
ledger = Ledger("l")
with ledger._transaction() as store:
    halve(store, ledger._ref("web"), "half", ledger.execution)
assert (ledger.show("web").documents, ledger.show("half").documents) == (2, 1) and ledger.verify().ok
"""
    subprocess.run([sys.executable, "-c", halve], cwd=tmp_path, check=True)
    query = "SELECT (FROM removed SELECT rule WHERE reason = 'step'), (SELECT train_loss FROM runs WHERE run = 'mine'), law_loss('mine', 1e6, 1e7) > 0"
    words = [sys.executable, "-m", "dataledger", "--ledger=l", "sql", query, "--json"]
    [row] = json.loads(subprocess.check_output(words, cwd=tmp_path))
    assert list(row.values()) == ["quiet", 3.25, True]
