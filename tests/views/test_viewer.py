"""The viewer, in Chromium against the real server, and its guards."""

import html
import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import SAMPLES, column, jsonl, prose

from dataledger import Ledger
from dataledger.store.root import Store

HOSTILE = "<script>document.title='run'</script><img src=x onerror=alert(1)> \u202egnp.exe {{7*7}} "
pytestmark = [pytest.mark.xdist_group("viewer"), pytest.mark.slow]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    ledger = Ledger(folder / "ledger")
    ledger.ingest(SAMPLES / "corpus", "demo", tokenizer="bytes", split="80/10/10")
    ledger.audit("demo", SAMPLES / "quiz.jsonl")
    shared = ". ".join(prose(n, 10) for n in range(100, 107)) + ". "
    texts = [prose(n) + " 7" * n for n in range(20)] + [
        f"{prose(30)}. {shared}{prose(31)}.",
        f"{prose(32, 80)}. {shared}{prose(33)}.\nShare this page",
        HOSTILE + prose(40, 850_000),
    ]
    steps = [f"{SAMPLES}/steps/mine.py:{name}" for name in ("digits", "no_footer")]
    ledger.ingest(
        jsonl(folder / "odd.jsonl", texts),
        "odd",
        tokenizer="bytes",
        split="100",
        steps=steps,
        spans=True,
    )
    ledger.import_runs([SAMPLES / "study" / "runs.csv", SAMPLES / "study" / "curves.csv"])
    ledger.fit("mine", where="role = 'grid'", bootstraps=10)
    return ledger


def client_of(ledger, folder):
    from dataledger.views.viewer.app import application

    client = application(Store(ledger.path), folder, "secret").test_client()
    assert client.get("/?token=secret").status_code == 200
    return client


def test_only_the_token_and_this_host_are_answered(full, tmp_path):
    client = client_of(full, tmp_path)
    assert client.get("/runs").status_code == 200 and client.post("/sql").status_code == 405
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80"):
        assert client.get("/?token=secret", headers={"Host": host}).status_code == 403
    stranger = client.application.test_client()
    for path in (
        "/",
        "/?token=",
        "/?token=sécret",
        "/sql?query=SELECT 1",
        "/static/live.js",
        "/none",
    ):
        assert stranger.get(path).status_code == 403


def test_its_sql_only_reads_the_ledger_and_only_held_out_reads_are_written(full, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in full.path.rglob("*") if path.is_file()}

    client, before = client_of(full, tmp_path), files()
    (outside := tmp_path / "outside.csv").write_text("a\nprivate")
    for query in (
        f"FROM '{outside}'",
        f"FROM read_text('{outside}')",
        f"FROM '{full.path}/../../{tmp_path.name}/outside.csv'",
        f"COPY runs TO '{full.path}/x.csv'",
        "DELETE FROM runs",
        "SELECT 1; DROP TABLE runs",
        "SET enable_external_access = true",
        f"FROM enable_logging(storage = 'file', storage_path = '{full.path}/log')",
        "SELECT (FROM query('SELECT 1'))",
        "SELEKT",
    ):
        said = client.get("/sql", query_string={"query": query}).text
        assert 'role="alert"' in said and "private" not in said, query
    assert (
        ">21"
        in client.get("/sql", query_string={"query": "SELECT count(*) FROM docs('demo')"}).text
    )
    waiting, seen = ["/"], set()
    while waiting:  # One page of each kind that can be reached without naming a held-out set.
        response = client.get(address := waiting.pop())
        assert response.status_code == 200, address
        for link in map(html.unescape, re.findall(r'href="(/[^"]*)"', response.text)):
            kind = re.sub(r"(\b(?!fate)\w+)=[^&]*", r"\1", link)
            if kind not in seen and not re.search("validation|test|audits", link):
                seen.add(kind)
                waiting.append(link)
    assert len(seen) > 25 and before.items() <= files().items()
    for path in files().keys() - before.keys():  # A duplicate's proof can be a held-out document.
        assert {event["kind"] for event in json.loads(path.read_text())["events"]} == {"access"}
    uses = len(full.sql("FROM access_log"))
    for _ in range(2):
        client.get("/datasets/demo/records?fate=test")
    assert column(full, "SELECT eval_set FROM access_log")[uses:] == ["demo:test"]


def test_a_threshold_gives_the_command_that_keeps_what_it_says(full, tmp_path):
    from click.testing import CliRunner

    from dataledger.cli import main

    client = client_of(full, tmp_path)
    said = html.unescape(client.get("/datasets/odd/scores?name=digits&threshold=0.015").text)
    words = shlex.split(re.search('id="command">(.*?)</code>', said)[1])
    assert not CliRunner().invoke(main, ["--ledger", str(full.path), *words[1:]]).exit_code
    made = full.show("NAME")
    assert f"<b>{made.unique_tokens:,}</b>" in said
    assert (
        client.get("/datasets/odd/records?score=digits&least=0.015").text.count("<li>")
        == made.documents
    )


@contextmanager
def serving(ledger):
    command = [sys.executable, "-m", "dataledger", "--ledger", ledger.path, "ui"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def address(full):
    with serving(full) as found:
        yield found


@pytest.fixture(params=[1280, 390])
def page(request, browser, address):
    """At 390 pixels it is worked by the keyboard. No page may log an error or be too wide."""
    opened, noticed = browser.new_page(viewport={"width": request.param, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        opened.on(event, lambda happened: noticed.append(happened))

    def use(control, key="Enter"):
        if request.param > 390:
            control.first.click()
        else:
            while not control.first.evaluate("element => element === document.activeElement"):
                opened.keyboard.press("Tab")
            opened.keyboard.press(key)

    def go(name, role="link"):
        with opened.expect_navigation():
            use(opened.get_by_role(role, name=name))
        assert opened.evaluate("document.documentElement.scrollWidth") <= request.param

    opened.use, opened.go = use, go
    opened.goto(address)
    yield opened
    assert not noticed
    opened.close()


def test_a_removal_and_its_proof_in_three_clicks_and_a_leak_to_its_source(page):
    for name in ("demo", "less near duplicate", "lock-edited"):
        page.go(name)
    assert "0.9425" in page.inner_text("main")
    assert (page.inner_text("del"), page.inner_text("ins")) == ("share.", "go through in pairs.")
    for name in ("demo@", "quiz.jsonl"):
        page.go(name)
    leaked, source = page.inner_text("mark"), page.inner_text("h3 a")
    page.go(source)
    assert page.inner_text("h1") == source and page.inner_text("mark").split() == leaked.split()


def test_cuts_rewrites_and_hostile_text(page):
    for name in ("odd", "less span duplicate", "d21"):
        page.go(name)
    cut = page.locator("del").all_inner_texts()
    assert "Share this page" in cut[0] and prose(103, 10) in cut[1]
    for name in ("where it is kept", "odd@"):
        page.go(name)
    page.get_by_label("Search train").fill("<SCRIPT>")
    page.go("Search", "button")
    page.go("d22")
    assert page.inner_text(".text").startswith(HOSTILE.replace("\u202e", "\\u202e"))
    assert page.title() == "d22: dataledger" and len(page.content()) < 100_000
    page.go("Further")


def test_runs_by_epoch_and_a_live_one(page, full, request):
    for name in ("Fits", "mine", "SQL", "Runs", *[re.compile("^epochs$")] * 2):
        page.go(name)
    assert page.locator("td a").first.inner_text() == "subset-64-epochs"
    for name in ("subset-64-epochs", "subset-16-epochs"):
        page.use(page.get_by_label(f"Compare {name}"), "Space")
    page.go("Compare the ticked", "button")
    page.get_by_label("Against").select_option("epochs")
    page.go("Draw", "button")
    assert {"epochs", "60", "subset-16-epochs"} <= set(page.locator("svg text").all_text_contents())
    with full.start_run(name := f"live-{request.node.callspec.id}", batch_tokens=8) as run:
        run.log(1, train_loss=5)
        page.go("Runs")
        page.go(name)
        drawn = page.inner_html("svg")
        run.log(2, train_loss=4)
        page.get_by_text("running, at step 2").wait_for()
        assert page.inner_html("svg") != drawn
    page.get_by_text("finished, at step 2").wait_for()


def test_an_empty_ledger_says_what_to_do_and_follows_an_ingest(ledger, ingest, tmp_path):
    client = client_of(ledger, tmp_path)
    assert "dataledger ingest" in client.get("/").text and "run import" in client.get("/runs").text
    assert "dataledger fit" in client.get("/fits").text and not ledger.path.exists()
    for name in ("first", "second"):
        ingest([prose(name)], name)
        assert prose(name)[:50] in client.get(f"/datasets/{name}/records").text
