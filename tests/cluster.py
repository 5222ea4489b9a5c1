"""Two Ray nodes and an S3 server on loopback, in a network namespace where one can be made.

Run as a script, this is the process that holds them: it prints their addresses, and waits.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_dir

ISOLATED = ["unshare", "--map-root-user", "--net"]
KEY, SECRET = "test-key", "test-secret"


def environment(home):
    """Keeps Ray and the S3 client from reporting usage and from probing cloud metadata."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    proxies = {name for name in os.environ if name.lower().endswith("_proxy")}
    return {name: value for name, value in os.environ.items() if name not in proxies} | {
        "HOME": str(home),
        "XDG_CACHE_HOME": user_cache_dir(),  # Or the nodes would compile every kernel again.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "2",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }


@dataclass
class Site:
    prefix: list
    env: dict
    pid: int
    bucket: Path
    s3_query: str | None

    def s3(self, path):
        return f"s3://bucket/{path}?{self.s3_query}"

    def upload(self, source, path):
        script = "import sys, pyarrow.fs; pyarrow.fs.copy_files(*sys.argv[1:])"
        command = [*self.prefix, sys.executable, "-c", script, source, self.s3(path)]
        subprocess.run(command, env=self.env, check=True)

    def start(self, ledger, *words):
        command = [sys.executable, "-m", "dataledger", "--ledger", ledger, "--json", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*self.prefix, *map(str, command)], env=self.env, **pipes)

    def run(self, ledger, *words, code=0):
        process = self.start(ledger, *words)
        out, err = process.communicate(timeout=90)
        assert process.returncode == code, err
        return json.loads(out) if out else err


def _can_isolate():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    return tools and not subprocess.run([*ISOLATED, "true"], capture_output=True).returncode


@contextmanager
def site(home):
    isolated, env = _can_isolate(), environment(home)
    (home / "s3" / "bucket").mkdir(parents=True)
    launch = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"] if isolated else []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*launch, sys.executable, __file__], env=env, **pipes) as holder:
        ray, port = json.loads(holder.stdout.readline())
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        query = port and f"endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        prefix, bucket = enter if isolated else [], home / "s3" / "bucket"
        yield Site(prefix, env | {"RAY_ADDRESS": ray}, holder.pid, bucket, query)


@contextmanager
def _s3_server():
    if not shutil.which("minio"):
        yield None
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["minio", "server", f"--address=127.0.0.1:{port}", Path.home() / "s3"]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    env = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    server = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/minio/health/cluster"):
                break
            time.sleep(0.05)
        yield port
    finally:
        server.kill()


def _hold():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    with _s3_server() as port:
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            print(json.dumps([cluster.address, port]), flush=True)
            sys.stdin.read()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    _hold()
