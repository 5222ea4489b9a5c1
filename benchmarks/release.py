"""The default ingest and --help beside the last release's, in alternating pairs.

That release needs `pip install pycld2==0.42`.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import arguments, finish, measured, median, target

RELEASE, PAIRS = "ce84fa0", 6
ROOT = Path(__file__).resolve().parents[1]


def command(code, *words):
    return measured([sys.executable, "-P", "-m", "dataledger", *words], {"PYTHONPATH": str(code)})


def main():
    corpus = arguments(__doc__).data / "corpus"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        subprocess.run(["git", "clone", "-q", ROOT, work / "old"], check=True)
        subprocess.run(["git", "-C", work / "old", "checkout", "-q", RELEASE], check=True)
        codes = {"then": work / "old", "now": ROOT}
        ingests, helps = ({name: [] for name in codes} for _ in range(2))
        for pair in range(PAIRS + 1):  # The first compiles the kernels.
            for name, code in sorted(codes.items(), reverse=pair % 2):
                words = ["--ledger", work / f"{name}{pair}", "ingest", corpus, "--name=web"]
                ingests[name].append(command(code, *words))
                helps[name] += [command(code, "--help") for _ in range(3)]
    for name in codes:
        times = ", ".join(f"{run.seconds:.2f}" for run in ingests[name][1:])
        print(f"{name}: ingest {times} s; --help {median(helps[name]).seconds:.3f} s")
    pairs = zip(ingests["then"][1:], ingests["now"][1:], strict=True)
    ratio = statistics.median(now.seconds / then.seconds for then, now in pairs)
    target("ingest over the last release's", ratio, most=1.25)
    target("--help, seconds", median(helps["now"]).seconds, most=0.2)
    finish()


if __name__ == "__main__":
    main()
