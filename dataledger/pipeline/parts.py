"""Parts: the runs of records that the stages of an ingest hand to one another.

A part has two Arrow files in scratch. `rows` holds its records whole; `keys` holds what deciding
needs, and no text. A record's `uid` is its part's `first` plus its place in the part.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.recipe import Recipe
from dataledger.store.area import Area
from dataledger.store.revisions import Shard
from dataledger.store.shards import DOCUMENTS, Shelf
from dataledger.store.tokenizers import Pin

ROWS = pa.schema(
    [
        *DOCUMENTS,
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("row", pa.int64()),
        ("tokens", pa.int64()),
        ("details", pa.string()),
    ]
)
_SCATTER_BYTES = 16 << 20
KEY_COLUMNS = ["doc_id", "source_id", "input", "row", "split", "reason", "words", "details"]


@dataclass(frozen=True)
class Job:
    """What every task of one ingest shares."""

    recipe: Recipe
    tokenizer: Pin
    shelf: Shelf
    scratch: Area


@dataclass(frozen=True)
class Part:
    """`row_offset` counts the file's records before the part.

    A `pinned` part loses no record. One of the parent's has its `shard` in place of a rows file.
    """

    name: str
    rows: int
    text_bytes: int
    first: int = 0
    row_offset: int = 0
    pinned: bool = False
    shard: Shard | None = None
    facts: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def rows_file(self) -> str:
        return f"{self.name}.rows"

    @property
    def keys_file(self) -> str:
        return f"{self.name}.keys"


def band_column(band: int) -> str:
    return f"band{band}"


def keys_schema(recipe: Recipe) -> pa.Schema:
    """`details` hashes the rest of the row, to order exact copies and to enter the revision id."""
    bands = range(recipe.banding[0] if recipe.dedup == "near" else 0)
    return pa.schema(
        [
            *(ROWS.field(name) for name in KEY_COLUMNS),
            *((band_column(band), pa.uint64()) for band in bands),
        ]
    )


def placed(part: Part, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """A part's batches with each record's `uid`, and <input>:<row> where it has no id."""
    first = part.first
    for batch in batches:
        table = pa.table(batch).append_column("uid", [np.arange(first, first + len(batch))])
        first += len(batch)
        if table["source_id"].null_count:
            row = pc.add(table["row"], part.row_offset).cast(pa.string())
            ids = pc.coalesce(
                table["source_id"], pc.binary_join_element_wise(table["input"], row, ":")
            )
            table = table.set_column(table.schema.get_field_index("source_id"), "source_id", ids)
        yield table


def runs_of(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Consecutive tables joined until they hold `size` bytes."""
    held: list[pa.Table] = []
    total = 0
    for table in tables:
        held.append(table)
        if (total := total + table.nbytes) >= size:
            yield pa.concat_tables(held)
            held, total = [], 0
    if held:
        yield pa.concat_tables(held)


def numbered(parts: Iterable[Part]) -> list[Part]:
    """The parts that hold records, pinned ones first, each knowing its first uid."""
    held = sorted((part for part in parts if part.rows), key=lambda part: not part.pinned)
    firsts = itertools.accumulate((part.rows for part in held), initial=0)
    return [replace(part, first=first) for part, first in zip(held, firsts, strict=False)]


def scatter(area: Area, name: str, tables: Iterable[pa.Table]) -> dict[int, list[int]]:
    """Write rows so that each `group` can be read by itself. Returns each group's batches."""
    batches: dict[int, list[int]] = {}
    numbers = itertools.count()
    with ExitStack() as stack:
        for run in runs_of(tables, _SCATTER_BYTES):
            if not batches:
                writer = stack.enter_context(area.writer(name, run.schema))
            table = run.sort_by("group").combine_chunks()
            groups, starts, sizes = np.unique(table["group"], return_index=True, return_counts=True)
            for group, start, size in zip(groups.tolist(), starts, sizes, strict=True):
                writer.write_table(table.slice(start, size))
                batches.setdefault(group, []).append(next(numbers))
    return batches


def by_group(
    scattered: Iterable[tuple[str, dict[int, list[int]]]],
) -> dict[int, dict[str, list[int]]]:
    """From each file's batches by group, each group's batches by file."""
    groups: dict[int, dict[str, list[int]]] = {}
    for name, batches in scattered:
        for group, numbers in batches.items():
            groups.setdefault(group, {})[name] = numbers
    return dict(sorted(groups.items()))
