"""Matplotlib figures as inline SVG. The browser sets their text, so any script can be shown."""

import functools
import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from dataledger.quantities import short

BLUE, ORANGE, GREY, GREEN, PALE = "#2563a8", "#d9730d", "#8a94a0", "#2f8f5b", "#b9cfe8"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dataledger",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_drawing = threading.Lock()
"""Matplotlib's style is global, and the viewer has threads."""
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def visible(text: str) -> str:
    """Text with its control and direction-changing characters as escapes."""
    hidden = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], text)


def label(text: str | None, most: int = 24) -> str:
    line = " ".join(visible(text or "(unknown)").split())
    line = re.sub("^_", " _", line)  # A legend leaves out what begins so.
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _tick(value: float, _: Any) -> str:
    plain = value < 1000 or value >= 1e15
    return f"{value:.5g}".replace("+", "") if plain else short(value)


def scale(axis: Any, title: str, *, log: bool = False) -> None:
    """Title an axis, and write its ticks as 1.5B. Call it once the data is drawn."""
    axis.set_label_text(title)
    if log:
        getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
        low, high = axis.get_view_interval()
        steps = (1,) if high > 300 * low else (1, 3) if high > 20 * low else (1, 2, 3, 5, 7)
        axis.set_major_locator(LogLocator(subs=steps, numticks=9 if len(steps) == 1 else 99))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.grid(True)


def chart(width: float, height: float) -> Callable[[Callable[..., None]], Callable[..., Markup]]:
    """Turn a function that draws on axes into one that returns SVG, described by its docstring."""

    def decorate(draw: Callable[..., None]) -> Callable[..., Markup]:
        @functools.wraps(draw)
        def drawn(*arguments: Any) -> Markup:
            with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure, text = Figure((width, height)), io.StringIO()
                draw(figure.subplots(), *arguments)
                ConstrainedLayoutEngine().execute(figure)  # Left to savefig, it would draw twice.
                figure.savefig(text, format="svg", metadata=_NO_METADATA, transparent=True)
            box, body = re.split('<svg.*?(viewBox=".*?").*?>', text.getvalue(), maxsplit=1)[1:]
            named = Markup('role="img" aria-label="{}"').format(draw.__doc__)
            return Markup(f"<svg {box} {named}>{body}")

        return drawn

    return decorate
