"""What `run.saw` costs a trainer, and what a run of 1T tokens on 1,024 ranks stores.

That run is simulated: each rank's file is made as its sampler would leave it after 1B tokens,
from a sample of the windows of a corpus that is given as 1T tokens.
"""

import statistics
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from harness import arguments, dataledger, finish, target

from dataledger import Ledger
from dataledger.consumption import reference, sampler, streams
from dataledger.consumption.windows import EVERYTHING
from dataledger.model.events import WindowsEvent
from dataledger.storage import files
from dataledger.store import runs
from dataledger.store.root import Store

RANKS, STEPS, SHAPE = 1024, 15_000, (16, 4096)
BATCH = SHAPE[0] * SHAPE[1]
TOKENS = RANKS * STEPS * BATCH


def cost_of_saw(ledger, draw):
    batches = draw.integers(50_000, size=(64, *SHAPE))
    with ledger.start_run("first", dataset="web") as run:  # This has the corpus sampled.
        run.saw(batches[0])
    with ledger.start_run("paced", dataset="web") as run:
        held = []
        for step in range(1000):
            start = time.perf_counter()
            run.saw(batches[step % 64])
            held.append(time.perf_counter() - start)
            batches[step % 64] += 1
            time.sleep(0.005)
    target("the training thread's wait, median ms", statistics.median(held) * 1e3, most=0.2)
    print(f"       at the 99th percentile: {np.percentile(held, 99) * 1e3:.3f} ms")
    start = time.perf_counter()
    with ledger.start_run("flat out", dataset="web") as run:
        for step in range(8000):
            batches[step % 64] += 1
            run.saw(batches[step % 64])
    target("million tokens a second", 8000 * BATCH / (time.perf_counter() - start) / 1e6, least=50)


def simulate(ledger, draw):
    """The run is left unsealed, which makes it the slower to read. Returns its files' bytes."""
    store = Store(ledger.path)
    ledger.start_run("huge", dataset="small", devices=RANKS, batch_tokens=RANKS * BATCH).finish(
        "failed"
    )
    facts = runs.find(store, "huge").facts
    [group] = reference.bounded(
        [reference.Group(facts.revisions[0], "train", TOKENS // 999, TOKENS)]
    )
    known = np.zeros(2 * round(group.bound / EVERYTHING * TOKENS), reference.KNOWN)
    known["hash"] = np.sort(draw.integers(2 * group.bound, size=len(known), dtype=np.uint64))
    sample = reference.Reference([group], [0], reference.packed(known[: len(known) // 2]))
    file = store.put("tables", msgspec.msgpack.encode(sample), "windows")
    store.journal.commit(
        lambda: [WindowsEvent(facts.revisions, facts.tokenizer_revision, files=[file])]
    )
    for rank, own in enumerate(np.array_split(draw.permutation(known["hash"]), RANKS)):
        room = 2 * sampler.capacity(rank)
        bound = EVERYTHING * room // (STEPS * BATCH)
        hits = np.zeros(room, streams.HIT)
        hits["hash"] = draw.integers(2 * group.bound, bound, room, np.uint64)
        hits["hash"][: len(own)], hits["batch"] = own, draw.integers(STEPS, size=room)
        hits["count"], hits["least"], hits["most"], hits["margin"] = 1, 1, 2, 2
        marks = np.linspace(0, STEPS, min(room // 12, 8192), dtype="<i8")
        stream = streams.Stream(
            rank=rank, started=time.time(), signature=rank, batches=STEPS, tokens=STEPS * BATCH,
            rows=STEPS * SHAPE[0], most_rows=SHAPE[0], widest=SHAPE[1], bound=bound,
            progress=np.column_stack([marks, marks * BATCH]).tobytes(),
            marks=np.column_stack([marks, marks]).tobytes(), sample=hits.tobytes(),
        )  # fmt: skip
        files.overwrite(runs.seen_folder(store, "huge") / f"{rank}.rank", streams.encode([stream]))
    return sum(path.stat().st_size for path in runs.seen_folder(store, "huge").iterdir())


def main():
    corpus, draw = arguments(__doc__).data / "corpus", np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder) / "ledger")
        ledger.ingest(corpus, "web")
        ledger.derive("web", "small", tokens="90M")
        cost_of_saw(ledger, draw)
        ledger.runs()
        target("GB stored for 1T tokens on 1,024 ranks", simulate(ledger, draw) / 1e9, most=1)
        checked = dataledger(ledger.path, "run", "check", "huge")
        target("seconds to check that run", checked.seconds, most=5)
        print(ledger.sql("FROM run_consumption WHERE run = 'huge'"))
    finish()


if __name__ == "__main__":
    main()
