"""Export in two passes, so that a shuffle needs little memory: deal into piles, then sort each."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from dataledger import __version__
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.export import formats
from dataledger.pipeline import counting
from dataledger.pipeline.executor import Executor, started
from dataledger.pipeline.parts import by_group, scatter
from dataledger.recipe import EXPORT_FORMATS, SPLITS
from dataledger.store import revisions, tokenizers
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.revisions import Ref, Shard
from dataledger.store.scratch import scratch
from dataledger.store.shards import Shelf
from dataledger.store.tables import get_table
from dataledger.store.tokenizers import Pin
from dataledger.text.batch import offsets_of

SIDE_FILE = "dataledger.json"
_PILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Request:
    """`eod` is a token, an id or "none"; by default, the tokenizer's usual end of text."""

    out: Path
    format: str
    tokenizer: str | os.PathLike[str] | None = None
    shuffle: bool = True
    seed: int = 0
    eod: str | int | None = None


@dataclass(frozen=True)
class _Plan:
    """What the tasks share. `kind` is the type of a token id, or None to export text."""

    shelf: Shelf
    area: Area
    pin: Pin
    request: Request
    folder: Path
    kind: str | None
    ending: list[int]


def _deal(task: tuple[_Plan, Shard, int, int, int]) -> tuple[dict[int, list[int]], Any]:
    """Deal a shard, which starts at row `before` of `total`. Also returns each pile's tokens."""
    plan, shard, before, total, piles = task
    tokens = np.zeros(piles, np.int64)

    def dealt() -> Iterator[pa.Table]:
        for first, rows in plan.shelf.read(shard, formats.COLUMNS):
            if plan.request.shuffle:
                ids = zip(rows["doc_id"].to_pylist(), rows["source_id"].to_pylist(), strict=True)
                hashes = [xxh3_64_intdigest((a + b).encode(), plan.request.seed) for a, b in ids]
                keys = (np.array(hashes, np.uint64) >> 11) / 2.0**53
            else:
                keys = (before + first + np.arange(len(rows))) / total
            groups = np.minimum(keys * piles, piles - 1).astype(np.int64)
            if plan.kind:
                found = counting.loaded(plan.area, plan.pin).ids(rows["text"].to_pylist())
                ending, lengths = (
                    np.array(plan.ending, np.uint32),
                    [len(f) + len(plan.ending) for f in found],
                )
                flat = np.concatenate([piece for each in found for piece in (each, ending)])
                rows = pa.table(
                    {
                        "ids": pa.LargeListArray.from_arrays(
                            offsets_of(lengths), flat.astype(plan.kind)
                        )
                    }
                )
                np.add.at(tokens, groups, lengths)
            yield rows.append_column("key", [keys]).append_column("group", [groups])

    return scatter(plan.area, shard.name, dealt()), tokens


def _write_pile(task: tuple[_Plan, dict[str, list[int]], str, int]) -> Any:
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


def _export_split(
    executor: Executor, plan: _Plan, split: str, shards: list[Shard]
) -> dict[str, Any]:
    piles, starts = (
        math.ceil(sum(s.text_bytes for s in shards) / _PILE_BYTES),
        offsets_of([s.rows for s in shards]),
    )
    tasks = [(plan, s, int(starts[i]), int(starts[-1]), piles) for i, s in enumerate(shards)]
    dealt = executor.map(f"read {split}", _deal, tasks)
    groups = by_group(
        (shard.name, batches) for shard, (batches, _) in zip(shards, dealt, strict=True)
    )
    offsets, format = offsets_of(sum(tokens for _, tokens in dealt)), plan.request.format
    names = [f"{split}-{n:05d}-of-{len(groups):05d}.{format}" for n in range(len(groups))]
    if plan.kind:
        names = ["val.bin" if (split, format) == ("validation", "bin") else f"{split}.bin"] * len(
            groups
        )
        (plan.folder / names[0]).touch()
    writes = [
        (plan, where, n, int(offsets[g]))
        for (g, where), n in zip(groups.items(), names, strict=True)
    ]
    lengths = executor.map(f"write {split}", _write_pile, writes)
    if plan.kind and format == "megatron":
        formats.write_megatron_index(
            plan.folder / f"{split}.idx", np.concatenate(lengths), plan.kind
        )
        names.append(f"{split}.idx")
    return {"files": list(dict.fromkeys(names)), "exported": int(offsets[-1])}


def _write_all(
    store: Store, ref: Ref, plan: _Plan, executor: Executor, count: dict[str, Any]
) -> dict[str, Any]:
    shards, splits, request = revisions.shards(store, ref), {}, plan.request
    for split in SPLITS:
        if own := [shard for shard in shards if shard.split == split]:
            done, stage = _export_split(executor, plan, split, own), count["stages"][split]
            separators = stage["documents"] * len(plan.ending)
            if plan.kind and done["exported"] != stage["tokens"] + separators:
                raise LedgerError(
                    f"{split} came to {done['exported']:,} tokens, not the ledger's"
                    f" {stage['tokens']:,} and {separators:,} separators. Has the tokenizers"
                    " library changed?"
                )
            splits[split] = {
                "documents": stage["documents"],
                "tokens": stage["tokens"] + separators,
                "separators": separators,
                "files": done["files"],
            }
    facts = {
        "name": ref.name,
        "revision": ref.revision,
        "format": request.format,
        "tokenizer": plan.pin.name,
        "tokenizer_revision": plan.pin.revision,
        "hub_commit": plan.pin.hub_commit,
        "vocab_size": counting.loaded(plan.area, plan.pin).vocab_size,
        "dtype": plan.kind,
        "eod": next(iter(plan.ending), None),
        "shuffle_seed": request.seed if request.shuffle else None,
        "tokens": sum(each["tokens"] for each in splits.values()),
        "splits": splits,
        "dataledger": __version__,
    }
    (plan.folder / SIDE_FILE).write_text(json.dumps(facts, indent=1) + "\n")
    if request.format == "parquet":
        tally = get_table(store, count["tally"])
        sums = (
            tally.filter(pc.is_in(tally["fate"], pa.array(splits)))
            .group_by("license")
            .aggregate([("documents", "sum")])
        )
        licenses = {row["license"]: row["documents_sum"] for row in sums.to_pylist()}
        (plan.folder / "README.md").write_text(
            formats.card(facts, revisions.manifest(store, ref.revision), licenses), "utf-8"
        )
    return facts


def export(store: Store, ref: Ref, request: Request, execution: Execution) -> dict[str, Any]:
    """The folder appears whole or not at all. Returns what its side file says."""
    if request.format not in EXPORT_FORMATS or not 0 <= request.seed < 2**63:
        raise UsageError(f"--format must be one of {', '.join(EXPORT_FORMATS)}, and --seed from 0.")
    if request.out.exists() and (request.out.is_file() or any(request.out.iterdir())):
        raise LedgerError(f"{request.out} is not an empty folder. Name a new one.")
    if not (shards := revisions.shards(store, ref)):
        raise LedgerError(f"{ref} holds no document.")
    shelf, size = Shelf.of(store, shards[0].store), sum(shard.text_bytes for shard in shards)
    folder = request.out.with_name(f".{request.out.name}.{uuid.uuid4().hex[:8]}.draft")
    with scratch(store, shelf) as work:
        pin = tokenizers.chosen(store, ref.revision, request.tokenizer)
        count = counting.ensure_count(store, ref, pin, execution)
        counting.share_tokenizer(store, pin, work.shared)
        kind, ending = None, []
        if request.format in ("bin", "megatron"):
            tokenizer, eod = (
                counting.loaded(work.shared, pin),
                None if request.eod is None else str(request.eod),
            )
            kind = formats.id_type(request.format, tokenizer.vocab_size)
            ending = [] if eod == "none" else [tokenizer.end_of_document(eod)]
        folder.mkdir(parents=True)
        try:
            with started(execution, size, __name__) as executor:
                facts = _write_all(
                    store,
                    ref,
                    _Plan(shelf, work.shared, pin, request, folder, kind, ending),
                    executor,
                    count,
                )
            folder.replace(request.out)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if "test" in facts["splits"]:
            store.journal.commit(
                lambda: [revisions.access(f"{ref.name}:test", f"export to {request.out}", ref)]
            )
    return facts
