"""The report, as a browser shows it."""

import re
import shlex
import shutil
import subprocess
from html import unescape

import pytest
from click.testing import CliRunner
from conftest import SAMPLES, SHARED, column, jsonl, needs_shared, prose

from dataledger import Ledger, LedgerError
from dataledger.cli import main

STUDY = [SAMPLES / "study" / "runs.csv", SAMPLES / "study" / "curves.csv"]
HOSTILE = '<script>document.title="run"</script><img src=x onerror=alert(1)> $x^$ {{7*7}}'
KOREAN = "물레방아는 흐르는 물의 힘으로 곡식을 찧는 오래된 기계이다"


@pytest.fixture
def opened(browser, ledger, tmp_path):
    """Write the report and open it. It must fetch nothing, log no error, and fit its window."""

    def run(width=1100, **settings):
        page, noticed = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda happened: noticed.append(happened))
        page.goto(url := ledger.report(tmp_path / "report.html", **settings).path.as_uri())
        page.wait_for_function("() => !document.querySelector('.chart:not([aria-busy=false])')")
        assert [getattr(each, "url", each) for each in noticed] == [url]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return run


def levels(report):
    return {
        level: " ".join(p.finding for p in report.points if p.level == level)
        for level in ("blocks", "caution")
    }


@pytest.mark.slow
def test_the_verdict_follows_the_data(ingest, ledger, tmp_path):
    out = tmp_path / "report.html"
    ingest(SAMPLES / "corpus", "rough", dedup="off", pii="off")
    found = levels(ledger.report(out))
    assert "Leakage was not checked" in found["blocks"] and "Duplicates were not" in found["blocks"]
    assert "Personal data was not looked for" in found["caution"]
    ingest(SAMPLES / "corpus")
    ledger.audit("web", SAMPLES / "quiz.jsonl", drop_to="clean")
    ledger.derive("clean", "subset", tokens=3000)
    assert "2 of 7 in samples/quiz.jsonl" in levels(ledger.report(out, dataset="web"))["blocks"]
    report = ledger.report(out)
    assert (report.dataset, report.ready) == ("clean", True)
    assert "The data is the limit" in levels(ledger.report(out, flops=1e18))["blocks"]
    assert str(out) in column(ledger, "SELECT purpose FROM access_log ORDER BY time DESC")[0]
    ledger.retire("web")
    ledger.gc()
    assert "retired" in levels(ledger.report(out, dataset="web"))["blocks"]


def test_nothing_to_report(ingest, ledger, tmp_path, cli):
    with pytest.raises(LedgerError, match="no ledger"):
        ledger.report(tmp_path / "a.html")
    ingest(["a"])
    assert "no fit 'x'" in cli("report", "--out", tmp_path / "a.html", "--fit=x", code=2)
    assert not cli("report", "--out", tmp_path / "a.html", "--json")["ready"]


@pytest.mark.slow
def test_text_stays_text(ingest, ledger, opened, tmp_path):
    text = f"{HOSTILE} {KOREAN} {prose(1, 60)}"
    labels = {"source": "<script>한국어 $x^$", "license": HOSTILE}
    ingest([{"id": HOSTILE + end, "text": text + end, **labels} for end in ("", " <b>")], "<i>")
    ledger.audit("<i>", jsonl(tmp_path / "<script>.jsonl", [f"{HOSTILE} {KOREAN}"]))
    with ledger.start_run(HOSTILE, dataset="<i>", params=1e6, batch_tokens=100) as run:
        for step in range(1, 20):
            run.log(step, train_loss=1 / step, val_loss=float("nan"))
    page = opened()
    assert page.title() == "<i>: dataledger report"
    assert page.locator("script:not([type]), img, i, svg b").count() == 1
    assert HOSTILE in page.inner_text("body") and KOREAN in page.inner_text("mark")
    assert "<script>한국어 $x^$" in page.inner_text("body")
    assert page.inner_text("figcaption b") == HOSTILE and "Held-out text" in page.inner_text("body")

    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=ko"]):
        pytest.skip("no Korean font is installed")
    pictures = set()
    for syllable in "물레방":  # A missing glyph would give the same box each time.
        page.locator("mark").first.evaluate("(mark, text) => mark.textContent = text", syllable)
        pictures.add(page.locator("mark").first.screenshot())
    assert len(pictures) == 3


@pytest.mark.parametrize("width", [400, pytest.param(1100, marks=pytest.mark.soak)])
@pytest.mark.slow
def test_a_study(ingest, ledger, opened, width, tmp_path):
    made = ingest(SAMPLES / "corpus")
    ledger.import_runs(STUDY)
    fit = ledger.fit("mine", where="role = 'grid' AND tokens_per_param > 10", bootstraps=30)
    ledger.predict("mine", 437_888, 5_538_816, record="held-out")
    page = opened(width, flops=1e15)
    assert page.locator("h1, h2").all_inner_texts() == [
        "Verdict: web is not ready for 1e15 FLOPs",
        *("Token funnel", "Composition", "Largest duplicate clusters", "Leakage", "Loss curves"),
        *("The fit", "Loss against compute and time", "The plan for 1e15 FLOPs"),
    ]
    text = page.inner_text("body")
    assert f"{made.unique_tokens:,}" in text and f"{fit.backtest_error:.2%}" in text
    assert "Validation loss rose" in text and "tide-mill" in text
    assert "Predictions on record" in text and "held out" in text
    drawn = [each.bounding_box() for each in page.locator(".plot").all()]
    assert len(drawn) == 9 + 3 + 2 + 2 and min(box["height"] for box in drawn) > 120
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    printed = [each.bounding_box() for each in page.locator(".printed svg").all()]
    assert len(printed) == len(drawn) and max(box["x"] + box["width"] for box in printed) <= width


@pytest.mark.xdist_group("viewer")
@pytest.mark.parametrize(
    "name",
    [
        "demo",
        "files",
        *(pytest.param(n, marks=pytest.mark.soak) for n in ("odd", "blend", "gopher", "asked")),
    ],
)
@pytest.mark.slow
def test_every_suggested_command_runs_as_printed(full, tmp_path, name):
    ledger = Ledger(shutil.copytree(full.path, tmp_path / "a ledger", symlinks=True))
    report = ledger.report(tmp_path / "report.html", dataset=name, flops=1e12)
    page = re.sub(r"(?s)<script.*?</script>", "", report.path.read_text())
    commands = {
        unescape(each) for each in re.findall(r"[>`](dataledger [a-z][^<`]*)[<`]", page)
    } - {"dataledger report"}
    assert commands == {point.next_step for point in report.points} - {""} and commands
    for command in commands:
        done = CliRunner().invoke(main, shlex.split(command)[1:])
        assert done.exit_code in (0, 3), (command, done.output)
    plan = ledger.plan(flops=1e12, dataset=name)
    assert any(
        plan.verdict in point.finding for point in report.points
    ) and plan.verdict in unescape(page)


def test_a_held_out_cluster_is_not_sent_around(ingest, ledger, tmp_path):
    ingest([prose(n % 12) for n in range(24)], split="50/0/50")
    page = ledger.report(tmp_path / "report.html").path.read_text()
    assert "It is held out" in page
    assert not any(
        text[:30] in page for text in column(ledger, "SELECT text FROM docs('web:test')")
    )


@needs_shared
@pytest.mark.parametrize("method", [None, "isoflop"])
@pytest.mark.slow
def test_runs_alone(ledger, tmp_path, method):
    ledger.import_runs(SHARED / "runs" / "isoflop_porian.csv")
    if method:
        ledger.fit("mine", method, bootstraps=10)
    report = ledger.report(tmp_path / "a.html")
    assert not report.ready and "IsoFLOP profiles" in report.path.read_text()
