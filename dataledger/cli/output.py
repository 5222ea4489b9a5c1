"""Printing. Users' text stays text: no markup is read in it, and no control character gets out."""

import json
import math
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import click

from dataledger import lazy, quantities
from dataledger.model.result import shareable
from dataledger.model.values import Json

with lazy.imports():
    import wcwidth
    from rich import box
    from rich import console as rich_console
    from rich import table as rich_table
    from rich import text as rich_text


_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
COLUMNS = 100
_PATH = re.compile(r"(?<!\S)/\S|://")
_LEAST_WRAPPED = 16
_NUMERIC = re.compile(r"[-+±]?[\d,.]+(e[-+]?\d+)?[%kMBTx]?|")


def safe(text: str, *, lines: bool = False) -> str:
    """The text with its control characters, and those that stdout cannot encode, as escapes."""
    spared = "\n" if lines else ""
    shown = _CONTROL.sub(lambda c: c[0] if c[0] in spared else ascii(c[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def lines_of(text: str, width: int = COLUMNS, first: str = "", indent: str = "") -> list[str]:
    """Wrap a line by its width on a terminal. A path or an address stays whole, to be copied."""
    if text.isascii() and len(first + text) <= width:
        return [first + text]
    return wcwidth.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=indent,
        break_long_words=not _PATH.search(text),
        break_on_hyphens=False,
        line_break="ascii",
    )


def wrapped(text: str) -> str:
    """Each line within COLUMNS, going on at its own indent."""
    indented = ((line, re.sub(r"\S.*", "", line)[: COLUMNS // 2]) for line in text.split("\n"))
    return "\n".join("\n".join(lines_of(line, indent=indent)) for line, indent in indented)


def say(text: str = "", **style: Any) -> None:
    click.secho(wrapped(safe(text)), **style)


def aside(text: str) -> None:
    """A note on standard error."""
    click.echo(wrapped(safe(text)), err=True)


def heading(text: str) -> None:
    click.echo()
    say(text, bold=True)


def paragraph(text: str, label: str = "", indent: str = "") -> None:
    start = f"  {label:<10}" if label else indent
    click.echo("\n".join(lines_of(safe(text), first=start, indent=" " * len(start))))


def clipped(text: str, most: int) -> str:
    """Text on one line, cut to `most` characters."""
    line = " ".join(text[: 4 * most].split())
    return line if len(line) <= most and len(text) <= 4 * most else f"{line[: most - 3]}..."


def plain(value: Json) -> Json:
    """A result as JSON's own types. NaN and the infinities, which JSON lacks, become strings."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value := shareable(value), Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def to_json(value: Json, indent: int | None = None) -> str:
    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    text = json.dumps(plain(value), indent=indent, ensure_ascii=not unicode)
    return _CONTROL.sub(lambda c: c[0] if c[0] == "\n" else f"\\u{ord(c[0]):04x}", text)


def print_json(value: Json) -> None:
    click.echo(to_json(value, indent=2))


def cell(value: Json) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return quantities.figures(value)
    if isinstance(value, date):
        return str(value)[:19]
    return to_json(value) if isinstance(value, list | dict) else str(value)


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers go to the right and are never cut. Long text wraps.

    With too many columns for that, each row is a block of lines.
    """
    cells = [[safe(cell(value)) for value in row] for row in rows]
    width = min(shutil.get_terminal_size().columns, COLUMNS) if sys.stdout.isatty() else COLUMNS
    longest = [max(map(len, column)) for column in zip(map(safe, columns), *cells, strict=True)]
    if len(columns) > 2 and sum(min(size, _LEAST_WRAPPED) + 3 for size in longest) - 3 > width:
        for number, row in enumerate(cells or [[""] * len(columns)], 1):
            table([f"row {number}" * bool(cells), ""], zip(columns, row, strict=True))
        return
    drawn = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(columns):
        numeric = all(_NUMERIC.fullmatch(row[place]) for row in cells)
        justify: Any = "right" if numeric else "left"
        drawn.add_column(
            rich_text.Text(safe(name)),
            justify=justify,
            no_wrap=numeric or longest[place] <= _LEAST_WRAPPED,
            overflow="fold",
        )
    for row in cells:
        drawn.add_row(*map(rich_text.Text, row))
    console = rich_console.Console(width=width)
    with console.capture() as captured:
        console.print(drawn)
    click.echo("\n".join(line.rstrip() for line in captured.get().split("\n")[:-1]))
