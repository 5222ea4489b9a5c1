"""Whether the cost of an ingest is linear in its documents, by the counts of `show --profile`."""

import itertools
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import generated
from harness import arguments, dataledger, finish, measured, target

MOST_GROWTH = 1.15
TINY = """
import sys
from dataledger.cli import main
from dataledger.engine import shuffle
from dataledger.execution import Execution
Execution.task_memory, shuffle.FAN_OUT = 100_000, 32
main(sys.argv[1:])
"""
"""Thousands of partitions, in the three levels of shuffle that 100 TB would have."""


@dataclass
class Cost:
    documents: int
    totals: dict[str, float]
    driver_share: float
    driver_bytes: int
    peak_bytes: int
    ledger_bytes: int


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def cost_of(work, documents, ingest):
    generated.short_documents(path := work / "short.jsonl", documents)
    run = ingest(ledger := work / "ledger", "ingest", path, "--name=web", "--memory-limit=1GB")
    stages, totals = run.result["profile"], {"seconds": run.seconds}
    for name in ("bytes_read", "bytes_written", "files_opened"):
        totals[name] = sum(stage[name] for stage in stages)
    driver = max(stage["driver_peak_bytes"] for stage in stages)
    share = run.own_cpu_seconds / run.cpu_seconds
    cost = Cost(documents, totals, share, driver, run.peak_bytes, size_of(ledger))
    shutil.rmtree(ledger)
    print(
        f"| {documents:,} | {run.seconds:.1f} | {run.cpu_seconds:.0f} |"
        f" {totals['bytes_read'] / 1e9:.2f} | {totals['bytes_written'] / 1e9:.2f} |"
        f" {totals['files_opened']:,} | {share:.1%} | {driver / 1e6:.0f} |"
        f" {run.peak_bytes / 1e9:.2f} | {cost.ledger_bytes / 1e9:.2f} |",
        flush=True,
    )
    return cost


def growth(costs, names):
    for before, after in [*itertools.pairwise(costs), (costs[0], costs[-1])]:
        for name in names:
            grew = after.totals[name] / before.totals[name] * before.documents / after.documents
            step = f"{before.documents:,} to {after.documents:,}"
            target(f"{name} a document, {step}", grew, most=MOST_GROWTH)


def usual(work):
    costs = [cost_of(work, n * 1_000_000, dataledger) for n in (1, 3, 10)]
    growth(costs, costs[0].totals)
    target("the driver's share of processor time", costs[-1].driver_share, most=0.03)
    target(
        "the driver's peak, 10M over 1M", costs[-1].driver_bytes / costs[0].driver_bytes, most=1.1
    )
    target("peak GB", max(cost.peak_bytes for cost in costs) / 1e9, most=1)
    target("ledger GB", costs[-1].ledger_bytes / 1e9, most=2)


def tiny(work):
    def ingest(ledger, *words):
        return measured([sys.executable, "-c", TINY, "--ledger", ledger, *words, "--json"])

    costs = [cost_of(work, n * 100_000, ingest) for n in (1, 3, 10)]
    growth(costs, ("bytes_read", "bytes_written", "files_opened"))


def main():
    given = arguments(__doc__, usual="only 1M, 3M and 10M documents", tiny="only tiny partitions")
    for case in [c for c in (usual, tiny) if getattr(given, c.__name__)] or (usual, tiny):
        print(
            "| documents | seconds | core-seconds | read GB | written GB | files opened |"
            " driver's share | driver MB | peak GB | ledger GB |\n" + "|--:" * 10 + "|"
        )
        with tempfile.TemporaryDirectory() as folder:
            case(Path(folder))
    finish()


if __name__ == "__main__":
    main()
