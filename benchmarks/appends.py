"""A ledger after 1,000 appends of 20 documents each, against the same one after 10."""

import json
import shutil
import tempfile
from pathlib import Path

import generated
from growth import size_of
from harness import arguments, dataledger, finish, median, target

from dataledger import Ledger

FEW, MANY, DOCUMENTS, WORDS, REPEATS = 10, 1000, 20, 50, 7
COUNTS = {
    "count of docs('web')": "SELECT count(*) FROM docs('web')",
    "count of documents, by revision": "SELECT count(*) FROM documents WHERE revision = rev('web')",
}


def batch(work, number):
    """Each document has a domain of its own, and one is a copy from the first batch."""
    texts = generated.random_texts(10 + number, DOCUMENTS, WORDS)
    texts[0] = generated.random_texts(10, DOCUMENTS, WORDS)[0]
    records = ({"text": t, "url": f"https://{number}-{i}.example/"} for i, t in enumerate(texts))
    (path := work / f"{number}.jsonl").write_text("\n".join(map(json.dumps, records)))
    return path


def main():
    arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        young, old = work / "young", Ledger(work / "old")
        for number in range(MANY + 1):
            old.ingest(batch(work, number), "web", append=number > 0)
            if number == FEW:
                Ledger(shutil.copytree(old.path, young, symlinks=True)).datasets()
        sizes, runs = [size_of(young), size_of(old.path)], {}
        for number in range(MANY + 1, MANY + 1 + REPEATS):
            commands = {name: ["sql", query] for name, query in COUNTS.items()}
            commands["append"] = ["ingest", batch(work, number), "--name=web", "--append"]
            for name, words in commands.items():
                pair = [dataledger(ledger, *words) for ledger in (young, old.path)]
                runs.setdefault(name, []).append(pair)
    seconds = {
        name: [median(own).seconds for own in zip(*pairs, strict=True)]
        for name, pairs in runs.items()
    }
    print(f"| | after {FEW} | after {MANY:,} |\n|---|--:|--:|")
    print(f"| the ledger, MB | {sizes[0] / 1e6:.0f} | {sizes[1] / 1e6:.0f} |")
    for name, (few, many) in seconds.items():
        print(f"| {name}, seconds | {few:.2f} | {many:.2f} |")
    target("the ledger, MB", sizes[1] / 1e6, most=100)
    for name, (few, many) in seconds.items():
        target(f"{name}, {MANY:,} over {FEW}", many / few, most=2)
    finish()


if __name__ == "__main__":
    main()
