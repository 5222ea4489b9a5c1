"""A Ray cluster on the nodes of a Slurm allocation, which lasts as long as this process.

The head runs here and takes no task. `srun` starts this module on each node, as its Ray worker.
"""

import atexit
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from dataledger import lazy
from dataledger.errors import LedgerError, UsageError, option

with lazy.imports():
    from dataledger.engine import ray_cluster


_JOINING_SECONDS = 300
_OF_ONE_TASK = ("CPUS_PER_TASK", "TRES_PER_TASK", "NTASKS", "NPROCS", "CPU_BIND")
"""The job's settings for its tasks. Each worker is to have all of its node's share."""


def _components() -> list[int]:
    """The nodes of each component of the job. Only a heterogeneous job has more than one."""
    names = ["SLURM_JOB_NUM_NODES"]
    if groups := int(os.environ.get("SLURM_HET_SIZE", 0)):
        names = [f"SLURM_JOB_NUM_NODES_HET_GROUP_{group}" for group in range(groups)]
    if not all(map(os.environ.get, names)):
        raise UsageError(
            f"{option('--engine')} slurm runs inside an allocation. Put the command in an sbatch"
            " script, or after `salloc --nodes N`."
        )
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise UsageError(
            f"{option('--engine')} slurm starts its own tasks. Run the command once, without srun."
        )
    return [int(os.environ[name]) for name in names]


def _srun(components: list[int], group: int, address: str) -> list[str]:
    nodes = components[group]
    return [
        "srun",
        *([f"--het-group={group}"] if len(components) > 1 else []),
        *(f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--export=ALL"),
        *("--whole", "--overlap", "--cpu-bind=none", "--input=none", "--job-name=dataledger"),
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),  # The others outlive a lost node.
        *(sys.executable, "-m", __name__, address),
    ]


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(("SLURM_", "SRUN_")) and any(each in name for each in _OF_ONE_TASK))
    }


def _stop(workers: subprocess.Popen[bytes]) -> None:
    workers.terminate()
    workers.wait()


@cache
def start_cluster() -> None:
    """Other users can reach a node's ports, so Ray is given a token that only this job knows."""
    nodes = sum(components := _components())
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("RAY_TMPDIR", f"/tmp/dataledger-{os.getuid()}")  # $TMPDIR may be shared.
    address = ray_cluster.start_head(os.environ.get("DATALEDGER_HEAD_IP"))
    with tempfile.NamedTemporaryFile() as said:
        if not shutil.which("srun"):
            raise LedgerError(f"{option('--engine')} slurm needs `srun` on the PATH.")
        steps = []
        for group in range(len(components)):
            command = _srun(components, group, address)
            steps.append(
                subprocess.Popen(
                    command, stdout=subprocess.DEVNULL, stderr=said, env=_environment()
                )
            )
            atexit.register(_stop, steps[-1])
        deadline = time.monotonic() + _JOINING_SECONDS
        while (joined := ray_cluster.working_nodes()) < nodes:
            if any(step.poll() is not None for step in steps) or time.monotonic() > deadline:
                last = " ".join(
                    Path(said.name).read_text(errors="replace").split("\n")[-4:]
                ).strip()
                raise LedgerError(
                    f"{joined} of {nodes} nodes joined Ray at {address} ({last or 'timed out'})."
                    f" Every node needs {sys.executable} with dataledger and Ray."
                )
            time.sleep(0.2)


def _work(address: str) -> None:
    """The system picks each port, since a node may hold other jobs."""
    ports = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")
    command = [
        *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--address={address}"),
        *(f"--num-cpus={os.environ['SLURM_CPUS_ON_NODE']}", "--num-gpus=0"),
        *(f"--{name}=0" for name in ports),
    ]
    os.execv(sys.executable, command)


if __name__ == "__main__":
    _work(sys.argv[1])
