"""An audit of the public corpus against every public benchmark, beside the ingest of it."""

import tempfile
from pathlib import Path

from harness import arguments, dataledger, finish, median, target


def main():
    data = arguments(__doc__).data
    files = sorted(path for path in (data / "evals").glob("*/*"))
    against = [word for path in files for word in ("--against", path)]
    ingests, audits = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            ledger = Path(folder) / "ledger"
            ingests.append(dataledger(ledger, "ingest", data / "corpus", "--name", "web"))
            audits.append(dataledger(ledger, "audit", "web", *against))
    ingest, audit = median(ingests), median(audits)
    print("| set | items | leaked | partial | unchecked |\n" + "|---" * 5 + "|")
    for each in audit.result["sets"]:
        print("| {eval_set} | {items} | {leaked} | {partial} | {unchecked} |".format(**each))
    print(f"\ningest {ingest.seconds:.2f} s; audit {audit.seconds:.2f} s")
    target("audit over ingest", audit.seconds / ingest.seconds, most=0.5)
    finish()


if __name__ == "__main__":
    main()
