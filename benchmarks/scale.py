"""How ingest grows: ten times the public corpus, and crowded LSH buckets."""

import shutil
import tempfile
from pathlib import Path

import generated
from harness import arguments, dataledger, finish, median, target

TIMES, PAGES, GIANT = 10, 100_000, 1_000_000


def ingested(label, work, path, *flags, repeats=1):
    runs = []
    for _ in range(repeats):
        runs.append(dataledger(work / "ledger", "ingest", path, "--name", "web", *flags))
        shutil.rmtree(work / "ledger")
    run = median(runs)
    raw, manifest = run.result["stages"]["raw"], run.result["manifest"]
    stored = sum(shard["bytes"] for shard in manifest["shards"])
    print(
        f"| {label} | {raw['documents']:,} | {raw['bytes'] / 1e9:.2f} | {stored / 1e9:.2f} |"
        f" {manifest['deduplication']['rate']:.1%} | {run.seconds:.1f} |"
        f" {run.peak_bytes / 1e9:.2f} |",
        flush=True,
    )
    return run


def larger(data, work):
    (folder := work / "copies").mkdir()
    generated.copies(data / "corpus", folder, TIMES)
    once = ingested("the corpus", work, data / "corpus", repeats=3)
    more = ingested(f"{TIMES} times the corpus", work, folder)
    yield "time, ten times over once", more.seconds / once.seconds, 11
    yield "memory, ten times over once", more.peak_bytes / once.peak_bytes, 1.5


def giant(data, work):
    generated.pages(path := work / "pages.jsonl", GIANT, 94, 2)
    run = ingested("one component, --memory-limit 1GB", work, path, "--memory-limit", "1GB")
    yield "peak GB on one component, less mapped files", run.peak_own_bytes / 1e9, 1


def crowded(data, work):
    seconds = {}
    for label, shared in {"unrelated": 0, "near copies": 395, "one header": 320}.items():
        generated.pages(path := work / "pages.jsonl", PAGES, shared, 400 - shared)
        seconds[label] = ingested(f"400-word pages: {label}", work, path).seconds
    for label in ("near copies", "one header"):
        yield f"{label} over unrelated", seconds[label] / seconds["unrelated"], 5


def main():
    cases = {case.__name__: case for case in (larger, crowded, giant)}
    given = arguments(__doc__, **{name: f"run only the {name} case" for name in cases})
    print("| input | documents | text GB | shards GB | duplicates | seconds | peak GB |")
    print("|---" * 7 + "|")
    found = []
    for name in [name for name in cases if getattr(given, name)] or cases:
        with tempfile.TemporaryDirectory() as folder:
            found += cases[name](given.data, Path(folder))
    for what, value, most in found:
        target(what, value, most=most)
    finish()


if __name__ == "__main__":
    main()
