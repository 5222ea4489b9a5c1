"""An export: every split's files, checked against the ledger's count, and a side file."""

import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dataledger.datasets import counting
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.export import formats, splits
from dataledger.datasets.export.splits import ExportJob
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.lazy import pl
from dataledger.model.constants import EXPORT_FORMATS, SPLITS
from dataledger.model.events import AccessEvent, CountEvent
from dataledger.model.manifest import Counts, Ref, Shard
from dataledger.model.results import Export, ExportedSplit
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.tables import get_table
from dataledger.version import __version__

SIDE_FILE = "dataledger.json"


@dataclass(frozen=True)
class ExportSpec:
    """`eod` is a token, an id or "none"; by default, the tokenizer's usual end of text."""

    out: Path
    format: str
    tokenizer: str | os.PathLike[str] | None
    shuffle: bool
    seed: int
    eod: str | int | None


def _exported(
    executor: Executor, job: ExportJob, split: str, shards: list[Shard], counts: Counts
) -> ExportedSplit:
    names, exported = splits.write_split(executor, job, split, shards)
    separators = counts["documents"] * len(job.ending)
    tokens = (counts["tokens"] or 0) + separators
    if job.dtype and exported != tokens:
        raise LedgerError(
            f"{split} came to {exported:,} tokens, not the ledger's {counts['tokens']:,} and "
            f"{separators:,} separators. Has the tokenizers library changed?"
        )
    return ExportedSplit(
        documents=counts["documents"], tokens=tokens, separators=separators, files=names
    )


def _licenses(tally: pa.Table, exported: list[str]) -> dict[str | None, int]:
    kept = pl.DataFrame(tally).filter(pl.col("fate").is_in(exported))
    return dict(kept.group_by("license", maintain_order=True).agg(pl.sum("documents")).rows())


def _write_all(
    store: Store, ref: Ref, job: ExportJob, executor: Executor, count: CountEvent
) -> Export:
    shards, pin, exported = revisions.shards(store, ref), job.counter.pin, {}
    for split in SPLITS:
        if own := [shard for shard in shards if shard.split == split]:
            exported[split] = _exported(executor, job, split, own, count.stages[split])
    facts = Export(
        name=ref.name,
        revision=ref.revision,
        format=job.format,
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        hub_commit=pin.hub_commit,
        vocab_size=job.counter.tokenizer.vocab_size,
        dtype=job.dtype,
        eod=next(iter(job.ending), None),
        shuffle_seed=job.seed,
        tokens=sum(each["tokens"] for each in exported.values()),
        splits=exported,
        dataledger=__version__,
    )
    (job.out / SIDE_FILE).write_text(json.dumps(facts, indent=1) + "\n")
    if job.format == "parquet":
        licenses = _licenses(get_table(store, count.tally), list(exported))
        card = formats.card(facts, revisions.lineage(store, ref.revision), licenses)
        (job.out / "README.md").write_text(card, "utf-8")
    if job.format == "bin":
        formats.prepare_nanogpt(job.out, facts["vocab_size"], list(exported))
    return facts


def _job(spec: ExportSpec, counter: ShardCounter, draft: Path) -> ExportJob:
    dtype, ending = None, []
    if spec.format in ("bin", "megatron"):
        eod = tokenizers.end_token(counter.pin) if spec.eod is None else spec.eod
        dtype = formats.id_type(spec.format, counter.tokenizer.vocab_size)
        ending = [] if eod == "none" else [counter.tokenizer.end_of_document(eod)]
    return ExportJob(
        counter, spec.format, draft, dtype, ending, spec.seed if spec.shuffle else None
    )


def export(store: Store, ref: Ref, spec: ExportSpec, execution: Execution) -> Export:
    """The folder appears whole or not at all."""
    if spec.format not in EXPORT_FORMATS or not 0 <= spec.seed < 2**63:
        raise UsageError(f"--format must be one of {', '.join(EXPORT_FORMATS)}, and --seed from 0.")
    store.refuse_inside(spec.out)
    if spec.out.exists() and (spec.out.is_file() or any(spec.out.iterdir())):
        raise LedgerError(f"{spec.out} is not an empty folder. Name a new one.")
    if not (shards := revisions.shards(store, ref)):
        raise LedgerError(f"{ref} holds no document.")
    draft = spec.out.with_name(f".{spec.out.name}.{uuid.uuid4().hex[:8]}.draft")
    with store.writing():
        pin = tokenizers.chosen(store, ref.revision, spec.tokenizer)
        count = counting.ensure_count(store, ref, pin, execution)
        with counting.counting_pass(store, shards, pin, execution, splits.__name__) as (
            executor,
            counter,
            _,
        ):
            job = _job(spec, counter, draft)
            draft.mkdir(parents=True)
            try:
                facts = _write_all(store, ref, job, executor, count)
                draft.replace(spec.out)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        if "test" in facts["splits"]:
            use = AccessEvent.of(f"{ref.name}:test", f"export to {spec.out}", ref)
            revisions.log_access(store, [use])
    return facts
