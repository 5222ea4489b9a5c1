"""A chart as data, which `static/charts.js` draws with Bokeh in the reader's browser."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from markupsafe import Markup
from msgspec import Struct

from dataledger.text.kernel import Floats, Indexes
from dataledger.views.words import visible

BLUE, ORANGE, GREY, GREEN, PALE = "#2563a8", "#d9730d", "#7b8591", "#2f8f5b", "#b9cfe8"
COLOURS = (
    *(BLUE, ORANGE, GREEN, "#c0392b", "#7d4fb3", "#8c564b", "#d65fae", "#555d68", "#9a9a16"),
    *("#14a3b8", "#6fa3dc", "#eda55a", "#74c08d", "#ea8580", "#b39bd6", "#c09a8e", "#7a1650"),
    *("#0b3b66", "#5c5c00", "#0a5c4f"),
)
"""For as many runs as can be compared."""
_SHADES = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#c9b400")
_LIBRARY = ("bokeh.min.js", "bokeh-api.min.js")

Numbers = Floats | Indexes | list[float]


class Axis(Struct, omit_defaults=True):
    """`span` is shown until the reader zooms. With `labels`, the places are 0, 1 and so on."""

    title: str
    is_log: bool = False
    is_scientific: bool = False
    span: tuple[float, float] | None = None
    labels: list[str] | None = None


class Stretches(Struct):
    """The mean of each stretch of a raw curve, and how many points it has, to smooth by."""

    x: Numbers
    y: Numbers
    points: Numbers


class Series(Struct, omit_defaults=True):
    """Series of one `name` share an entry of the legend. A NaN in `y` breaks a line.

    `low` and `high` bound a band, or the bars across a point. Under the pointer, a point shows
    the series' `detail`, and its own `notes` and `steps`. A click goes to `link` and its step.
    """

    kind: Literal["line", "stairs", "points", "band", "columns", "ranges"]
    name: str
    colour: str
    x: Numbers
    y: Numbers
    low: Numbers | None = None
    high: Numbers | None = None
    is_dashed: bool = False
    marker: str = "circle"
    detail: str = ""
    notes: list[str] | None = None
    steps: Numbers | None = None
    link: str | None = None
    stretches: Stretches | None = None
    not_finite: Numbers | None = None
    """The places at which the value was NaN or infinite."""


class Mark(Struct):
    """A dotted line across the chart."""

    x: float
    caption: str
    colour: str = GREY


class Chart(Struct, omit_defaults=True):
    """`key` names its state in a page's address. `source` gives it anew for a narrower span."""

    key: str
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    marks: list[Mark] = []
    caption: str = ""
    height: int = 300
    source: str | None = None

    def json(self) -> str:
        """It is safe within a script element."""
        for each in self.series:
            each.name, each.detail = visible(each.name), visible(each.detail)
            each.notes = each.notes and list(map(visible, each.notes))
        text = msgspec.json.encode(self, enc_hook=np.ndarray.tolist).decode()
        return text.replace("<", "\\u003c")

    def __html__(self) -> str:
        return Markup(
            '<figure class="chart" id="chart-{}"><figcaption><b>{}</b> {}</figcaption>'
            '<script type="application/json">{}</script>'
            "<noscript>This chart needs JavaScript.</noscript></figure>"
        ).format(self.key, visible(self.title), visible(self.caption), Markup(self.json()))


def shade(value: float, low: float, high: float) -> str:
    """From dark for the least to light for the greatest, by the logarithm."""
    share = np.log(value / low) / np.log(high / low) if high > low else 0
    return _SHADES[round(float(np.clip(share, 0, 1)) * (len(_SHADES) - 1))]


@cache
def script() -> str:
    """Bokeh from its installed package, and our code after it."""
    bokeh = distribution("bokeh")
    paths = [Path(str(bokeh.locate_file(f"bokeh/server/static/js/{name}"))) for name in _LIBRARY]
    paths.append(Path(__file__).with_name("static") / "charts.js")
    return "\n;".join(path.read_text("utf-8") for path in paths)
