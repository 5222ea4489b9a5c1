"""The viewer's pages with a million documents and a thousand runs."""

import json
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from harness import arguments, dataledger, finish, target

from dataledger import Ledger

DOCUMENTS, RUNS, STEPS = 1_000_000, 1000, 200
SAMPLES = Path(__file__).resolve().parents[1] / "samples"


def text(number):
    draw = random.Random(number)
    return " ".join(f"w{draw.getrandbits(14)}" for _ in range(40))


def build(work):
    with (work / "corpus.jsonl").open("w") as file:
        for n in range(DOCUMENTS):
            own = text(n) if n % 20 else text(n + 1) + " again"
            file.write(json.dumps({"id": f"d{n}", "text": own, "source": f"s{n % 7}"}) + "\n")
    flags = [
        "--name=web",
        "--tokenizer=bytes",
        "--pii=off",
        f"--step={SAMPLES}/steps/mine.py:digits",
    ]
    dataledger(work / "ledger", "ingest", work / "corpus.jsonl", *flags)
    (work / "quiz.jsonl").write_text(
        "".join(json.dumps({"question": text(n)}) + "\n" for n in range(1, DOCUMENTS, 5000))
    )
    dataledger(work / "ledger", "audit", "web", "--no-splits", "--against", work / "quiz.jsonl")
    rows = [
        {
            "run": f"r{n}",
            "step": s,
            "params": (size := 1e6 * 2 ** (n % 5)),
            "batch_tokens": (batch := 1e5 * (1 + n // 5)),
            "val_loss": 2 + 400 / size**0.34 + 400 / (batch * s) ** 0.28,
        }
        for n in range(RUNS)
        for s in range(1, STEPS + 1)
    ]
    ledger = Ledger(work / "ledger")
    ledger.import_runs(rows, dataset="web")
    ledger.fit("law", "tied", bootstraps=100)


def measure(work):
    [audit] = Ledger(work / "ledger").sql("SELECT audit_id FROM audits")
    pages = [
        *(
            "/?",
            "/datasets/web?",
            "/datasets/web/records?",
            "/datasets/web/records?fate=near_duplicate",
        ),
        *(
            "/datasets/web/records?source=s3&offset=5000",
            "/datasets/web/records?score=digits&least=0.69",
        ),
        *("/datasets/web/record?id=d999981", "/datasets/web/record?id=d999980"),
        *("/datasets/web/scores?name=digits", f"/audits/{audit['audit_id']}?"),
        *(
            "/runs?sort=val_loss",
            "/runs/curves?run=r1&run=r999&x=epochs",
            "/fits?",
            "/fits/one?name=law",
        ),
        "/sql?query=SELECT+count(*)+FROM+docs('web')",
    ]
    searches = [
        f"/datasets/web/records?q={words}"
        for words in ("w777", text(999_999)[:30].replace(" ", "+"))
    ]
    command = [sys.executable, "-m", "dataledger", "--ledger", work / "ledger", "ui"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        root, token = server.stdout.readline().split()[1].split("/?")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            for path in (*pages, *searches):
                start = time.perf_counter()
                opener.open(f"{root}{path}&{token}").read()
                target(path, time.perf_counter() - start, most=3 if path in searches else 1)
            beside = dataledger(
                work / "ledger", "ingest", SAMPLES / "corpus", "--name=beside", "--tokenizer=bytes"
            )
            print(f"an ingest beside it: {beside.seconds:.1f} s")
            assert b"beside" in opener.open(f"{root}/?{token}").read()
        finally:
            server.terminate()


def main():
    arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        measure(Path(folder))
    finish()


if __name__ == "__main__":
    main()
