"""Writes ledger/ and expected.json. Run with the code of commit ce84fa0, and never again since:

cp -r tests/data /tmp/data && LOGNAME=author python /tmp/data/format2/make.py
"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

from dataledger import Ledger

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
EARLIER_INPUTS = HERE.parent / "format1" / "inputs"


def rows(ledger, relation, columns="*"):
    found = ledger.sql(f"SELECT {columns} FROM {relation} ORDER BY ALL")
    return json.loads(json.dumps(found, default=str))


def make_datasets(ledger):
    ledger.ingest(EARLIER_INPUTS / "web.jsonl", "web", tokenizer="bytes", split="80/10/10")
    ledger.ingest(EARLIER_INPUTS / "more.jsonl", "web", append=True)
    ledger.ingest(EARLIER_INPUTS / "more.jsonl", "web", append=True, permission="ours")
    ledger.count("web", INPUTS / "tokenizer.json")
    ledger.spans("web", window=8)
    ledger.score("web", table=INPUTS / "scores.csv")
    ledger.derive("web", "best", top="rating", tokens=6000)
    ledger.audit("web", EARLIER_INPUTS / "quiz.jsonl", splits=False, drop_to="clean")
    pages = INPUTS / "pages.jsonl"
    ledger.ingest(pages, "pages", tokenizer="bytes", split="70/15/15", clean_splits=True)
    ledger.derive("pages", "prose", steps=["c4(min_sentences=1)", "length(min_words=20)"])
    ledger.derive("pages", "once", spans=True)
    ledger.derive("pages", "arm", holdout="web")
    ledger.ingest(pages, "cut", tokenizer="bytes", paragraphs=True)
    # Enough documents for an index of band keys.
    lines = ({"text": f"entry {number} of the tide table"} for number in range(2000))
    ledger.ingest(lines, "tides", tokenizer="bytes", split="100/0/0")
    ledger.mix({"web": 0.7, "pages[words > 60]": 0.3}, "blend")
    ledger.audit("pages", INPUTS / "quiz.jsonl", splits=False)
    ledger.spans("pages")
    ledger.takedown("domain = 'gone.example'", "the owner asked", yes=True)
    ledger.retire("best")
    ledger.retire("best", undo=True)
    ledger.retire("cut")


def record_runs(ledger, folder):
    ledger.export("blend", folder / "tokens", "bin", context_length=64)
    with ledger.start_run("logged", export=folder / "tokens", params="1M", batch_tokens=256) as run:
        for step in range(1, 9):
            run.log(step, train_loss=4 - step / 8, val_loss=4.1 - step / 8)
    ledger.add_run("two", dataset={"web": 1, "clean": 1}, params="2M", tokens="40k", test_loss=3.3)
    ledger.add_run("held-out", dataset="web", eval_set="web", params="2M", tokens="9k", val_loss=3)
    ledger.add_run("mistake", params="2M", tokens="40k")
    ledger.archive_run("mistake")
    for params in (1e7, 3e7, 1e8, 3e8):
        for ratio in (10, 20, 40):
            loss = 1.7 + 400 / params**0.34 + 410 / (params * ratio) ** 0.28
            name = f"grid-{params:.0e}-{ratio}"
            ledger.add_run(name, params=params, tokens=params * ratio, val_loss=loss)
    ledger.fit("mine", where="run LIKE 'grid%'", bootstraps=10)
    ledger.predict("mine", "1B", "20B", record="large")


def pull_from_a_colleague(ledger, folder):
    other = Ledger(folder / "other")
    other.ingest(EARLIER_INPUTS / "later.jsonl", "web", tokenizer="bytes")
    other.add_run("theirs", dataset="web", params="3M", tokens="10k", val_loss=3.5)
    ledger.pull(other, with_data=True)
    other.ingest(EARLIER_INPUTS / "notes.csv", "notes", tokenizer="bytes", text_fields="note")
    ledger.pull(other)


def without_working_files(ledger):
    for disposable in ("catalogue", "locks", "scratch", "live"):
        shutil.rmtree(ledger.path / disposable, ignore_errors=True)
    (ledger.path / "ledger.duckdb").unlink(missing_ok=True)


def make_harmed(folder):
    """This release committed a run of such a model, and could then not read its own record."""
    ledger = Ledger(HERE / "harmed")
    ledger.add_run("before", params="1M", tokens="20M", val_loss=3.5)
    sizes = {"hidden_size": 512, "intermediate_size": 1365.33, "vocab_size": 1000}
    config = {"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 8, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    try:
        ledger.add_run("odd", model_config=folder / "config.json", tokens="20M", val_loss=3.4)
    except Exception as error:
        print(error)
    without_working_files(ledger)


def main():
    ledger = Ledger(HERE / "ledger")
    with tempfile.TemporaryDirectory() as folder:
        make_datasets(ledger)
        record_runs(ledger, Path(folder))
        pull_from_a_colleague(ledger, Path(folder))
        make_harmed(Path(folder))
    relations = [row["relation"] for row in ledger.sql("relations")]
    expected = {"rows": {name: digest(ledger, name) for name in relations}}
    expected["prediction"] = ledger.predict("mine", "7B", "140B").loss
    expected["batch"] = [row["doc_id"] for row in ledger.batch("logged", 3)]
    without_working_files(ledger)
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1, sort_keys=True) + "\n")


def digest(ledger, relation, columns=None):
    """The relation's columns, its number of rows, and a hash of their values."""
    columns = columns or [row["column_name"] for row in ledger.sql(f"DESCRIBE {relation}")]
    listed = ", ".join(f'"{name}"' for name in columns)
    values = json.dumps(rounded(found := rows(ledger, relation, listed)), sort_keys=True)
    sha256 = hashlib.sha256(values.encode()).hexdigest()
    return {"columns": columns, "rows": len(found), "sha256": sha256}


def rounded(found):
    """Sums of floats differ in their last digits from one machine to another."""
    return json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.9g}"))


if __name__ == "__main__":
    main()
