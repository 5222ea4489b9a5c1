"""The commands that show the ledger in a browser."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, settings_of
from dataledger.cli.output import heading, paragraph, say, to_json
from dataledger.settings.scaling import ReportSettings

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Report
    from dataledger.model.values import Json


def _print_report(report: Report) -> None:
    say(f"Verdict: {report.headline}", bold=True)
    for point in report.points:
        paragraph(point.finding, point.level)
    heading(f"Wrote {report.path}")


@command(_print_report)
@settings_of(ReportSettings)
def report(ledger: Ledger, **settings: Json) -> Report:
    """Write one HTML file: is the data ready, and what do the runs and the laws say.

    Example:
      dataledger report --out report.html --dataset web-clean --flops 1e21
    """
    return ledger.report(**settings)


@command(None)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="By default, any free one.",
)
def ui(ledger: Ledger, port: int, as_json: bool) -> None:
    """Read the ledger in a browser: documents, duplicates, leaks, scores, runs and fits.

    It listens on this machine only, and needs the token in the address that it prints.

    Example:
      dataledger ui --port 8765
    """

    def announce(address: str) -> None:
        click.echo(to_json({"url": address}) if as_json else f"Open {address}\nCtrl-C stops it.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ledger.ui(port, announce)
