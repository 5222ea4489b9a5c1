"""Parts: the runs of records that the stages of an ingest hand to one another.

A part has three Arrow files in scratch. `rows` holds its records whole, `keys` what names and ranks
them, and `bands` their band keys. A record's `uid` is its part's `first` plus its place there.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.shuffle import PARTITION, Partition
from dataledger.model.manifest import Pin, Shard
from dataledger.model.user_files import UserFile
from dataledger.settings.recipe import Recipe
from dataledger.storage.folder import Folder
from dataledger.store.shards import DOCUMENTS, PLACES, ShardFiles
from dataledger.text.kernel import Flags, Indexes

ROWS = pa.schema(
    [
        *DOCUMENTS,
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("row", pa.int64()),
        ("tokens", pa.int64()),
        ("details", pa.string()),
        ("draw", pa.uint64()),
        ("scores", pa.map_(pa.string(), pa.float64())),
        ("page_signal", pa.string()),
        *PLACES,
    ]
)
KEYS = pa.schema(
    ROWS.field(name)
    for name in ("doc_id", "source_id", "input", "row", "split", "reason", "words", "details")
)
"""`details` hashes the rest of the row, to order exact copies and to enter the revision id.

`draw` is the hash that chose the record's split, and null where the corpus gave that.
`page_signal` is what a page itself says of opting out, as `opt_outs.page_signal` gives it.
"""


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
    held_out_inputs: tuple[str, ...] = ()
    """The labels of the inputs that are the corpus's own validation and test files."""

    def is_held_out(self, inputs: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.is_in(inputs, pa.array(self.held_out_inputs, pa.string()))


@dataclass(frozen=True)
class Part:
    """`row_offset` counts the file's records before the part.

    A `pinned` part loses no record. One of the parent's has its `shard` in place of a rows file.
    `cuts_files` hold the rows that account for text that was cut from its documents, or rewritten.
    `cuts` counts the times that it was staged again. `claims` have the duplicates of its records,
    and `verdicts` those of its own records that go. `rulings` come after those, and move a record
    to another split or remove it. With `files`, its rows have no text, but its place there.
    """

    name: str
    rows: int
    text_bytes: int
    first: int = 0
    row_offset: int = 0
    pinned: bool = False
    shard: Shard | None = None
    cuts_files: tuple[str, ...] = ()
    cuts: int = 0
    claims: tuple[Partition, ...] = ()
    verdicts: tuple[Partition, ...] = ()
    rulings: Partition | None = None
    files: tuple[UserFile, ...] = ()

    @property
    def rows_file(self) -> str:
        return f"{self.name}-{self.cuts}.rows"

    @property
    def keys_file(self) -> str:
        return f"{self.name}-{self.cuts}.keys"

    @property
    def rewrites_file(self) -> str:
        return f"{self.name}.rewrites"

    @property
    def bands_file(self) -> str:
        return f"{self.shard.key[:32] if self.shard else self.name}.bands"

    def holds(self, uids: Indexes) -> Flags:
        return (uids >= self.first) & (uids < self.first + self.rows)


class Homes:
    """Sends rows to the parts that have their records: a partition is a part's place."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._firsts = np.array([part.first for part in parts])

    def __len__(self) -> int:
        return len(self._firsts)

    def of(self, uids: Indexes) -> Indexes:
        return self._firsts.searchsorted(uids, "right") - 1

    def bound(self, rows: pa.Table, column: str = "uid") -> pa.Table:
        return rows.append_column(PARTITION, [self.of(rows[column].to_numpy())])


def at_home(parts: Sequence[Part], shuffled: Iterable[Partition]) -> list[Partition | None]:
    """What was sent to each part."""
    found = {partition.number: partition for partition in shuffled}
    return [found.get(place) for place in range(len(parts))]


def placed(part: Part, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """A part's batches with each record's `uid`, and <input>:<row> where it has no id."""
    first = part.first
    for batch in batches:
        table = pa.table(batch).append_column("uid", [np.arange(first, first + len(batch))])
        first += len(batch)
        if table["source_id"].null_count:
            row = pc.add(table["row"], part.row_offset).cast(pa.string())
            place = pc.binary_join_element_wise(table["input"], row, ":")
            ids = pc.coalesce(table["source_id"], place, table["doc_id"])
            table = table.set_column(table.schema.get_field_index("source_id"), "source_id", ids)
        yield table


def numbered(parts: Iterable[Part]) -> list[Part]:
    """The parts that hold records, pinned ones first, each knowing its first uid."""
    held = sorted((part for part in parts if part.rows), key=lambda part: not part.pinned)
    firsts = itertools.accumulate((part.rows for part in held), initial=0)
    return [replace(part, first=first) for part, first in zip(held, firsts, strict=False)]


def keys_of(job: Job, part: Part) -> Iterator[pa.Table]:
    return placed(part, job.scratch.batches(part.keys_file))


def of_shards(shards: Iterable[Shard]) -> list[Part]:
    """Shards as parts that are read where they lie."""
    return numbered(Part(s.key[:32], s.rows, s.text_bytes, shard=s) for s in shards)
