"""The Ray engine and S3, against real servers."""

import time
from contextlib import suppress

import cluster
import psutil
import pytest
import token_files
from conftest import SAMPLES, jsonl, prose

from dataledger import Ledger

pytest.importorskip("ray")
pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.slow]
INGEST = ["--name=web", "--tokenizer=bytes", "--split=90/5/5"]
RAY = "--engine=ray"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with cluster.site(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Four files of a task each, with near copies across them; and what the local engine gives."""
    folder = tmp_path_factory.mktemp("corpus")
    filler = "." * 25_000
    for n in range(4):
        texts = [prose(i) + filler + str(n) for i in range(150 * n, 150 * n + 200)]
        jsonl(folder / "in" / f"{n}.jsonl", [{"text": text} for text in texts])
    quiz = jsonl(folder / "quiz.jsonl", [prose(i, 20) for i in range(0, 1000, 100)])
    local = Ledger(folder / "ledger")
    made = local.ingest(folder / "in", "web", tokenizer="bytes", split="90/5/5")
    assert made.manifest["removed"] == {"near_duplicate": 150}
    return folder / "in", quiz, local


def busy_workers(site):
    found = []
    for process in psutil.Process(site.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "ray::_attempt" in process.cmdline()[:1]:
                found.append(process)
    return found


def test_ray_gives_the_local_results(site, corpus, tmp_path):
    (files, quiz, local), ledger = corpus, tmp_path / "ledger"
    made = site.run(ledger, "ingest", files, *INGEST, RAY, "--store", tmp_path / "shared")
    assert made["revision"] == local.show("web").revision
    assert len(list(tmp_path.glob("shared/*/shards/*.parquet"))) == len(made["manifest"]["shards"])
    assert not list(ledger.glob("shards/*"))

    audit = site.run(ledger, "audit", "web", "--against", quiz, RAY, code=3)
    assert [s["hits"] for s in audit["sets"]] == [s.hits for s in local.audit("web", quiz).sets]

    site.run(ledger, "export", "web", "--format=bin", "--out", tmp_path / "ray", RAY)
    local.export("web", tmp_path / "local", "bin")
    for name in ("train.bin", "val.bin", "dataledger.json"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()

    from tokenizers import Tokenizer, models

    Tokenizer(models.WordLevel({"?": 0}, unk_token="?")).save(str(tmp_path / "one.json"))
    counted = site.run(ledger, "count", "web", "--tokenizer", tmp_path / "one.json", RAY)
    assert counted["stages"]["raw"]["tokens"] == 800


@pytest.mark.soak
def test_steps_on_ray_give_the_local_id(site, corpus, tmp_path):
    steps = [f"{SAMPLES}/steps/mine.py:{name}" for name in ("digits", "few_digits", "no_footer")]
    flags = [f"--step={step}" for step in steps]
    made = site.run(tmp_path / "ray", "ingest", corpus[0], *INGEST, RAY, *flags)
    local = Ledger(tmp_path / "local").ingest(
        corpus[0], "web", tokenizer="bytes", split="90/5/5", steps=steps
    )
    assert (made["revision"], made["steps"]) == (local.revision, local.steps)


def test_both_nodes_work_and_a_killed_worker_is_replaced(site, corpus, tmp_path):
    (files, _, local), nodes, killed = corpus, set(), False
    process = site.start(tmp_path, "ingest", files, *INGEST, RAY)
    while process.poll() is None:
        for worker in busy_workers(site):
            with suppress(psutil.Error):
                nodes.add(worker.ppid())
                if not killed and any("/scratch/" in file.path for file in worker.open_files()):
                    worker.kill()
                    killed = True
        time.sleep(0.005)
    assert (process.returncode, killed, len(nodes)) == (0, True, 2), process.stderr.read()
    assert Ledger(tmp_path).show("web").revision == local.show("web").revision
    assert Ledger(tmp_path).verify().ok


def test_a_workers_error_reaches_the_user_as_it_is(site, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{\n')
    message = site.run(tmp_path / "ledger", "ingest", tmp_path / "a.jsonl", *INGEST, RAY, code=1)
    assert message.startswith(f"Error: {tmp_path}/a.jsonl: line 2") and "Traceback" not in message


def test_inputs_shards_and_scratch_on_s3(site, corpus, tmp_path):
    if not site.s3_query:
        pytest.skip("MinIO, which serves S3, is not installed")
    files, quiz, local = corpus
    site.upload(files, "raw")
    store = ["--store", site.s3("store")]
    made = site.run(tmp_path, "ingest", site.s3("raw/*.jsonl"), *INGEST, RAY, *store)
    assert made["revision"] == local.show("web").revision
    assert not list(tmp_path.glob("shards/*"))
    assert not list(site.bucket.glob("store/*/scratch/*/*.rows"))
    query = "SELECT split, sum(length(text)) AS n FROM documents GROUP BY 1 ORDER BY 1"
    assert site.run(tmp_path, "sql", query) == local.sql(query)

    dropped = site.run(tmp_path, "audit", "web", "--against", quiz, "--drop-to=clean")
    assert dropped["child"]["revision"] == local.audit("web", quiz, drop_to="c").child["revision"]
    site.run(tmp_path, "retire", "web")
    before = set(site.bucket.glob("store/*/shards/*.parquet"))
    freed, left = (
        site.run(tmp_path, "gc")["files"],
        set(site.bucket.glob("store/*/shards/*.parquet")),
    )
    assert freed == len(before - left)
    assert left < before and site.run(tmp_path, "verify")["ok"]
    site.upload(quiz, (shard := left.pop()).relative_to(site.bucket))
    assert shard.name in site.run(tmp_path, "verify", code=3)["problems"][0]


def test_token_files_are_registered_on_ray_and_from_s3(site, corpus, tmp_path):
    if not site.s3_query:
        pytest.skip("MinIO, which serves S3, is not installed")
    (files := tmp_path / "files").mkdir()
    documents = [list(prose(n % 90).encode()) for n in range(100)]
    token_files.megatron(files, "train", documents, 256)
    token_files.llm_c(files, "val", documents[:3], 256, shards=2)
    local = Ledger(tmp_path / "local").register(files, "web", tokenizer="bytes")
    site.upload(files, "tokens")
    flags = [*INGEST[:2], RAY, "--store", site.s3("registered")]
    made = site.run(ledger := tmp_path / "ledger", "register", site.s3("tokens"), *flags)
    assert (made["revision"], made["unique_tokens"]) == (local.revision, 90 * 599)
    assert made["split_audits"]["validation"]["leaked"] == 3
    found = site.run(ledger, "sql", "SELECT text FROM docs('web:validation')")
    assert {row["text"] for row in found} == {prose(n) for n in range(3)}
    assert site.run(ledger, "verify")["ok"]
