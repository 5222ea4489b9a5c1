"""A researcher's work in Chromium, against the real server, from the home page on."""

import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from everything import HOSTILE, LONG_NAME

pytestmark = [pytest.mark.xdist_group("viewer"), pytest.mark.slow]
DESKTOP, PHONE = 1280, 390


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


class Reader:
    """At a phone's width, it works by the keyboard alone."""

    def __init__(self, page, width):
        self.page, self.width, self.noticed = page, width, []

    def reach(self, control):
        for _ in range(400):
            if control.first.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"{control} cannot be reached by the keyboard")

    def use(self, control, key="Enter"):
        if self.width == DESKTOP:
            control.first.click()
        else:
            self.reach(control)
            self.page.keyboard.press(key)

    def type(self, label, text):
        self.use(self.page.get_by_label(label), "Control+A")
        self.page.keyboard.type(text)

    def drawn(self):
        self.page.wait_for_function(
            "() => [...document.querySelectorAll('.chart')].every((chart) => chart.ariaBusy === 'false')"
        )

    def go(self, *names, role="link"):
        for name in names:
            with self.page.expect_navigation():
                self.use(self.page.get_by_role(role, name=name, exact=isinstance(name, str)))
            self.drawn()
            assert self.page.evaluate("document.documentElement.scrollWidth") <= self.width, name

    def says(self, selector="main"):
        return " ".join(self.page.inner_text(selector).split())

    def ticks(self):
        self.drawn()
        return self.page.locator(".plot svg text").all_text_contents()


@pytest.fixture(params=[DESKTOP, PHONE])
def reader(request, browser, address):
    """No page may log an error, ask another host or be too wide."""
    own = Reader(
        page := browser.new_page(viewport={"width": request.param, "height": 800}), request.param
    )
    page.set_default_timeout(20_000)
    for event in ("pageerror", "dialog"):
        page.on(event, lambda happened: own.noticed.append(str(happened)))
    page.on(
        "console", lambda said: said.type in ("error", "warning") and own.noticed.append(said.text)
    )
    host = urlsplit(address).netloc
    page.on(
        "request",
        lambda asked: urlsplit(asked.url).netloc in (host, "") or own.noticed.append(asked.url),
    )
    page.goto(address)
    yield own
    assert not own.noticed
    page.close()


def like(text):
    return re.compile(text)


def test_from_a_removal_to_its_proof_and_from_a_leak_to_its_source(reader):
    page = reader.page
    reader.go("demo", "− near duplicate", "lock-edited")
    assert "0.9425" in reader.says() and page.locator(".text").nth(1).bounding_box()["y"] < 900
    assert (page.inner_text("del"), page.inner_text("ins")) == ("share.", "go through in pairs.")
    reader.go(like("^demo@"), "samples/quiz.jsonl")
    assert "Held-out text of samples/quiz.jsonl" in reader.says()
    leaked, source = reader.says("mark"), page.inner_text("h3 a")
    reader.go(source)
    assert page.inner_text("h1") == source and reader.says("mark") == leaked


def test_which_rule_removed_most_and_what_a_revision_changed(reader):
    reader.go("gopher", "Compare with its parent", like(r"^\d+ went"))
    assert "Not in gopher@" in reader.says()
    reader.go("Datasets", "gopher")
    rule, count = reader.says("tr.rule").split()
    reader.go(rule)
    reader.type("Text, or part of an id", "story")
    reader.go("Filter", role="button")
    assert reader.says("#total").endswith(f"of {count}") and f"Rule: {rule}" in reader.says()
    reader.go(like(r"^test \d"))
    assert "Held-out text of web:test" in reader.says() and reader.says("mark") == "story"


def test_hostile_text_stays_text(reader):
    reader.go("odd")
    reader.type("Search its text or ids", "<SCRIPT>")
    reader.go("Search", role="button")
    reader.go("d22")
    assert reader.page.inner_text(".text").startswith(HOSTILE.replace("\u202e", "\\u202e"))
    assert reader.page.title() == "d22: dataledger" and len(reader.page.content()) < 100_000
    reader.go("Further")


def test_from_a_spike_to_its_documents(reader, full):
    page = reader.page
    reader.go("Runs")
    reader.type("Name, dataset or status", "spiked")
    reader.go("Filter", role="button")
    reader.go("spiked")
    whole = reader.ticks()
    assert "epoch 1" in whole and "8" in whole and "was NaN" in reader.says("figcaption")
    plot = page.locator(".plot")
    if reader.width == DESKTOP:
        box = plot.bounding_box()
        page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 250, steps=5)
        page.mouse.up()
        page.wait_for_url(like(r"curves\.x="))
    else:
        reader.use(page.get_by_role("button", name="Zoom in"))
    page.wait_for_function("() => document.querySelector('.chart').ariaBusy === 'false'")
    zoomed = reader.ticks()
    page.reload()
    assert whole != reader.ticks() == zoomed
    if reader.width == DESKTOP:
        for x in range(int(box["x"]), int(box["x"] + box["width"]), 12):
            page.mouse.move(x, box["y"] + 25)
            if page.locator(".tip").is_visible() and "step 777" in reader.says(".tip"):
                break
    else:
        reader.reach(plot)
        for _ in range(20):
            page.keyboard.press("PageDown")
            if int(re.search(r"step (\d+)", reader.says(".tip"))[1]) >= 777:
                break
        while "step 777" not in reader.says(".tip"):
            page.keyboard.press("ArrowLeft")
    assert "step 777 loss: 9" in reader.says(".tip")
    with page.expect_navigation():
        page.mouse.click(x, box["y"] + 25) if reader.width == DESKTOP else page.keyboard.press(
            "Enter"
        )
    reader.go(full.batch("spiked", 777)[0]["source_id"])
    assert "Kept in blend@" in reader.says()


def test_compare_runs_and_send_the_link(reader, browser):
    page = reader.page
    reader.go("Runs")
    reader.go("epochs", "epochs", role="button")
    reader.use(page.get_by_label("Compare subset-64-epochs"), "Space")
    reader.type("Name, dataset or status", "a-sweep")
    reader.go("Filter", role="button")
    assert page.locator("[aria-sort=descending] button").inner_text() == "epochs"
    for end in "ab":
        reader.use(page.get_by_label(f"Compare {LONG_NAME}{end}"), "Space")
    reader.go("Compare the ticked runs", role="button")
    assert page.locator(".legend label").all_inner_texts() == [
        "subset-64-epochs",
        LONG_NAME + "a",
        LONG_NAME + "b",
    ]
    linear = reader.ticks()
    reader.use(page.get_by_label("Log x"), "Space")
    reader.reach(page.get_by_label("Smoothing"))
    page.keyboard.press("End")
    reader.use(page.get_by_role("button", name="Copy link"))
    colleague = Reader(browser.new_page(viewport=page.viewport_size), reader.width)
    colleague.page.goto(page.input_value("#shared"))
    assert linear != colleague.ticks() == reader.ticks()
    assert colleague.page.get_by_label("Smoothing").input_value() == "1"
    colleague.page.close()
    reader.go("Fits", "mine")
    assert "tokens processed" in reader.ticks()
    reader.go("Fits", "weights")
    assert page.locator(".legend label").all_inner_texts()[-3:] == ["books", "code", "web"]


def test_a_live_run_follows_and_recovers(reader, full):
    page = reader.page
    reader.go("Runs")
    with full.start_run(name := f"A live run at {reader.width}", batch_tokens=8) as run:
        run.log(1, train_loss=5)
        page.get_by_role("link", name=name).wait_for()
        reader.go(name)
        page.route("**/runs/curves*", lambda route: route.abort())
        page.get_by_text("The viewer does not answer").wait_for()
        run.log(200, train_loss=4, val_loss=4.25)
        page.unroute("**/runs/curves*")
        reader.noticed[:] = [each for each in reader.noticed if "ERR_FAILED" not in each]
    page.get_by_text("finished, at step 200").wait_for()
    assert "200" in reader.ticks() and "validation loss 4.25" in reader.says(".facts")
    assert page.locator("#offline").is_hidden()
