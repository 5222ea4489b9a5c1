"""The manual is complete, and its commands do what it says."""

import re
import runpy
import shlex
import shutil

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner
from conftest import ROOT, SAMPLES

from dataledger.cli import main

PAGES = [ROOT / "README.md", SAMPLES / "study" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(group=main, path=()):
    for name, command in group.commands.items():
        yield (*path, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def test_the_help_lists_every_command():
    listed = re.findall(r"^  ([a-z]+)  ", CliRunner().invoke(main, ["--help"]).output, re.M)
    assert sorted(listed) == sorted(main.commands)


def test_the_references_are_up_to_date():
    for name, text in runpy.run_path(ROOT / "scripts" / "make_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run scripts/make_reference.py"


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_each_help_has_an_example_that_parses(path):
    examples = CliRunner().invoke(main, [*path, "--help"]).output.partition("Example:")[2]
    lines = [shlex.split(line) for line in examples.split("\n\n")[0].strip().splitlines()]
    command = main
    for name in path:
        command = command.commands[name]
    assert lines
    for words in lines:
        assert words[: len(path) + 1] == ["dataledger", *path]
        command.make_context(path[-1], words[len(path) + 1 :])


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/walkthrough.md",
        "docs/ablations.md",
        "docs/steps.md",
        "docs/reading.md",
        "docs/registering.md",
        "docs/forecasts.md",
        "docs/publishing.md",
        "docs/filters.md",
        "docs/leakage.md",
        "docs/mixtures.md",
        "docs/export.md",
        "docs/measuring.md",
        "docs/importing-runs.md",
        "docs/scaling.md",
        "samples/study/README.md",
    ],
)
@pytest.mark.slow
def test_the_commands_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATALEDGER_HOME", raising=False)
    printed, ran = [], 0
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if kind == "python":
            exec(block, {})
        elif kind == "text":
            assert [line for line in block.splitlines() if line not in printed] == []
        for line in re.findall(r"(?:^|&& )dataledger (.*)", block, re.M) if kind == "sh" else ():
            line, _, redirected = (
                line.partition(" > ") if line.endswith(".toml") else (line, "", "")
            )
            if line == "ui":  # It serves until it is stopped; test_viewer.py runs it.
                continue
            result = CliRunner().invoke(main, shlex.split(line, True), catch_exceptions=False)
            assert result.exit_code == (3 if line.endswith("# exits with 3") else 0), result.output
            assert redirected or all(
                len(x) <= 100 or "/" in x for x in result.stdout.splitlines()
            ), line
            if redirected:
                (tmp_path / redirected).write_text(result.stdout)
            printed, ran = printed + result.stdout.splitlines(), ran + 1
    assert ran >= 4


@pytest.mark.slow
def test_the_python_manual_runs(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATALEDGER_HOME", raising=False)
    names = {}
    for block in re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S
    ):
        exec(block, names)
    assert len(names["ledger"].datasets()) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_shell_completion(ingest, ledger):
    ingest(["a"])
    ledger.add_run("warm")

    def offered(*words):
        shell = ShellComplete(main, {}, "dataledger", "_DATALEDGER_COMPLETE")
        found = shell.get_completions(["--ledger", str(ledger.path), *words[:-1]], words[-1])
        return [each.value for each in found]

    assert offered("ing") == ["ingest"] and offered("ingest", "--thr") == ["--threshold"]
    assert offered("audit", "w") == ["web"] and offered("run", "check", "w") == ["warm"]
    assert offered("predict", "--law", "bes") == ["besiroglu"]
    environment = {"_DATALEDGER_COMPLETE": "zsh_source"}
    assert "compdef" in CliRunner().invoke(main, env=environment, prog_name="dataledger").output
