"""Act as a user who may read a ledger and not write to it, also where the tests run as root."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

_AS_PLAIN_USER = ["setpriv", "--bounding-set=-dac_override,-fowner", "--inh-caps=-all"]


@contextmanager
def read_only(folder):
    """Take the write permission from everything in a folder, and give it back afterwards."""
    modes = {p: p.stat().st_mode for p in (folder, *folder.rglob("*")) if not p.is_symlink()}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def python_as_reader(ledger, *args, code=0):
    """Run Python in a process that cannot write to the ledger. Returns the CompletedProcess."""
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("root writes anywhere, and setpriv is absent")
    words = [*(_AS_PLAIN_USER if is_root else ()), sys.executable, *map(str, args)]
    with read_only(ledger.path):
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def as_reader(ledger, *args, code=0):
    """Run a command on the ledger, and check its exit code. Returns the CompletedProcess."""
    return python_as_reader(ledger, "-m", "dataledger", "--ledger", ledger.path, *args, code=code)
