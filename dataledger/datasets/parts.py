"""Parts: the runs of records that the stages of an ingest hand to one another.

A part has two Arrow files in scratch. `rows` holds its records whole; `keys` holds what deciding
needs, and no text. A record's `uid` is its part's `first` plus its place in the part.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import grouped
from dataledger.model.manifest import Pin, Shard
from dataledger.recipe import Recipe
from dataledger.storage.folder import Folder
from dataledger.store.shards import DOCUMENTS, ShardFiles

ROWS = pa.schema(
    [
        *DOCUMENTS,
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("row", pa.int64()),
        ("tokens", pa.int64()),
        ("details", pa.string()),
        ("scores", pa.map_(pa.string(), pa.float64())),
    ]
)
_KEYS_A_TASK = 1_000_000
KEY_COLUMNS = ["doc_id", "source_id", "input", "row", "split", "reason", "words", "details"]


@dataclass(frozen=True)
class SharedChain:
    """The steps that a command was given, as a `file` in its scratch."""

    file: str
    rewrites: bool
    forgets: bool


@dataclass(frozen=True)
class Job:
    """What every task of one ingest shares."""

    recipe: Recipe
    tokenizer: Pin
    shard_files: ShardFiles
    scratch: Folder
    chain: SharedChain | None = None
    blocklist: str | None = None
    """The scratch file of what takedowns refuse."""


@dataclass(frozen=True)
class Part:
    """`row_offset` counts the file's records before the part.

    A `pinned` part loses no record. One of the parent's has its `shard` in place of a rows file.
    `cuts_files` hold the rows that account for text that was cut from its documents, or rewritten.
    """

    name: str
    rows: int
    text_bytes: int
    first: int = 0
    row_offset: int = 0
    pinned: bool = False
    shard: Shard | None = None
    cuts_files: tuple[str, ...] = ()

    @property
    def rows_file(self) -> str:
        return f"{self.name}.rows"

    @property
    def rewrites_file(self) -> str:
        return f"{self.name}.rewrites"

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


def numbered(parts: Iterable[Part]) -> list[Part]:
    """The parts that hold records, pinned ones first, each knowing its first uid."""
    held = sorted((part for part in parts if part.rows), key=lambda part: not part.pinned)
    firsts = itertools.accumulate((part.rows for part in held), initial=0)
    return [replace(part, first=first) for part, first in zip(held, firsts, strict=False)]


def key_groups(parts: Sequence[Part], workers: int) -> list[list[Part]]:
    """Parts in groups that make tasks of a fair size, when only their keys are read."""
    records = sum(part.rows for part in parts)
    return grouped(parts, lambda part: part.rows, min(records / workers, _KEYS_A_TASK))


def records_of(job: Job, parts: Sequence[Part]) -> Iterator[pa.Table]:
    """The rows of the key tables' `records`."""
    for part in parts:
        for table in placed(part, job.scratch.batches(part.keys_file, KEY_COLUMNS)):
            inherited = np.full(len(table), part.pinned)
            yield table.drop_columns(["input", "row"]).append_column("inherited", [inherited])


def of_shards(shards: Iterable[Shard]) -> list[Part]:
    """Shards as parts that are read where they lie."""
    return numbered(Part(s.key[:32], s.rows, s.text_bytes, shard=s) for s in shards)


def inherited_records(shard_files: ShardFiles, shards: Iterable[Shard]) -> Iterator[pa.Table]:
    """Rows of the key tables' `records` for shards that a revision takes over as they are."""
    for shard in shards:
        for _, table in shard_files.read(shard, ["doc_id", "source_id", "split"]):
            yield table.append_column("inherited", pa.repeat(True, len(table)))
