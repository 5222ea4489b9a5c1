"""The report command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command
from dataledger.cli.output import heading, say

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Report
    from dataledger.model.values import Json


def _print_report(report: Report) -> None:
    say(f"Verdict: {report.headline}", bold=True)
    for point in report.points:
        say(f"  {point.level:<8}{point.finding}")
    heading(f"Wrote {report.path}")


@command(_print_report)
@click.option("--out", required=True, type=click.Path(dir_okay=False), help="The HTML file.")
@click.option("--dataset", metavar="REF", help="The dataset to judge.  [default: the newest]")
@click.option(
    "--fit", metavar="NAME", help="The fit to draw.  [default: the dataset's, of most runs]"
)
@click.option("--flops", metavar="C", help="The run's budget, to judge if the data is enough.")
def report(ledger: Ledger, **settings: Json) -> Report:
    """Write one HTML file: is the data ready, and what do the runs and the laws say.

    Example:
      dataledger report --out report.html --dataset web-clean --flops 1e21
    """
    return ledger.report(**settings)
