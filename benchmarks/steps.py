"""The built-in rules beside datatrove's, an idle step, a score's threshold, and --preview."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from harness import arguments, dataledger, finish, measured, peer, target

from dataledger.steps import builtin

EVERY, PAIRS = 20, 3
"""datatrove would take an hour over all the English documents."""
HERE = Path(__file__).parent
IDLE = "from dataledger import steps\n@steps.keep\ndef idle(docs):\n    return [True] * len(docs)\n"


def passing(texts, *steps):
    frame = pl.DataFrame({"text": texts}).with_row_index()
    for step in steps:
        found = step(frame)
        if isinstance(found, pl.DataFrame):
            frame, found = frame.with_columns(found["text"]), found["reason"]
        frame = frame.filter(found.is_null())
    return np.isin(np.arange(len(texts)), frame["index"])


def rules(corpus, work):
    lines = (
        line
        for file in sorted(corpus.iterdir())
        for line in pa.input_stream(file).read().splitlines()
    )
    english = [line for line in lines if json.loads(line)["lang"] == "en"][::EVERY]
    (work / "english.jsonl").write_bytes(b"\n".join(english))
    python = peer("datatrove-filters", "datatrove==0.10.1", "spacy", "regex")
    theirs = measured([python, HERE / "peer_filters.py", work / "english.jsonl"]).result
    texts = [json.loads(line)["text"] for line in english]
    gopher, c4, fineweb = map(builtin.named, ("gopher", "c4", "fineweb"))
    chains = {
        "gopher": [gopher],
        "c4": [c4],
        "fineweb": [fineweb],
        "chain": [gopher, c4(end_punctuation=False), fineweb],
    }
    for name, steps in chains.items():
        start = time.process_time()
        own = passing(texts, *steps)
        seconds = time.process_time() - start
        print(
            f"{name} keeps {own.sum():,} of {len(own):,}, and datatrove's"
            f" {sum(theirs['verdicts'][name]):,}"
        )
        target("agreement", (own == theirs["verdicts"][name]).mean(), least=0.97)
    print(
        f"the chain: {seconds:.2f} s of processor time, and datatrove's {theirs['seconds']:.1f} s"
    )
    target("datatrove's over it", theirs["seconds"] / seconds, least=20)


def overheads(corpus, work):
    (work / "idle.py").write_text(IDLE)
    plain, idle = [], []
    for pair in range(PAIRS):
        kinds = [(plain, []), (idle, [f"--step={work}/idle.py:idle"])]
        for runs, flags in kinds[:: -1 if pair % 2 else 1]:
            ledger = work / f"{len(flags)}-{pair}"
            runs.append(dataledger(ledger, "ingest", corpus, "--name=web", *flags).seconds)
    print(f"ingest {np.round(plain, 1)} s, and with an idle step {np.round(idle, 1)} s")
    target("with an idle step over without", np.median(np.divide(idle, plain)), most=1.05)
    dataledger(work / "0-0", "score", "web", f"--step={HERE.parent}/samples/steps/mine.py:digits")
    tries = [
        dataledger(work / "0-0", "derive", "web", "--name=few", f"--where=digits < {most}").seconds
        for most in (0.002, 0.01, 0.05)
    ]
    print(f"three thresholds {np.round(tries, 1)} s")
    target("a threshold over the ingest", np.median(tries) / np.median(plain), most=0.25)


def previews(corpus, work):
    for flag in ("--preset=fineweb", "--quality=gopher"):
        guess = dataledger(work / "preview", "ingest", corpus, flag, "--preview=2000")
        real = dataledger(work / "preview", "ingest", corpus, "--name=web", flag)
        found, left = guess.result, real.result["stages"]["filtered"]["tokens"]
        stored = sum(shard["bytes"] for shard in real.result["manifest"]["shards"])
        print(
            f"{flag}: in {guess.seconds:.1f} s, it estimates D at {found['unique_tokens']:,} of"
            f" {real.result['unique_tokens']:,}, {found['seconds']:.0f} s of"
            f" {real.seconds:.0f}, and"
            f" {found['disk_bytes']:,} bytes of {stored:,}"
        )
        target("its error in the tokens left", abs(found["filtered_tokens"] / left - 1), most=0.05)


def main():
    corpus = arguments(__doc__).data / "corpus"
    with tempfile.TemporaryDirectory() as folder:
        for part in (rules, previews, overheads):
            part(corpus, Path(folder))
    finish()


if __name__ == "__main__":
    main()
