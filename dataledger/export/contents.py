"""An export's files: each split as its revision gives it, checked against the ledger's count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError
from dataledger.export import formats, splits
from dataledger.export.drawing import Drawing, draw
from dataledger.export.splits import Drawn, ExportJob, WrittenSplit
from dataledger.model.constants import HELD_OUT, SPLITS
from dataledger.model.manifest import Counts, Shard
from dataledger.model.results import Blend, ExportedPart, ExportedSplit
from dataledger.staging import counting
from dataledger.store import tallies
from dataledger.store.sources import Revision


@dataclass
class Contents:
    """`drawings` has the splits drawn by weights, and `train` the order of a packed one."""

    splits: dict[str, ExportedSplit] = field(default_factory=dict)
    parts: dict[str, ExportedPart] = field(default_factory=dict)
    drawings: dict[str, Drawing] = field(default_factory=dict)
    train: WrittenSplit | None = None
    blend: Blend | None = None
    megatron_arguments: list[str] = field(default_factory=list)


def total(counts: Iterable[Counts]) -> Counts:
    own = list(counts)
    return Counts(
        documents=sum(each["documents"] for each in own),
        tokens=sum(each["tokens"] or 0 for each in own),
        bytes=sum(each["bytes"] or 0 for each in own),
    )


@dataclass(frozen=True)
class Writer:
    """`tally` is that of the revision's shards."""

    executor: Executor
    job: ExportJob
    revision: Revision
    tally: pa.Table

    def _counts(self, shards: list[Shard]) -> Counts:
        return counting.stages(tallies.of_shards(self.tally, shards))["raw"]

    def _write(
        self, job: ExportJob, shards: list[Shard], counts: Counts, drawn: list[Drawn] | None = None
    ) -> tuple[ExportedSplit, WrittenSplit]:
        """Write some shards of one split."""
        split = shards[0].split
        written = splits.write_split(self.executor, job, split, shards, drawn)
        separators = counts["documents"] * len(job.ending)
        tokens = (counts["tokens"] or 0) + separators
        if job.dtype and written.ids != tokens:
            raise LedgerError(
                f"{split} came to {written.ids:,} tokens, not the ledger's {counts['tokens']:,} and"
                f" {separators:,} separators. The count was made by other rules: ingest it again."
            )
        exported = ExportedSplit(
            documents=counts["documents"],
            tokens=tokens - written.left_out,
            separators=separators,
            files=written.files,
        )
        return exported, written

    def _write_part(
        self, number: int, part: str, wanted: Iterable[str]
    ) -> tuple[str, dict[str, ExportedSplit]]:
        """Some splits of a part, with each document once, in a folder. Returns its name too."""
        folder = f"{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', part)[:100]}"
        job, written = replace(self.job, out=self.job.out / folder), {}
        for split in wanted:
            if own := [s for s in self.revision.shards() if (s.part, s.split) == (part, split)]:
                job.out.mkdir(exist_ok=True)
                written[split], _ = self._write(job, own, self._counts(own))
                written[split]["files"] = [f"{folder}/{name}" for name in written[split]["files"]]
        return folder, written

    def whole(self) -> Contents:
        """Where parts are drawn by their weights, each one's held-out splits stand beside those."""
        contents, shards = Contents(), self.revision.shards()
        for split in (split for split in SPLITS if any(shard.split == split for shard in shards)):
            own = [shard for shard in shards if shard.split == split]
            available = counting.part_counts(self.tally, own, split)
            tokens = {part: counts["tokens"] or 0 for part, counts in available.items()}
            if quotas := self.revision.quotas(split, tokens):
                # Whatever the seed, the same documents are held out.
                job = self.job if split == SPLITS[0] else replace(self.job, seed=0)
                contents.drawings[split] = drawing = draw(self.executor, job, quotas, own)
                made = self._write(
                    job, drawing.shards, total(drawing.written.values()), drawing.rows
                )
            else:
                made = self._write(self.job, own, self._counts(own))
            contents.splits[split] = made[0]
            contents.train = made[1] if split == SPLITS[0] else contents.train
        if train := contents.drawings.get(SPLITS[0]):
            for number, part in enumerate(self.revision.holdings(None), 1):
                drawn = train.written.get(part.name, total([]))
                contents.parts[part.name] = ExportedPart(
                    revision=part.revision,
                    weight=part.weight,
                    documents=drawn["documents"],
                    tokens=drawn["tokens"] or 0,
                    splits=self._write_part(number, part.name, HELD_OUT)[1],
                )
        if self.job.format == "bin":
            vocabulary = self.job.counter.tokenizer.vocab_size
            formats.prepare_nanogpt(self.job.out, vocabulary, list(contents.splits))
        contents.megatron_arguments = formats.megatron_arguments(
            {"": 1}, {"": list(contents.splits)}
        )
        return contents

    def by_part(self) -> Contents:
        """A folder for each part, with each of its documents once. The trainer repeats them."""
        contents, folders, job = Contents(), [], self.job
        for number, part in enumerate(self.revision.holdings(None), 1):
            folder, written = self._write_part(number, part.name, SPLITS)
            folders.append(folder)
            if job.format == "bin":
                formats.prepare_nanogpt(
                    job.out / folder, job.counter.tokenizer.vocab_size, list(written)
                )
            for split, each in written.items():
                empty = ExportedSplit(documents=0, tokens=0, separators=0, files=[])
                summed = contents.splits.setdefault(split, empty)
                summed["documents"] += each["documents"]
                summed["tokens"] += each["tokens"]
                summed["separators"] += each["separators"]
                summed["files"] += each["files"]
            train = written[SPLITS[0]]
            contents.parts[part.name] = ExportedPart(
                revision=part.revision,
                weight=part.weight,
                documents=train["documents"],
                tokens=train["tokens"] - train["separators"],
                splits=written,
            )
        parts = list(contents.parts.values())
        rates = [
            p["weight"] * (1 if job.context_length else p["documents"] / p["tokens"]) for p in parts
        ]
        pairs = (
            (repr(p["weight"]), f"{name}/train") for p, name in zip(parts, folders, strict=True)
        )
        by_folder = dict(zip(folders, parts, strict=True))
        contents.megatron_arguments = formats.megatron_arguments(
            {name: part["weight"] for name, part in by_folder.items()},
            {name: list(part["splits"]) for name, part in by_folder.items()},
        )
        contents.blend = Blend(
            megatron_data_path=[
                word for pair in pairs for word in pair if job.format == "megatron"
            ],
            data_dirs=folders,
            probabilities=[rate / sum(rates) for rate in rates],
        )
        return contents
