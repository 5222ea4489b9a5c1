"""Write: staged rows and their verdicts into shards."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor, grouped
from dataledger.model.constants import REMOVED, TAKEN_DOWN
from dataledger.model.manifest import Pin, Shard
from dataledger.model.user_files import UserFile
from dataledger.staging.counting import MOST_DOMAINS, TALLY, ShardCounter, Tally, domains_a_shard
from dataledger.staging.parts import ROWS, Job, Part, placed
from dataledger.staging.score_tables import score_rows
from dataledger.staging.verdicts import judged, judged_rows
from dataledger.store.shards import DOCUMENTS, ShardFiles, ShardWriter, conformed, rows_where
from dataledger.text.kernel import Flags

_SMALLEST_SHARD, _LARGEST_SHARD = 32 << 20, 1 << 30
_AIM_SHARDS = 1024
_MOST_ROWS = 1_000_000


class Written(NamedTuple):
    """New shards, their tally, and the scratch files of their documents' scores."""

    shards: list[Shard]
    tally: pa.Table
    score_files: tuple[str, ...] = ()


def forgotten(rows: pa.Table, which: pa.ChunkedArray | Flags) -> pa.Table:
    """The rows, some of them without their text and their other fields."""
    for name in {"text", "meta", "url", "place"}.intersection(rows.schema.names):
        left = pc.if_else(which, None, rows[name])
        rows = rows.set_column(rows.schema.get_field_index(name), name, left)
    return rows


def write_rows(
    shard_files: ShardFiles,
    pin: Pin,
    tables: Iterable[pa.Table],
    domains: int = MOST_DOMAINS,
    *,
    forget: bool = False,
    files: Sequence[UserFile] = (),
) -> Written:
    """Write rows that have `tokens` to the shard of their split or, given a `reason`, REMOVED.

    With `forget`, a removed row is counted, but its text and its other fields are not kept.
    Those of one that was taken down never are. Rows that lie in the user's `files` stay there.
    """
    with ExitStack() as cleanup:
        writers: dict[str, tuple[ShardWriter, Tally]] = {}
        for table in tables:
            homes = pc.if_else(table["reason"].is_valid(), REMOVED, table["split"])
            for home in pc.unique(homes).to_pylist():
                if home not in writers:
                    writers[home] = (
                        ShardWriter(shard_files, home, pin.revision, cleanup, files),
                        Tally(home),
                    )
                rows = rows_where(table, pc.equal(homes, home))
                private = pc.or_(forget, pc.is_in(rows["reason"], pa.array([TAKEN_DOWN])))
                writers[home][0].write(forgotten(rows, private) if home == REMOVED else rows)
                writers[home][1].add(rows)
        finished = [(writer.finish(), tally) for _, (writer, tally) in sorted(writers.items())]
        return merged(Written([shard], tally.of(shard, domains)) for shard, tally in finished)


def merged(written: Iterable[Written]) -> Written:
    pieces = list(written)
    tally = pa.concat_tables([TALLY.empty_table(), *(piece.tally for piece in pieces)])
    scores = tuple(name for piece in pieces for name in piece.score_files)
    return Written([shard for piece in pieces for shard in piece.shards], tally, scores)


def _write(job: Job, parts: list[Part], domains: int) -> Written:
    scores: list[pa.Table] = []

    def tables() -> Iterator[pa.Table]:
        for rows in (rows for part in parts for rows in judged_rows(job, part)):
            if rows["scores"].null_count < len(rows):
                kept = rows.select(["doc_id", "source_id", "scores"]).filter(
                    rows["reason"].is_null()
                )
                scores.append(score_rows(kept))
            yield rows
        for part in parts:
            for name in part.cuts_files:
                yield from placed(part, job.scratch.batches(name))

    forget = bool(job.chain and job.chain.forgets)
    files = list(dict.fromkeys(file for part in parts for file in part.files))
    written = write_rows(
        job.shard_files, job.tokenizer, tables(), domains, forget=forget, files=files
    )
    if not scores:
        return written
    job.scratch.write_table(name := f"{parts[0].name}.scores", pa.concat_tables(scores))
    return written._replace(score_files=(name,))


def write(executor: Executor, job: Job, parts: Sequence[Part]) -> Written:
    """Shards grow with the corpus, from 32 MiB of text to 1 GiB or about a million records."""
    size = sum(part.text_bytes for part in parts) / _AIM_SHARDS
    size = min(max(size, _SMALLEST_SHARD), _LARGEST_SHARD)
    groups = grouped(parts, lambda part: max(part.text_bytes / size, part.rows / _MOST_ROWS), 1)
    sizes = [sum(part.text_bytes for part in group) for group in groups]
    tasks = [partial(_write, job, group, domains_a_shard(4 * len(groups))) for group in groups]
    return merged(executor.map("write shards", tasks, sizes))


def _write_again(job: Job, part: Part) -> Written:
    assert part.shard
    counter = ShardCounter(job.shard_files, job.scratch, job.tokenizer)
    stored = (conformed(rows, ROWS) for _, rows in counter.read(part.shard, DOCUMENTS.names))
    batches = (batch for rows in stored for batch in rows.to_batches())
    return write_rows(job.shard_files, job.tokenizer, judged(part, placed(part, batches)))


def write_again(executor: Executor, job: Job, parts: Sequence[Part]) -> Written:
    """The shards that take the place of stored parts, some of whose documents have a ruling."""
    return merged(
        executor.map("write shards", [partial(_write_again, job, part) for part in parts])
    )
