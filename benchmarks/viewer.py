"""The viewer's pages with a million documents and a thousand runs, and twenty long curves."""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import arguments, dataledger, finish, target
from playwright.sync_api import sync_playwright

from dataledger import Ledger

DOCUMENTS, RUNS, STEPS = 1_000_000, 1000, 200
CURVES, POINTS, SPIKE = 20, 1_000_000, 654_321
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
    ledger.derive("web", "some", where="hash(source_id) % 10 > 0")
    ledger.fit("law", "tied", bootstraps=100)


def long_runs(work):
    """Each has one spike, of one step."""
    ledger, draw, steps = (
        Ledger(work / "ledger"),
        np.random.default_rng(0),
        np.arange(1, POINTS + 1),
    )
    for n in range(CURVES):
        losses = 2 + n / 50 + 30 / (steps + 99) ** 0.5 + draw.normal(0, 0.02, POINTS)
        losses[SPIKE + n - 1] = 6 + n / 10
        table = pa.table({"run": [f"long{n}"] * POINTS, "step": steps, "train_loss": losses})
        ledger.import_runs(table, batch_tokens=1000)


def addresses(work):
    [audit] = Ledger(work / "ledger").sql("SELECT audit_id FROM audits")
    lists = [
        *("", "show=removed", "show=raw", "source=s3&offset=5000", "sample=1", "split=test"),
        *(
            "score=digits&least=0.69",
            "q=w777",
            "q=d99998",
            f"q={text(999_999)[:30].replace(' ', '+')}",
        ),
    ]
    return [
        *("/?", "/datasets/web?", "/datasets/some?", "/compare?old=web&new=some"),
        *(f"/datasets/web/records?{filters}" for filters in lists),
        *(f"/datasets/some/records?show=removed{filters}" for filters in ("", "&q=w777")),
        *("/datasets/web/record?id=d999981", "/datasets/web/record?id=d999980"),
        *("/datasets/web/scores?name=digits", f"/audits/{audit['audit_id']}?"),
        *("/runs?sort=val_loss", "/runs/curves?run=r1&run=r999&x=epochs", "/runs/curves?run=long0"),
        *("/fits?", "/fits/one?name=law", "/sql?query=SELECT+count(*)+FROM+docs('web')"),
    ]


def draw_long_runs(root, token):
    with sync_playwright() as playwright:
        quiet = [
            f"--disable-{each}" for each in ("background-networking", "component-update", "sync")
        ]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        page.goto(f"{root}/?{token}")
        start = time.perf_counter()
        page.goto(f"{root}/runs/curves?" + "&".join(f"run=long{n}" for n in range(CURVES)))
        page.wait_for_selector(".chart[aria-busy=false]")
        target(f"{CURVES} curves of {POINTS:,} points, drawn", time.perf_counter() - start, most=2)
        series = json.loads(page.text_content(".chart script"))["series"]
        peaks = [each["steps"][np.argmax(each["y"])] for each in series]
        ticks = [
            float(t) for t in page.locator(".plot svg text").all_text_contents() if t.isdecimal()
        ]
        seen = sum(peak == SPIKE + n for n, peak in enumerate(peaks)) * (max(ticks) >= 7)
        target("spikes that are in view", seen, least=CURVES)


def measure(work):
    command = [sys.executable, "-m", "dataledger", "--ledger", work / "ledger", "ui"]
    paths = addresses(work)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        root, token = server.stdout.readline().split()[1].split("/?")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            for path in paths:
                start = time.perf_counter()
                opener.open(f"{root}{path}&{token}").read()
                target(path, time.perf_counter() - start, most=1)
            draw_long_runs(root, token)
        finally:
            server.terminate()


def main():
    arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        long_runs(Path(folder))
        measure(Path(folder))
    finish()


if __name__ == "__main__":
    main()
