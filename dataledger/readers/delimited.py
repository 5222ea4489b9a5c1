"""CSV and TSV as people save them: any usual separator, a title above the header, or no header.

The separator is the one under which a known header appears. Dialect sniffers do not know the
header, and take the punctuation of prose and code for separators.
"""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from dataledger.errors import InputError
from dataledger.readers.source import (
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Block,
    Fault,
    Options,
    Record,
    Source,
    has_bad_bytes,
    in_blocks,
)

log = logging.getLogger(__name__)
_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")
NumberedCells = tuple[int, list[str] | str]
"""The line on which a row starts, and its cells or why it has none."""


@dataclass(frozen=True)
class Layout:
    """How a file is laid out. The data follows line `header_line`, which is 0 with no header."""

    separator: str
    quoted: bool = True
    spaced: bool = False
    header_line: int = 0
    names: tuple[str, ...] = ()


def key(name: str) -> str:
    """A field's name as it is matched: letter case and surrounding space do not count."""
    return name.strip().casefold()


def _lines(source: Source, options: Options) -> Iterator[str]:
    with source.text(options, newline="") as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), ""), 1):
            if len(line) > MAX_RECORD_BYTES:
                raise InputError(f"line {number}: {TOO_LARGE}")
            yield line


def _rows(lines: Iterable[str], layout: Layout) -> Iterator[NumberedCells]:
    """The rows that hold something."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        skipinitialspace=layout.spaced,
        strict=True,
    )
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = reader.line_num
            yield line, f'a quote is out of place by line {last} ({error}); write " in a cell as ""'
            continue
        if any(cell and not cell.isspace() for cell in cells):
            yield line, cells


def _sample(source: Source, options: Options, layout: Layout) -> list[tuple[int, list[str]]]:
    found = []
    try:
        for line, cells in itertools.islice(_rows(_lines(source, options), layout), _SAMPLE_ROWS):
            if isinstance(cells, list):
                found.append((line, cells))
    except InputError:
        if not found:
            raise
    return found


def _tabs_are_quoted(source: Source, options: Options) -> bool:
    """TSV has no standard. Quotes are text unless the whole file reads as a CSV writer's."""
    widths: set[int] = set()
    unclosed = False
    try:
        for line in _lines(source, options):
            cells = line.rstrip("\r\n").split("\t")
            if line.strip() and (widths or len(cells) > 1):
                widths.add(len(cells))
            for cell in (cell for cell in cells if '"' in cell):
                bare = cell.replace('""', "")
                if '"' in cell.strip('"').replace('""', ""):
                    return False
                unclosed |= bare.count('"') == 1 or not cell.startswith('"') or cell[-1] != '"'
    except InputError:
        pass  # The reading proper will meet this again, and say where.
    return not unclosed or len(widths) > 1


def _width(sample: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    counts = Counter(len(cells) for _, cells in sample)
    return max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _is_data(cell: str) -> bool:
    """A number, a sentence or a passage: nothing that names a column."""
    sentence = cell.count(" ") > 1 and cell.endswith((".", "?", "!"))
    return len(cell) >= 100 or "\n" in cell or sentence or bool(_NUMBER.fullmatch(cell))


def _header(sample: list[tuple[int, list[str]]], known: set[str]) -> tuple[int, bool] | None:
    """The header's place in the sample, and whether it holds a name that the caller looks for."""
    width = _width(sample)[0]
    used = {
        i for _, cells in sample if len(cells) == width for i, c in enumerate(cells) if c.strip()
    }
    candidates = []
    for place, (_, cells) in enumerate(sample):
        names = [key(cell) for cell in cells if cell.strip()]
        if any(map(_is_data, names)) and not known.intersection(names):
            if len(names) >= len(used) > 2:
                break  # The data has begun.
            continue
        full = len(names) >= max(len(used) - (not cells[0].strip()), 1)
        named = len(known.intersection(names))
        if named or full:
            candidates.append((bool(named) and full, bool(named), -place))
        if full and named:
            break
    if not candidates:
        return None
    _, named_by_caller, place = max(candidates)
    cells, below = sample[-place][1], sample[1 - place :]
    repeated = any(a == b != "" for _, row in below for a, b in zip(cells, row, strict=False))
    data_above = any(sum(map(bool, row)) >= len(used) for _, row in sample[:-place])
    if not named_by_caller and (repeated or (data_above and len(used) > 2) or len(used) < 2):
        return None
    return -place, named_by_caller


def _distinct(cells: list[str]) -> tuple[str, ...]:
    """Column names; an unnamed or repeated one goes by its position."""
    names: list[str] = []
    for position, cell in enumerate(map(str.strip, cells)):
        names.append(f"{cell}.{position}" if cell in names else cell or str(position))
    return tuple(names)


def layout_of(source: Source, options: Options) -> Layout:
    """Try each separator, and take the one under which a known header or a steady width appears."""
    known = {key(name) for name in options.columns if not name.isdigit()}
    usual = "\t" if source.format == "tsv" else ","
    best = None
    for separator in _SEPARATORS:
        layout = Layout(separator, quoted=separator != "\t", spaced=True)
        sample = _sample(source, options, layout)
        if separator == "\t" and _width(sample)[0] > 1 - (usual == "\t"):
            layout = replace(layout, quoted=_tabs_are_quoted(source, options))
            sample = _sample(source, options, layout)
        header, (width, steady) = _header(sample, known), _width(sample)
        named = bool(header and header[1])
        columns = len(sample[header[0]][1]) if header else width
        score = (named, columns > 1, 0 if columns < 2 else steady, separator == usual)
        if best is None or score > best[0]:
            best = score, layout, sample, header
    assert best
    _, layout, sample, header = best
    layout = replace(layout, spaced=False)
    if not header:
        return replace(layout, names=_distinct([""] * _width(sample)[0]))
    line, cells = sample[header[0]]
    bare = dict(_sample(source, options, layout)).get(line, cells)
    spaced = len(bare) > 1 and all(cell.startswith(" ") for cell in bare[1:])
    return replace(layout, spaced=spaced, header_line=line, names=_distinct(cells))


def numbered(
    source: Source, options: Options, layout: Layout
) -> Iterator[tuple[int, Record | Fault]]:
    """Each data row as a record, with its line."""
    names = layout.names
    needed = max((i + 1 for i, name in enumerate(names) if name != str(i)), default=len(names))
    for line, cells in _rows(_lines(source, options), layout):
        if isinstance(cells, list) and any(map(has_bad_bytes, cells)):
            if line <= layout.header_line:
                raise InputError(f"line {line}: {options.undecodable}")
            cells = options.undecodable
        if line <= layout.header_line:
            if line < layout.header_line and not "".join(cells).startswith("sep="):
                log.warning("%s: line %d is above the header and is not read.", source.uri, line)
        elif isinstance(cells, str):
            yield line, Fault(cells, line)
        elif len(cells) < needed or any(cell.strip() for cell in cells[len(names) :]):
            found = f"{len(cells)} cells where {len(names)} are expected"
            advice = f"put quotes around a cell that holds {layout.separator!r} or a line break"
            yield line, Fault(f"it has {found}; {advice}", line)
        else:
            if "\r" in "".join(cells):
                cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
            pairs = enumerate(zip(names, cells, strict=False))
            yield line, {name: cell for i, (name, cell) in pairs if cell or i < needed}


def blocks(source: Source, options: Options) -> Iterator[Block]:
    found = (record for _, record in numbered(source, options, layout_of(source, options)))
    return in_blocks((r, 0 if isinstance(r, Fault) else sum(map(len, r.values()))) for r in found)
