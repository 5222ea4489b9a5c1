"""A Slurm of two nodes on loopback, in a network namespace. Its daemons need root."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cluster import environment

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "srun", "munged", "unshare", "nsenter", "ip")
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MailProg=/bin/true
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[6821-6822] CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def can_start():
    if os.getuid() or not all(map(shutil.which, PROGRAMS)):
        return False
    return not subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode


def until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.3)


@contextmanager
def slurm(home):
    """Gives a function that runs a command as one of its users would."""
    host, key = socket.gethostname().partition(".")[0], home / "munge.key"
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, host=host))
    key.write_bytes(os.urandom(64))
    key.chmod(0o600)
    env = environment(home) | {"SLURM_CONF": str(home / "slurm.conf")}
    env["DATALEDGER_HEAD_IP"] = "127.0.0.2"
    del env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # With it, no node may join.
    # With no address but 127.0.0.1, getaddrinfo would give Slurm none.
    up = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        env["RAY_TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        holder = stack.enter_context(
            subprocess.Popen(["unshare", "--net", "sh", "-c", up], **pipes)
        )
        holder.stdout.readline()
        enter = ["nsenter", f"--target={holder.pid}", "--net"]

        def daemon(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            started = stack.enter_context(subprocess.Popen([*enter, *command], env=env, **quiet))
            stack.callback(started.terminate)

        def run(*command):
            words = [*enter, *map(str, command)]
            return subprocess.run(
                words, env=env, cwd=home, capture_output=True, text=True, timeout=200
            )

        files = (f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "log", "seed"))
        daemon("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        until(Path(home, "munge.socket").exists, "munged did not start")
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", "n1")
        own_disk = 'mount -t tmpfs none "$RAY_TMPDIR" && exec slurmd -D -N n2'
        daemon("unshare", "--mount", "sh", "-c", own_disk)
        until(lambda: run("sinfo", "-h", "-o", "%D %T").stdout.strip() == "2 idle", "no idle nodes")
        yield run
