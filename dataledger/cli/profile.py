"""What `show --profile` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataledger.cli.output import paragraph, say, table

if TYPE_CHECKING:
    from dataledger.model.profile import StageCost
    from dataledger.model.results import Summary

_COLUMNS = ["stage", "seconds", "CPU s", "read MB", "wrote MB", "files", "driver MB", "worker MB"]


def _row(name: str, costs: list[StageCost]) -> list[object]:
    return [
        name,
        f"{sum(each.seconds for each in costs):,.2f}",
        f"{sum(each.cpu_seconds for each in costs):,.2f}",
        f"{sum(each.bytes_read for each in costs) / 1e6:,.1f}",
        f"{sum(each.bytes_written for each in costs) / 1e6:,.1f}",
        sum(each.files_opened for each in costs),
        round(max(each.driver_peak_bytes for each in costs) / 1e6),
        round(max(each.worker_peak_bytes for each in costs) / 1e6) or None,
    ]


def print_profile(summary: Summary) -> None:
    if not (costs := summary.profile):
        say(f"{summary.name} has no profile. An ingest or an append keeps one, from format 2 on.")
        return
    table(_COLUMNS, [*(_row(each.stage, [each]) for each in costs), _row("all", costs)])
    driver = sum(each.driver_cpu_seconds for each in costs)
    share = driver / (sum(each.cpu_seconds for each in costs) or 1)
    say()
    paragraph(
        "The last two columns are the peak memory of the driver and of the largest worker. The"
        f" driver took {share:.1%} of the processor time. Starting and committing are not counted."
    )
