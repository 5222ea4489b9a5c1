"""A mixture of ten times the corpus: what making it stores, and the memory of its export."""

import tempfile
from pathlib import Path

import generated
from harness import arguments, dataledger, finish, target

LIMIT = 2


def stored(ledger):
    return sum(path.stat().st_size for path in (ledger / "shards").iterdir())


def measure(ledger, out):
    before, limit = stored(ledger), f"--memory-limit={LIMIT}GB"
    slices = {
        "hash(doc_id) % 10 < 8": 0.7,
        "hash(doc_id) % 10 >= 8 AND words > 100": 0.2,
        "hash(doc_id) % 10 >= 8 AND words <= 100": 0.1,
    }
    parts = [f"web[{where}]={weight}" for where, weight in slices.items()]
    made = dataledger(ledger, "mix", *parts, "--name=blend", "--tokens=900M", "--no-audit", limit)
    print(f"mix {made.seconds:.0f} s, {made.peak_bytes / 1e9:.2f} GB")
    target("bytes that it adds, over the shards'", stored(ledger) / before - 1, most=0.001)
    export = dataledger(ledger, "export", "blend", "--format=megatron", "--out", out, limit)
    tokens = sum(part["tokens"] for part in export.result["parts"].values())
    print(f"export {export.seconds:.0f} s, {tokens:,} tokens")
    target("its peak GB", export.peak_bytes / 1e9, most=LIMIT)


def main():
    corpus = arguments(__doc__).data / "corpus"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "copies").mkdir()
        generated.copies(corpus, work / "copies", 10)
        dataledger(work / "ledger", "ingest", work / "copies", "--name=web")
        measure(work / "ledger", work / "out")
    finish()


if __name__ == "__main__":
    main()
