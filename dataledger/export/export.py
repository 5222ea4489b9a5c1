"""An export: every split's files, checked against the ledger's count, and a side file."""

import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dataledger import __version__
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.export import formats, piles
from dataledger.export.piles import Plan
from dataledger.pipeline import counting
from dataledger.pipeline.executor import Executor, started
from dataledger.recipe import EXPORT_FORMATS, SPLITS
from dataledger.store import revisions, tokenizers
from dataledger.store.folder import Store
from dataledger.store.revisions import Ref, Shard
from dataledger.store.scratch import scratch
from dataledger.store.shards import Shelf
from dataledger.store.tables import get_table

SIDE_FILE = "dataledger.json"


@dataclass(frozen=True)
class Request:
    """`eod` is a token, an id or "none"; by default, the tokenizer's usual end of text."""

    out: Path
    format: str
    tokenizer: str | os.PathLike[str] | None = None
    shuffle: bool = True
    seed: int = 0
    eod: str | int | None = None


def _split_facts(
    executor: Executor, plan: Plan, split: str, shards: list[Shard], counts: dict[str, int]
) -> dict[str, Any]:
    files, exported = piles.write_split(executor, plan, split, shards)
    separators = counts["documents"] * len(plan.ending)
    if plan.kind and exported != counts["tokens"] + separators:
        raise LedgerError(
            f"{split} came to {exported:,} tokens, not the ledger's {counts['tokens']:,} and "
            f"{separators:,} separators. Has the tokenizers library changed?"
        )
    tokens = {"tokens": counts["tokens"] + separators, "separators": separators}
    return {"documents": counts["documents"], **tokens, "files": files}


def _licenses(tally: pa.Table, splits: list[str]) -> dict[str | None, int]:
    kept = tally.filter(pc.is_in(tally["fate"], pa.array(splits)))
    sums = kept.group_by("license").aggregate([("documents", "sum")])
    return {row["license"]: row["documents_sum"] for row in sums.to_pylist()}


def _write_all(
    store: Store, ref: Ref, plan: Plan, executor: Executor, count: dict[str, Any]
) -> dict[str, Any]:
    shards, splits = revisions.shards(store, ref), {}
    for split in SPLITS:
        if own := [shard for shard in shards if shard.split == split]:
            splits[split] = _split_facts(executor, plan, split, own, count["stages"][split])
    facts = {
        "name": ref.name,
        "revision": ref.revision,
        "format": plan.format,
        "tokenizer": plan.pin.name,
        "tokenizer_revision": plan.pin.revision,
        "hub_commit": plan.pin.hub_commit,
        "vocab_size": counting.loaded(plan.area, plan.pin).vocab_size,
        "dtype": plan.kind,
        "eod": next(iter(plan.ending), None),
        "shuffle_seed": plan.seed,
        "tokens": sum(each["tokens"] for each in splits.values()),
        "splits": splits,
        "dataledger": __version__,
    }
    (plan.folder / SIDE_FILE).write_text(json.dumps(facts, indent=1) + "\n")
    if plan.format == "parquet":
        licenses = _licenses(get_table(store, count["tally"]), list(splits))
        card = formats.card(facts, revisions.lineage(store, ref.revision), licenses)
        (plan.folder / "README.md").write_text(card, "utf-8")
    if plan.format == "bin":
        formats.prepare_nanogpt(plan.folder, facts["vocab_size"], list(splits))
    return facts


def export(store: Store, ref: Ref, request: Request, execution: Execution) -> dict[str, Any]:
    """The folder appears whole or not at all. Returns what its side file says."""
    if request.format not in EXPORT_FORMATS or not 0 <= request.seed < 2**63:
        raise UsageError(f"--format must be one of {', '.join(EXPORT_FORMATS)}, and --seed from 0.")
    store.refuse_inside(request.out)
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
            tokenizer = counting.loaded(work.shared, pin)
            eod = tokenizers.end_token(pin) if request.eod is None else request.eod
            kind = formats.id_type(request.format, tokenizer.vocab_size)
            ending = [] if eod == "none" else [tokenizer.end_of_document(eod)]
        seed = request.seed if request.shuffle else None
        plan = Plan(shelf, work.shared, pin, request.format, folder, kind, ending, seed)
        folder.mkdir(parents=True)
        try:
            with started(execution, size, piles.__name__) as executor:
                facts = _write_all(store, ref, plan, executor, count)
            folder.replace(request.out)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if "test" in facts["splits"]:
            use = revisions.access(f"{ref.name}:test", f"export to {request.out}", ref)
            revisions.log_access(store, [use])
    return facts
