"""An export: every split's files, checked against the ledger's count, and a side file."""

import json
import os
import re
import shutil
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.export import formats, splits
from dataledger.export.drawing import draw
from dataledger.export.splits import ExportJob, WrittenSplit
from dataledger.lazy import pl
from dataledger.model.constants import EXPORT_FORMATS, SIDE_FILE, SPLITS
from dataledger.model.events import AccessEvent, ExportEvent
from dataledger.model.manifest import Counts, MixturePlan, Ref, Shard
from dataledger.model.results import Blend, Export, ExportedPart, ExportedSplit
from dataledger.model.values import storable
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.storage import files
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.version import __version__


@dataclass(frozen=True)
class ExportSpec:
    """`eod` is a token, an id or "none"; by default, the tokenizer's usual end of text."""

    out: Path
    format: str
    tokenizer: str | os.PathLike[str] | None
    shuffle: bool
    seed: int
    eod: str | int | None
    context_length: int | None = None
    by_part: bool = False


def _exported(job: ExportJob, split: str, written: WrittenSplit, counts: Counts) -> ExportedSplit:
    separators = counts["documents"] * len(job.ending)
    tokens = (counts["tokens"] or 0) + separators
    if job.dtype and written.ids != tokens:
        raise LedgerError(
            f"{split} came to {written.ids:,} tokens, not the ledger's {counts['tokens']:,} and "
            f"{separators:,} separators. Has the tokenizers library changed?"
        )
    return ExportedSplit(
        documents=counts["documents"], tokens=tokens, separators=separators, files=written.files
    )


@dataclass
class _Contents:
    splits: dict[str, ExportedSplit] = field(default_factory=dict)
    parts: dict[str, ExportedPart] = field(default_factory=dict)
    train: WrittenSplit | None = None


def _write_splits(
    executor: Executor,
    job: ExportJob,
    shards: list[Shard],
    tally: pa.Table,
    plan: MixturePlan | None,
) -> _Contents:
    """With a `plan`, train is drawn by it."""
    keys = pa.array([shard.key for shard in shards])
    stages, contents = counting.stages(tally.filter(pc.is_in(tally["shard"], keys))), _Contents()
    for split in (split for split in SPLITS if stages[split]["documents"]):
        own, drawn, counts = (
            [shard for shard in shards if shard.split == split],
            None,
            stages[split],
        )
        if plan and split == "train":
            own, drawn, contents.parts = draw(executor, job, plan, own)
            parts = contents.parts.values()
            counts = Counts(
                documents=sum(p["documents"] for p in parts),
                tokens=sum(p["tokens"] for p in parts),
                bytes=None,
            )
        written = splits.write_split(executor, job, split, own, drawn)
        contents.splits[split] = _exported(job, split, written, counts)
        contents.train = written if split == "train" else contents.train
    if job.format == "bin":
        formats.prepare_nanogpt(job.out, job.counter.tokenizer.vocab_size, list(contents.splits))
    return contents


def _write_parts(
    executor: Executor, job: ExportJob, shards: list[Shard], tally: pa.Table, plan: MixturePlan
) -> tuple[_Contents, Blend]:
    """A folder for each part, with each of its documents once: the trainer does the repeating."""
    contents, folders = _Contents(), []
    for number, part in enumerate(plan.parts, 1):
        folders.append(folder := f"{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', part.name)[:100]}")
        (job.out / folder).mkdir()
        own = [shard for shard in shards if shard.part == part.name]
        written = _write_splits(
            executor, replace(job, out=job.out / folder), own, tally, None
        ).splits
        for split, each in written.items():
            each["files"] = [f"{folder}/{name}" for name in each["files"]]
            total = contents.splits.setdefault(
                split, ExportedSplit(documents=0, tokens=0, separators=0, files=[])
            )
            total["documents"] += each["documents"]
            total["tokens"] += each["tokens"]
            total["separators"] += each["separators"]
            total["files"] += each["files"]
        contents.parts[part.name] = ExportedPart(
            revision=part.revision,
            weight=part.weight,
            documents=written["train"]["documents"],
            tokens=part.unique_tokens,
            splits=written,
        )
    rates = [
        p["weight"] * (1 if job.context_length else p["documents"] / p["tokens"])
        for p in contents.parts.values()
    ]
    paths = [
        [repr(part.weight), f"{folder}/train"]
        for part, folder in zip(plan.parts, folders, strict=True)
    ]
    return contents, Blend(
        megatron_data_path=[word for pair in paths for word in pair]
        if job.format == "megatron"
        else [],
        data_dirs=folders,
        probabilities=[rate / sum(rates) for rate in rates],
    )


def _licenses(tally: pa.Table, exported: list[str]) -> dict[str | None, int]:
    kept = pl.DataFrame(tally).filter(pl.col("fate").is_in(exported))
    return dict(kept.group_by("license", maintain_order=True).agg(pl.sum("documents")).rows())


def _write_all(
    store: Store, ref: Ref, job: ExportJob, executor: Executor, by_part: bool
) -> tuple[Export, WrittenSplit | None]:
    shards, pin = revisions.shards(store, ref), job.counter.pin
    tally = counting.tally_of(executor, store, job.counter, ref, shards)
    manifest, blend = revisions.manifest(store, ref.revision), None
    if by_part and manifest.mixture:
        contents, blend = _write_parts(executor, job, shards, tally, manifest.mixture)
    else:
        contents = _write_splits(executor, job, shards, tally, manifest.mixture)
    exported = contents.splits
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
        export_id="",
        context_length=job.context_length,
    )
    facts["export_id"] = files.sha256(files.canonical(facts))[:16]
    if contents.parts:
        facts["parts"] = contents.parts
    if blend:
        facts["blend"] = blend
    (job.out / SIDE_FILE).write_text(json.dumps(facts, indent=1) + "\n")
    if job.format == "parquet" and not blend:
        sources = [each for lineage in revisions.lineages(store, ref.revision) for each in lineage]
        card = formats.card(facts, manifest, sources, _licenses(tally, list(exported)))
        (job.out / "README.md").write_text(card, "utf-8")
    return facts, contents.train


def _event(store: Store, facts: Export, out: Path, train: WrittenSplit | None) -> ExportEvent:
    made = train.indexes if train else []
    index = [store.put("tables", folder.read(name), "parquet") for folder, name in made]
    return ExportEvent(
        export_id=facts["export_id"],
        revision=facts["revision"],
        name=facts["name"],
        path=storable(out),
        format=facts["format"],
        tokens=facts["tokens"],
        context_length=facts["context_length"],
        index_starts=train.starts if train and index else [],
        files=index,
    )


def _job(spec: ExportSpec, counter: ShardCounter, draft: Path) -> ExportJob:
    dtype, ending = None, []
    if spec.format in ("bin", "megatron") or spec.context_length:
        eod = tokenizers.end_token(counter.pin) if spec.eod is None else spec.eod
        dtype = formats.id_type(spec.format, counter.tokenizer.vocab_size)
        ending = [] if eod == "none" else [counter.tokenizer.end_of_document(eod)]
    return ExportJob(
        counter,
        spec.format,
        draft,
        dtype,
        ending,
        spec.seed if spec.shuffle else None,
        spec.context_length,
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
        manifest = revisions.manifest(store, ref.revision)
        if spec.by_part and (ref.split or not manifest.mixture):
            raise UsageError("--by-part takes a whole mixture.")
        if manifest.mixture and pin.revision != manifest.tokenizer.revision:
            raise UsageError(
                f"{ref} was planned in the tokens of {manifest.tokenizer.name}. Make it again with"
                " `dataledger mix --tokenizer`."
            )
        counting.ensure_count(store, ref, pin, execution)
        with counting.counting_pass(store, shards, pin, execution, splits.__name__) as (
            executor,
            counter,
        ):
            job = _job(spec, counter, draft)
            draft.mkdir(parents=True)
            try:
                facts, train = _write_all(store, ref, job, executor, spec.by_part)
                if store.writable:  # First, so that no export is there which a takedown would miss.
                    event = _event(store, facts, spec.out, train)
                    store.journal.commit(
                        lambda: [] if event in store.journal.events(ExportEvent) else [event]
                    )
                draft.replace(spec.out)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        if "test" in facts["splits"]:
            use = AccessEvent.of(f"{ref.name}:test", f"export to {spec.out}", ref)
            revisions.log_access(store, [use])
    return facts
