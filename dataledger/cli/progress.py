"""A progress bar on stderr."""

import sys
from contextlib import ExitStack

from dataledger import lazy
from dataledger.execution import ByteCount, Progress

with lazy.imports():
    from rich import console, filesize
    from rich import progress as rich


_RATE_SECONDS = 120


def _bar() -> "rich.Progress":
    return rich.Progress(
        rich.TextColumn("{task.description}"),
        rich.BarColumn(bar_width=20),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[amount]}"),
        rich.TimeRemainingColumn(),
        rich.TextColumn("left"),
        console=console.Console(stderr=True),
        speed_estimate_period=_RATE_SECONDS,
        transient=True,
        redirect_stdout=False,
    )


def _amount(done: float, total: float, rate: float | None) -> str:
    if not isinstance(total, ByteCount):
        return ""
    return f"{filesize.decimal(int(done))} of {filesize.decimal(total)}" + (
        f", {filesize.decimal(int(rate))}/s" if rate else ""
    )


def progress(stack: ExitStack) -> Progress | None:
    """If stderr is a terminal, from the first report until the stack closes."""
    if not sys.stderr.isatty():
        return None
    bars: list[rich.Progress] = []

    def report(stage: str, done: float, total: float) -> None:
        if not bars:
            bars.append(stack.enter_context(_bar()))
            bars[0].add_task("", amount="")
        [task] = bars[0].tasks
        if task.description != stage or done < task.completed:
            bars[0].reset(task.id, description=stage, amount="")
        amount = _amount(done, total, task.speed)
        bars[0].update(task.id, completed=done, total=total, amount=amount)

    return report
