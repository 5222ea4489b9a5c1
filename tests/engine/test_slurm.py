"""--engine slurm, inside a real allocation."""

import json
import shlex
import sys

import pytest
import slurm
from conftest import jsonl, prose


@pytest.mark.slow
@pytest.mark.skipif(not slurm.can_start(), reason="needs root, Slurm and MUNGE")
@pytest.mark.parametrize(
    "nodes", ["--nodes=2", pytest.param("--nodes=1 : --nodes=1", marks=pytest.mark.soak)]
)
def test_one_command_in_a_batch_job_uses_every_node(ingest, tmp_path, tmp_path_factory, nodes):
    texts = [prose(n % 150) + " more" * (n % 4) for n in range(200)]
    path, here = jsonl(tmp_path / "in.jsonl", texts), ingest(texts)
    command = [
        sys.executable,
        "-m",
        "dataledger",
        "--ledger",
        tmp_path / "there",
        "--json",
        "ingest",
    ]
    command += [path, "--name=web", "--tokenizer=bytes", "--split=100/0/0", "--engine=slurm"]
    with slurm.slurm(home := tmp_path_factory.mktemp("slurm")) as run:
        files = [f"--output={tmp_path}/out", f"--error={tmp_path}/err"]
        job = run("sbatch", *files, *nodes.split(), "--wrap", shlex.join(map(str, command)))
        assert job.returncode == 0, job.stderr
        slurm.until(lambda: not run("squeue", "--noheader").stdout, "the job did not end")
    assert (tmp_path / "err").read_text() == ""
    made = json.loads((tmp_path / "out").read_text())
    assert made["revision"] == here.revision
    assert all(stage["worker_peak_bytes"] for stage in made["profile"] if stage["stage"] == "scan")
    for node in ("n1", "n2"):
        assert "launch task" in (home / f"slurmd-{node}.log").read_text()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "inside an allocation"),
        ({"SLURM_JOB_NUM_NODES": "2", "SLURM_STEP_NUM_TASKS": "2"}, "without srun"),
    ],
)
def test_it_says_how_to_run_it(cli, tmp_path, monkeypatch, variables, message):
    monkeypatch.delenv("SLURM_JOB_NUM_NODES", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    path = jsonl(tmp_path / "in.jsonl", ["one"])
    assert message in cli("ingest", path, "--name=web", "--engine=slurm", code=2)
