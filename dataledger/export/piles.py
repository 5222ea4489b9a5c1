"""Write one split in two passes, so that a shuffle needs little memory: deal piles, sort each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.export import formats
from dataledger.pipeline import counting
from dataledger.pipeline.executor import Executor
from dataledger.pipeline.parts import by_group, scatter
from dataledger.store.area import Area
from dataledger.store.revisions import Shard
from dataledger.store.shards import Shelf
from dataledger.store.tokenizers import Pin
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Floats

_PILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Plan:
    """What the tasks share. `kind` is the type of a token id, or None to export text.

    `ending` follows each document's ids. With no `seed`, the documents keep their order.
    """

    shelf: Shelf
    area: Area
    pin: Pin
    format: str
    folder: Path
    kind: str | None
    ending: list[int]
    seed: int | None


def _shuffled(rows: pa.Table, seed: int) -> Floats:
    """A key from 0 to 1 for each document, which depends on nothing but it and the seed."""
    ids = zip(rows["doc_id"].to_pylist(), rows["source_id"].to_pylist(), strict=True)
    hashes = np.array([xxh3_64_intdigest((a + b).encode(), seed) for a, b in ids], np.uint64)
    return (hashes >> 11) / 2.0**53


def _encoded(plan: Plan, rows: pa.Table) -> pa.Array:
    found = counting.loaded(plan.area, plan.pin).ids(rows["text"].to_pylist())
    ending = np.array(plan.ending, np.uint32)
    flat = np.concatenate([piece for each in found for piece in (each, ending)])
    offsets = offsets_of([len(each) + len(ending) for each in found])
    return pa.LargeListArray.from_arrays(offsets, flat.astype(plan.kind))


def _deal(task: tuple[Plan, Shard, int, int, int]) -> tuple[dict[int, list[int]], Any]:
    """Deal a shard, which starts at row `before` of `total`. Also returns each pile's tokens."""
    plan, shard, before, total, piles = task
    tokens = np.zeros(piles, np.int64)

    def dealt() -> Iterator[pa.Table]:
        for first, rows in plan.shelf.read(shard, formats.COLUMNS):
            places = (before + first + np.arange(len(rows))) / total
            keys = places if plan.seed is None else _shuffled(rows, plan.seed)
            groups = np.minimum(keys * piles, piles - 1).astype(np.int64)
            if plan.kind:
                rows = pa.table({"ids": (ids := _encoded(plan, rows))})
                np.add.at(tokens, groups, ids.value_lengths().to_numpy())
            yield rows.append_column("key", [keys]).append_column("group", [groups])

    return scatter(plan.area, shard.name, dealt()), tokens


def _write_pile(task: tuple[Plan, dict[str, list[int]], str, int]) -> Any:
    """Write a file of documents, or tokens from place `start` of one. Returns their lengths."""
    plan, where, name, start = task
    batches = [
        batch for file, only in where.items() for batch in plan.area.batches(file, only=only)
    ]
    rows = pa.Table.from_batches(batches).sort_by("key")
    if not plan.kind:
        return formats.write_documents(plan.folder / name, rows)
    ids = rows["ids"].combine_chunks()
    with (plan.folder / name).open("r+b") as file:
        file.seek(start * np.dtype(plan.kind).itemsize)
        file.write(ids.flatten().to_numpy())
    return ids.value_lengths().to_numpy()


def write_split(
    executor: Executor, plan: Plan, split: str, shards: list[Shard]
) -> tuple[list[str], int]:
    """Returns the names of the files, and the token ids written."""
    piles = math.ceil(sum(shard.text_bytes for shard in shards) / _PILE_BYTES)
    starts = offsets_of([shard.rows for shard in shards]).tolist()
    tasks = [(plan, shard, starts[i], starts[-1], piles) for i, shard in enumerate(shards)]
    batches, tokens = zip(*executor.map(f"read {split}", _deal, tasks), strict=True)
    groups = by_group(zip((shard.name for shard in shards), batches, strict=True))
    offsets = offsets_of(sum(tokens)).tolist()
    names = [f"{split}-{n:05d}-of-{len(groups):05d}.{plan.format}" for n in range(len(groups))]
    if plan.kind:
        stem = "val" if (split, plan.format) == ("validation", "bin") else split
        names = [f"{stem}.bin"] * len(groups)
        (plan.folder / names[0]).touch()
    writes = [(plan, groups[g], name, offsets[g]) for g, name in zip(groups, names, strict=True)]
    lengths = executor.map(f"write {split}", _write_pile, writes)
    if plan.kind and plan.format == "megatron":
        names.append(f"{split}.idx")
        formats.write_megatron_index(plan.folder / names[-1], np.concatenate(lengths), plan.kind)
    return list(dict.fromkeys(names)), offsets[-1]
