"""Writes ledger/ and expected.json. Run with the code of commit 1756229, and never again since:

cp -r tests/data/format1 /tmp/format1 && LOGNAME=author python /tmp/format1/make.py
"""

import json
import shutil
import tempfile
from pathlib import Path

from dataledger import Ledger

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
INGESTS = {
    "default": ("web.jsonl", {}),
    "exact": ("web.jsonl", {"dedup": "exact", "pii": "report", "split": "80/10/10", "seed": 7}),
    "raw": ("web.jsonl", {"dedup": "off", "pii": "off", "split_by": "id", "split": "60/40"}),
    "loose": ("web.jsonl", {"threshold": 0.5, "bucket_cap": 4}),
    "english": ("web.jsonl", {"languages": "en", "quality": "gopher"}),
    "licensed": ("web.jsonl", {"allow_licenses": "MIT,Apache-2.0"}),
    "paragraphs": ("web.jsonl", {"paragraphs": True}),
    "notes": ("notes.csv", {"text_fields": "note", "source": "diary", "license": "CC0-1.0"}),
    "mended": ("broken.jsonl", {"on_error": "skip", "collected_at": "2026-01-31"}),
}


def lineage(ledger):
    """An ingest, an append, two derives and an audit's child. Returns their ids."""
    web = ledger.ingest(INPUTS / "web.jsonl", "web", tokenizer="bytes", split="80/10/10")
    grown = ledger.ingest(INPUTS / "more.jsonl", "web", append=True, permission="ours")
    old = ledger.derive("web", "old", where="(meta->>'year')::INT < 1920")
    small = ledger.derive("web", "small", tokens=5000)
    ledger.audit("web", INPUTS / "quiz.jsonl", splits=False, drop_to="clean")
    made = {"web": web, "grown": grown, "old": old, "small": small, "clean": ledger.show("clean")}
    return {name: summary.revision for name, summary in made.items()}


def ingested(ledger, name):
    file, settings = INGESTS[name]
    return ledger.ingest(INPUTS / file, name, tokenizer="bytes", **settings).revision


def append_later(ledger):
    return ledger.ingest(INPUTS / "later.jsonl", "web", append=True).revision


def rows(ledger, relation, columns="*"):
    found = ledger.sql(f"SELECT {columns} FROM {relation} ORDER BY ALL")
    return json.loads(json.dumps(found, default=lambda v: v.hex() if type(v) is bytes else str(v)))


def record_runs(ledger):
    with ledger.start_run("logged", dataset="clean", params="1M", batch_tokens=4096) as run:
        for step in range(1, 9):
            run.log(step, train_loss=4 - step / 8, val_loss=4.1 - step / 8)
    ledger.add_run("held-out", dataset="web", params="2M", tokens="40k", test_loss=3.3)
    ledger.amend_run("held-out", val_loss=3.25)
    for params in (1e7, 3e7, 1e8, 3e8):
        for ratio in (10, 20, 40):
            loss = 1.7 + 400 / params**0.34 + 410 / (params * ratio) ** 0.28
            name = f"grid-{params:.0e}-{ratio}"
            ledger.add_run(name, params=params, tokens=params * ratio, val_loss=loss)
    ledger.fit("mine", "parametric", "run LIKE 'grid%'", bootstraps=10)
    ledger.predict("mine", "1B", "20B", record="large")
    ledger.add_run("large", params="1B", tokens="20B", val_loss=2.6)


def main():
    ledger = Ledger(HERE / "ledger")
    ids = lineage(ledger)
    ingested(ledger, "paragraphs")
    ingested(ledger, "mended")
    ledger.audit("clean", purpose="before the run")
    ledger.retire("old")
    ledger.gc()
    record_runs(ledger)
    relations = [row["relation"] for row in ledger.sql("relations")]
    expected = {"rows": {name: rows(ledger, name) for name in relations if name != "signatures"}}
    expected["signatures"] = rows(
        ledger, "signatures", "sha256(string_agg(hex(minhash), '' ORDER BY doc_id)) AS digest"
    )
    expected["prediction"] = ledger.predict("mine", "7B", "140B").loss
    for disposable in ("catalogue", "locks", "scratch"):
        shutil.rmtree(ledger.path / disposable)
    (ledger.path / "ledger.duckdb").unlink()
    with tempfile.TemporaryDirectory() as folder:
        copy = Ledger(shutil.copytree(ledger.path, Path(folder) / "copy"))
        ids["later"] = append_later(copy)
        ids |= {name: ingested(Ledger(Path(folder) / "new"), name) for name in INGESTS}
    (HERE / "expected.json").write_text(json.dumps(expected | {"ids": ids}, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
