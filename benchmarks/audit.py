"""An audit of the public corpus against GSM8K, beside decon's; and one against every public set."""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from harness import CORES, arguments, dataledger, finish, measured, median, peer, target

DECON = """
import sys, decon
corpus, evals, out, cores = sys.argv[1:]
decon.detect(decon.Config(corpus, evals, out, worker_threads=int(cores)))
"""
PLANTED_EACH_WAY = 50
WAYS = {
    "with its answer": lambda item: f"{item['question']}\n{item['answer']}",
    "the question alone": lambda item: item["question"],
    "in capitals, on other lines": lambda item: "\n".join(
        f"{item['question']} {item['answer']}".upper().split()
    ),
}


def lines_of(path):
    return [json.loads(line) for line in pa.input_stream(path).read().split(b"\n") if line]


def plant(data, items, corpus):
    """The corpus and one more file, whose documents hold items. Returns each one's way, by item."""
    shutil.copytree(data / "corpus", corpus)
    draw, ways = random.Random(0), [*WAYS] * PLANTED_EACH_WAY
    planted = dict(zip(draw.sample(range(len(items)), len(ways)), ways, strict=True))
    with (corpus / "planted.jsonl").open("w") as file:
        for number, way in planted.items():
            words = [f"w{draw.randrange(10**6)}" for _ in range(200)]
            text = " ".join([*words[:100], WAYS[way](items[number]), *words[100:]])
            print(json.dumps({"id": f"planted-{number}", "text": text}), file=file)
    return planted


def decon(items, corpus, work):
    """Its time, and the items that it found."""
    base = sys.executable if sys.version_info >= (3, 12) else "python3.12"
    python = peer("decon", "decontaminate==0.3.0.post4", base=base)
    (work / "evals").mkdir()
    with (work / "evals" / "gsm8k.jsonl").open("w") as file:
        for number, item in enumerate(items):
            own = {"eval_key": "gsm8k", "eval_instance_index": number, "doc_id": number + 1}
            print(json.dumps(item | own | {"split": "test", "fingerprint": str(number)}), file=file)
    run = measured([python, "-c", DECON, corpus, work / "evals", work / "reports", CORES])
    reports = (row for path in (work / "reports").rglob("*.jsonl") for row in lines_of(path))
    return run, {row["eval_instance_index"] for row in reports}


def flagged(run):
    first, second = run.result["sets"][-2:]
    return {hit["item"] for hit in first["hits"]} | {
        first["items"] + h["item"] for h in second["hits"]
    }


def beside_decon(data, work):
    files = [data / "evals" / "gsm8k" / f"{split}.jsonl" for split in ("train", "test")]
    items = [item for path in files for item in lines_of(path)]
    planted, ledger = plant(data, items, work / "corpus"), work / "planted"
    dataledger(ledger, "ingest", work / "corpus", "--name=web", "--split=100/0/0")
    command = ["audit", "web", *(f"--against={path}" for path in files)]
    firsts, later = [], []
    for _ in range(3):
        dataledger(ledger, "gc")
        firsts.append(dataledger(ledger, *command))
        later.append(dataledger(ledger, *command))
    theirs = decon(items, work / "corpus", work)
    results = {
        "dataledger, building the index": (median(firsts), flagged(firsts[0])),
        "dataledger, with the index kept": (median(later), flagged(later[0])),
        "decon": theirs,
    }
    print(f"| tool | seconds | {' | '.join(WAYS)} | others flagged |\n" + "|---" * 6 + "|")
    for name, (run, found) in results.items():
        shares = (
            sum(planted.get(each) == way for each in found) / PLANTED_EACH_WAY for way in WAYS
        )
        recalls = " | ".join(f"{share:.0%}" for share in shares)
        print(f"| {name} | {run.seconds:.2f} | {recalls} | {len(found - set(planted))} |")
    for name, (run, _) in list(results.items())[:2]:
        target(f"{name}: times as fast as decon", theirs[0].seconds / run.seconds, least=12)


def every_set(data, work):
    against = [f"--against={path}" for path in sorted((data / "evals").glob("*/*"))]
    ingest = dataledger(work / "web", "ingest", data / "corpus", "--name", "web")
    audit = dataledger(work / "web", "audit", "web", *against)
    print("\n| set | items | leaked | partial | unchecked |\n" + "|---" * 5 + "|")
    for each in audit.result["sets"]:
        print("| {eval_set} | {items} | {leaked} | {partial} | {unchecked} |".format(**each))
    print(f"\ningest {ingest.seconds:.2f} s; audit {audit.seconds:.2f} s")


def main():
    data = arguments(__doc__).data
    with tempfile.TemporaryDirectory() as folder:
        beside_decon(data, Path(folder))
        every_set(data, Path(folder))
    finish()


if __name__ == "__main__":
    main()
