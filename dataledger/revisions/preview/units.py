"""The pieces of the input that a preview reads, each standing for some that it does not."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from dataledger.model.manifest import Shard
from dataledger.readers import block_count
from dataledger.readers.source import BLOCK_BYTES, Source
from dataledger.readers.tokens.layouts import Decoding
from dataledger.revisions.derive.restaging import restaged_rows
from dataledger.revisions.ingest.inputs import Input
from dataledger.revisions.ingest.parts import batches_of, reads_of
from dataledger.revisions.preview.matches import Matches
from dataledger.staging import counting
from dataledger.staging.measure import Measured, Read, measure
from dataledger.staging.parts import Job
from dataledger.staging.score_tables import Columns, SharedScores
from dataledger.store.shards import DOCUMENTS
from dataledger.text.kernel import Flags, Floats, Hashes, Indexes

MOST_BYTES = 512 << 20
"""About how much text is read. Beyond that, files and blocks are taken at even steps."""
_MOST_BLOCKS = 4


class Listing(NamedTuple):
    """Each record's bytes, hash of its text and hash of its source; and the share that was read."""

    sizes: Indexes
    texts: Hashes
    sources: Hashes
    share: float
    matches: Matches


def _listing(texts: Iterable[tuple[str, str | None]]) -> Listing:
    rows = []
    for text, source in texts:
        data = text.encode(errors="surrogatepass")
        rows.append((len(data), xxh3_64_intdigest(data), xxh3_64_intdigest(ascii(source).encode())))
    sizes, hashes, sources = np.array(rows, np.uint64).reshape(-1, 3).T
    return Listing(sizes.astype(np.int64), hashes, sources, 1, Matches())


class Unit(Protocol):
    def listing(self, job: Job) -> Listing: ...

    def batches(self, job: Job, rows: Indexes) -> Iterator[Callable[[], Measured]]: ...


@dataclass(frozen=True)
class _Watched(Source):
    """A file that tells how far it has been read."""

    streams: list[BinaryIO] = field(default_factory=list)

    def raw(self) -> BinaryIO:
        self.streams.append(super().raw())
        return self.streams[-1]


@dataclass(frozen=True)
class FileUnit:
    """With `most_blocks`, that many at even steps, or the first if the file cannot seek."""

    input: Input
    most_blocks: int | None

    def _reads(self, job: Job, shares: list[float]) -> Iterator[Read]:
        """`shares` ends with the share of the file that was read."""
        watched = _Watched(**vars(self.input.file))
        each, most = replace(self.input, file=watched), self.most_blocks
        count = block_count(each.file, each.options) if most else None
        stride = math.ceil(count / most) if count and most else 1
        for number, block in enumerate(itertools.islice(each.read(), None, None, stride)):
            if not count and number == most:
                place = max(
                    (s.tell() for s in watched.streams if not s.closed), default=watched.size
                )
                shares.append(number / (number + 1) * place / watched.size)
                return
            yield from reads_of(job.recipe, each, [block], False)
        shares.append(math.ceil(count / stride) / count if count else 1)

    def listing(self, job: Job) -> Listing:
        shares: list[float] = []
        matches = Matches()

        def texts() -> Iterator[tuple[str, str | None]]:
            for batch in batches_of(self._reads(job, shares)):
                if job.recipe.pii != "off":
                    matches.scan(batch)
                yield from ((read.document.text, read.document.source) for read in batch)

        return _listing(texts())._replace(share=shares[-1], matches=matches)

    def batches(self, job: Job, rows: Indexes) -> Iterator[Callable[[], Measured]]:
        wanted = set(rows.tolist())
        reads = enumerate(itertools.islice(self._reads(job, []), int(rows[-1]) + 1))
        for batch in batches_of(read for row, read in reads if row in wanted):
            yield partial(measure, job, batch, Counter())


@dataclass(frozen=True)
class ShardUnit:
    """`failing` are its rows that --where leaves out."""

    shard: Shard
    scores: SharedScores
    failing: Indexes

    def listing(self, job: Job) -> Listing:
        tables = (rows for _, rows in job.shard_files.read(self.shard, ["text", "source"]))
        return _listing(
            pair for rows in tables for pair in zip(*rows.to_pydict().values(), strict=True)
        )

    def batches(self, job: Job, rows: Indexes) -> Iterator[Callable[[], Measured]]:
        scores = self.scores.columns(self.shard)
        for first, table in job.shard_files.read(self.shard, DOCUMENTS.names, rows):
            own = rows[(rows >= first) & (rows < first + len(table))]
            earlier = {name: values[own] for name, values in scores.items()}
            yield partial(
                _restaged, job, table.take(own - first), earlier, np.isin(own, self.failing)
            )


def _restaged(job: Job, rows: pa.Table, scores: Columns, fails: Flags) -> Measured:
    counted = counting.with_tokens(rows, counting.loaded(job.scratch, job.tokenizer))
    made = restaged_rows(job, counted, scores, Counter())
    left_out = pa.array([None, "derived"]).take(fails.astype(np.int8))
    reasons = pc.coalesce(made.rows["reason"], left_out)
    return made._replace(rows=made.rows.drop_columns("reason").append_column("reason", reasons))


def spread(weights: Sequence[float] | Floats, count: float) -> tuple[Indexes, Floats]:
    """About `count` places at even steps along the weights, each with its chance of being taken."""
    sizes, chances = np.maximum(weights, 1.0), np.zeros(len(weights))
    while (free := chances < 1).any():
        chances[free] = sizes[free] * (count - (~free).sum()) / sizes[free].sum()
        if not (chances[free] >= 1).any():
            break
    chances = chances.clip(max=1)
    taken = np.flatnonzero(np.diff(np.floor(np.cumsum([0.5, *chances]))))
    return taken, chances[taken]


def file_units(inputs: Sequence[Input], decoding: Decoding) -> list[tuple[Unit, float]]:
    """Each with its chance of having been chosen."""
    weights = [each.weight for each in inputs]
    if sum(weights) <= 2 * MOST_BYTES:
        return [(FileUnit(each.laid_out(decoding), None), 1) for each in inputs]
    typical = min(sum(weights) / len(weights), _MOST_BLOCKS * BLOCK_BYTES)
    taken, chances = spread(weights, MOST_BYTES / typical)
    blocks = max(_MOST_BLOCKS, MOST_BYTES // BLOCK_BYTES // len(taken))
    return [
        (FileUnit(inputs[i].laid_out(decoding), blocks), chance)
        for i, chance in zip(taken, chances, strict=True)
    ]
