"""What opt-outs cost an ingest of HTML, and the memory that a million robots.txt files take."""

import html
import json
import sys
import tempfile
from pathlib import Path

import polars as pl
from harness import arguments, dataledger, finish, measured, target

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from crawls import page, robots, write_crawl

SITES, MILLION = 2000, 1_000_000
HEAD = "".join(
    f'<meta name="tag{n}" content="value {n}"><link rel="x" href="/{n}">' for n in range(12)
)
MENU = "<nav>" + "".join(f'<a href="/section/{n}">Section {n}</a>' for n in range(60)) + "</nav>"
LICENSE = '<a rel="license" href="https://creativecommons.org/licenses/by/4.0/">Licence</a>'
WITHOUT_CHECKS = """
from dataledger.readers import page_rights
page_rights.of_markup = page_rights.of_headers = lambda *_: {}
"""
"""Run as sitecustomize, so that the workers have it too."""


def rules(number):
    """Every site has its own file, and none opts out, so both ingests keep the same pages."""
    paths = "".join(f"Disallow: /private-{number}-{n}/\n" for n in range(8))
    return f"User-agent: *\n{paths}\nUser-agent: GPTBot\nDisallow: /drafts/\n"


def pages(data):
    files = sorted((data / "corpus").iterdir())
    texts = pl.concat(pl.read_ndjson(file, schema={"text": pl.String}) for file in files)["text"]
    for number, text in enumerate(texts.gather_every(3)):
        body = html.escape(text).replace("\n\n", "</p><p>")
        url = f"https://site{number % SITES}.org/{number}"
        yield page(url, body, HEAD, MENU + LICENSE * (number % 20 == 0))


def cost(work, data):
    crawl = write_crawl(work / "pages.warc.gz", pages(data))
    files = write_crawl(
        work / "robots.warc.gz", (robots(f"https://site{n}.org", rules(n)) for n in range(SITES))
    )
    (work / "sitecustomize.py").write_text(WITHOUT_CHECKS)
    seconds = {"checked": [], "unchecked": []}
    for number in range(4):
        for kind, inputs in (("checked", [crawl, files]), ("unchecked", [crawl])):
            environment = {"PYTHONPATH": str(work)} if kind == "unchecked" else {}
            ledger = ["--ledger", work / f"{kind}-{number}"]
            command = [sys.executable, "-m", "dataledger", *ledger, "ingest", *inputs, "--name=web"]
            seconds[kind].append(measured(command, environment).seconds)
    print({kind: [round(each, 1) for each in own] for kind, own in seconds.items()})
    target("the checks add", min(seconds["checked"]) / min(seconds["unchecked"]) - 1, most=0.05)


def million(work):
    with (work / "rules.jsonl").open("w") as file:
        for n in range(MILLION):
            text = rules(n) + "Disallow: /\n" * (n % 2)
            print(json.dumps({"url": f"https://site{n}.org/robots.txt", "text": text}), file=file)
    records = (
        {"url": f"https://site{n * 5}.org/a", "text": f"Page {n}."} for n in range(MILLION // 5)
    )
    pl.DataFrame(records).write_parquet(work / "pages.parquet")
    made = dataledger(
        work / "million",
        "ingest",
        work / "pages.parquet",
        "--site-rules",
        work / "rules.jsonl",
        "--name=web",
        "--memory-limit=2GB",
    )
    [barred] = [
        row["documents"] for row in made.result["opt_outs"] if row["signal"] == "robots_txt"
    ]
    print(f"a million files: {made.seconds:.0f} s, {made.peak_bytes >> 20} MiB")
    target("pages that were wrongly judged", abs(barred - MILLION // 10), most=0)
    target("peak memory over the limit", made.peak_bytes / 2e9, most=1)


def main():
    flags = arguments(__doc__, million="ingest a million robots.txt files too")
    with tempfile.TemporaryDirectory() as work:
        cost(Path(work), flags.data)
        if flags.million:
            million(Path(work))
    finish()


if __name__ == "__main__":
    main()
