"""Ingest against its peers on the public corpus: time, memory, precision and recall, by stage."""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import CORES, arguments, dataledger, finish, measured, median, peer, target

from dataledger import Ledger

REPEATS = 3
ROUNDS = 7
"""A machine's speed drifts, so daft runs between the two ingests that it is compared with."""
DEDUPLICATION_ALONE = ["--pii=off", "--tokenizer=bytes", "--split=100/0/0"]
"""This still detects languages, which no flag turns off."""


def accuracy(data, removed):
    """A removal is right if a kept document is at 0.8; two such kept ones are a miss."""
    pairs = pq.read_table(data / "corpus-pairs.parquet", filters=[("jaccard", ">=", 0.8)])
    right, missed = set(), set()
    for a, b in zip(pairs["a"].to_pylist(), pairs["b"].to_pylist(), strict=True):
        if len(gone := {a, b} & removed) == 1:
            right |= gone
        elif not gone:
            missed.add(b)
    return len(right) / len(removed), len(right) / (len(right) + len(missed))


def ids(paths):
    lines = (line for path in paths for line in pa.input_stream(path).read().split(b"\n"))
    return {json.loads(line)["id"] for line in lines if line}


def ours(data, work, number, *flags):
    command = ["ingest", data / "corpus", "--name=web", f"--workers={CORES}", *flags]
    return dataledger(work / f"ledger{number}", *command)


def floor(data, work):
    command = [sys.executable, Path(__file__).with_name("floor.py"), data / "corpus"]
    return median([measured([*command, work / f"floor{n}", CORES]) for n in range(REPEATS)])


def on_a_new_install(work):
    """The README's first ingest, with no kernel compiled and nothing in the user's cache."""
    empty = {"XDG_CACHE_HOME": str(work / "cache-home")}
    samples = Path(__file__).parents[1] / "samples" / "corpus"
    flags = ["--name=demo", "--tokenizer=bytes", "--split=80/10/10", f"--ledger={work / 'first'}"]
    return measured([sys.executable, "-m", "dataledger", "ingest", samples, *flags], empty)


def appended(data, work):
    """The last shard, added to a ledger of the others."""
    *others, last = sorted((data / "corpus").iterdir())
    dataledger(work / "others", "ingest", *others, "--name", "web")
    ledgers = [shutil.copytree(work / "others", work / f"grown{n}", True) for n in range(REPEATS)]
    return median([dataledger(each, "ingest", last, "--name=web", "--append") for each in ledgers])


def text_dedup(data, work):
    python = peer("text-dedup", "text-dedup==0.4.0", "zstandard")
    flags = {
        "path": "json",
        "data_files": data / "corpus" / "*.zst",
        "split": "train",
        "cache_dir": work / "cache",
        "output": work / "kept",
        "column": "text",
        "threshold": 0.8,
        "num_proc": CORES,
    }
    command = [python, "-m", "text_dedup.minhash", *(f"--{k}={v}" for k, v in flags.items())]
    run = measured(command, {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"})
    tables = (pa.ipc.open_stream(str(path)).read_all() for path in (work / "kept").glob("*.arrow"))
    kept = {name for table in tables for name in table["id"].to_pylist()}
    return run, ids((data / "corpus").iterdir()) - kept


def datatrove(data, work):
    python = peer("datatrove", "datatrove[processing,io]==0.10.1", "spacy", "orjson")
    script = Path(__file__).with_name("peer_datatrove.py")
    run = measured([python, script, data / "corpus", work / "datatrove", CORES])
    return run, ids((work / "datatrove" / "removed").iterdir())


def daft(data, work, number):
    python = peer("daft", "daft==0.7.26", "numpy", "scipy")
    command = [python, Path(__file__).with_name("peer_daft.py"), data / "corpus"]
    quiet = {"DO_NOT_TRACK": "true", "DAFT_PROGRESS_BAR": "0"}
    return measured([*command, work / f"daft{number}", CORES], quiet)


def removed_by_daft(data, work):
    kept = set(pq.read_table(work / "daft0", columns=["id"])["id"].to_pylist())
    return ids((data / "corpus").iterdir()) - kept


def times_as_fast(own_runs, daft_runs):
    """The median of the rounds' ratios."""
    rounds = zip(own_runs, daft_runs, strict=True)
    return statistics.median(theirs.seconds / own.seconds for own, theirs in rounds)


SLOW_PEERS = {"text-dedup": (text_dedup, 20), "datatrove": (datatrove, 50)}
"""By name: the function that runs a peer, and how many times as fast the ingest should be."""


def main():
    given = arguments(__doc__, no_peers="time dataledger alone", quick="leave out the slow peers")
    with tempfile.TemporaryDirectory() as folder:
        data, work = given.data, Path(folder)
        dataledger(work / "warm", "ingest", *sorted((data / "corpus").iterdir())[:2], "--name", "w")
        runs, dafts, alone, peers = [], [], [], {}
        for number in range(ROUNDS):
            runs.append(ours(data, work, number))
            if not given.no_peers:
                dafts.append(daft(data, work, number))
                alone.append(ours(data, work, f"{number}-alone", *DEDUPLICATION_ALONE))
        append, first, least = appended(data, work), on_a_new_install(work), floor(data, work)
        helps = [measured([sys.executable, "-m", "dataledger", "--help"]) for _ in range(5)]
        if dafts:
            peers["daft"] = median(dafts), removed_by_daft(data, work)
        if dafts and not given.quick:
            peers |= {name: tool(data, work) for name, (tool, _) in SLOW_PEERS.items()}
        removed = Ledger(work / "ledger0").sql("FROM removed WHERE similarity NOTNULL")
    results = {"dataledger": (median(runs), {row["source_id"] for row in removed}), **peers}
    print("| tool | seconds | peak GB | removed | precision | recall |\n" + "|---" * 6 + "|")
    for name, (run, removed) in results.items():
        cost = f"{run.seconds:.1f} | {run.peak_bytes / 1e9:.2f}"
        scores = "{:.1%} | {:.2%}".format(*accuracy(data, removed))
        print(f"| {name} | {cost} | {len(removed):,} | {scores} |")
    run, removed = results["dataledger"]
    stages = run.result["seconds"]
    print("\n| stage | seconds |\n|---|---|")
    for stage, seconds in {
        **stages,
        "start, catalogue, exit": run.seconds - sum(stages.values()),
    }.items():
        print(f"| {stage} | {seconds:.2f} |")
    print()
    precision, recall = accuracy(data, removed)
    target("precision", precision, least=1)
    target("recall", recall, least=0.99)
    target("peak GB", run.peak_bytes / 1e9, most=1.5)
    target("--help, seconds", median(helps).seconds, most=0.2)
    target("append over ingest", append.seconds / run.seconds, most=1 / 3)
    target("the first ingest on a new install, seconds", first.seconds, most=4)
    print(f"floor: {least.seconds:.2f} s; the ingest: {run.seconds / least.seconds:.1f} times that")
    if dafts:
        target("times as fast as daft", times_as_fast(runs, dafts), least=1.25)
        target("deduplication alone, times as fast as daft", times_as_fast(alone, dafts), least=2)
    for name, (_, times) in SLOW_PEERS.items():
        if name in peers:
            target(f"times as fast as {name}", peers[name][0].seconds / run.seconds, least=times)
    finish()


if __name__ == "__main__":
    main()
