"""Parts: the runs of records that the stages of an ingest hand to one another.

A part has two Arrow files in scratch. `rows` holds its records whole; `keys` holds what deciding
needs, and no text. A record's `uid` is its part's `first` plus its place in the part.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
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
    ]
)
KEY_COLUMNS = ["doc_id", "source_id", "input", "row", "split", "reason", "words"]


@dataclass(frozen=True)
class Job:
    """What every task of one ingest shares."""

    recipe: Recipe
    tokenizer: Pin
    shelf: Shelf
    scratch: Area


@dataclass(frozen=True)
class Part:
    """`row_offset` counts the file's records before the part; `shard` marks one of the parent's."""

    name: str
    rows: int
    text_bytes: int
    first: int = 0
    row_offset: int = 0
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
            ("details", pa.string()),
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
