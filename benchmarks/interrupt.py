"""How long Ctrl-C takes to stop an ingest of the public corpus, at moments spread over it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import arguments, dataledger, finish, target

MOMENTS = 8


def main():
    ingest = ["ingest", arguments(__doc__).data / "corpus", "--name", "web"]
    with tempfile.TemporaryDirectory() as folder:
        whole, waits = dataledger(Path(folder) / "whole", *ingest).seconds, []
        for moment in range(1, MOMENTS + 1):
            ledger = ["--ledger", Path(folder) / str(moment)]
            command = [sys.executable, "-m", "dataledger", *ledger, *ingest]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = subprocess.Popen(command, process_group=0, **pipes)
            time.sleep(whole * moment / (MOMENTS + 1))
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
                start = time.perf_counter()
                assert b"Traceback" not in process.communicate()[0]
                waits.append(time.perf_counter() - start)
    target("seconds from Ctrl-C until every process has ended", max(waits), most=2)
    finish()


if __name__ == "__main__":
    main()
