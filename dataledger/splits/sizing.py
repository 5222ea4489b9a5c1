"""--held-out-tokens: fill each held-out split with the documents that have the lowest draws."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.errors import UsageError, option
from dataledger.staging.parts import Job, Part
from dataledger.staging.verdicts import kept_documents

_STAGE = "size held-out splits"
_COLUMNS = ["draw", "tokens"]
_SPARE = 4
"""The candidates hold this many times the tokens that are wanted, since some do not fit or leak."""
_LEAST_DRAWS = 256
_MOST_HELD_OUT = 0.5


def _lowest(rows: pa.Table, tokens: int) -> pa.Table:
    """The rows with the lowest draws that hold so many tokens. Equal draws stay together."""
    draws, groups = np.unique(rows["draw"].to_numpy(), return_inverse=True)
    sizes = np.minimum(np.bincount(groups, rows["tokens"].to_numpy()), tokens / _LEAST_DRAWS)
    last = np.cumsum(sizes).searchsorted(tokens)
    return rows.filter(groups <= last) if last < len(draws) else rows


def _candidates(job: Job, part: Part, tokens: int) -> tuple[pa.Table | None, int]:
    """A part's candidates, and all the tokens that it could give."""
    if not (tables := list(kept_documents(job, part, _COLUMNS))):
        return None, 0
    rows = pa.concat_tables(tables)
    rows = rows.filter(rows["draw"].is_valid())
    return _lowest(rows, tokens), pc.sum(rows["tokens"], min_count=0).as_py()


def candidates(executor: Executor, job: Job, parts: Sequence[Part], wanted: int) -> pa.Table:
    """The uid, draw and tokens of the documents from which `wanted` tokens in all are chosen."""
    found = pa.schema({"draw": pa.uint64(), "tokens": pa.int64(), "uid": pa.int64()}).empty_table()
    tasks = [partial(_candidates, job, part, _SPARE * wanted) for part in parts]
    total = 0
    with executor.stage(_STAGE):
        for _, (rows, tokens) in executor.flow(_STAGE, tasks):
            total += tokens
            found = _lowest(pa.concat_tables([found, rows]), _SPARE * wanted) if rows else found
    if wanted > _MOST_HELD_OUT * total:
        raise UsageError(
            f"{option('--held-out-tokens')} would hold out {wanted:,} of the {total:,} tokens,"
            " which is more than half. Ask for fewer."
        )
    return found


def chosen(rows: pa.Table, targets: Mapping[str, int]) -> pa.Table:
    """The candidates that fill each `split` up to its target. What does not fit is passed over.

    Each draw belongs to one split, so a larger target keeps most of a smaller one's documents.
    """
    draws, groups = np.unique(rows["draw"].to_numpy(), return_inverse=True)
    sizes = np.bincount(groups, rows["tokens"].to_numpy()).tolist()
    names, room = list(targets), dict(targets)
    splits: list[str | None] = []
    for draw, size in zip(draws.tolist(), sizes, strict=True):
        split = names[draw % len(names)]
        splits.append(split if (fits := size <= room[split]) else None)
        room[split] -= size * fits
    return rows.append_column("split", pa.array(splits, pa.string()).take(groups)).drop_null()
