"""The inputs of an ingest: each file with its hash and the provenance given for it."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dataledger.engine.executor import Executor, grouped
from dataledger.engine.gauge import Gauge
from dataledger.errors import InputError
from dataledger.model.manifest import InputFile
from dataledger.readers import Block, Options, Source, block_count, blocks, fields, remote
from dataledger.readers.source import BLOCK_BYTES
from dataledger.recipe import INPUT_SETTINGS, PROVENANCE, Recipe

log = logging.getLogger(__name__)
_STAGE = "hash inputs"
_EXPANSION = 4
_FILE_COST = 8 << 10


@dataclass(frozen=True)
class Input:
    """A file and how to read it. `source`, `license` and `url` serve the records that name none.

    `blocks` is None for a file that must be read from its start.
    """

    file: Source
    text_fields: tuple[str, ...] = ()
    id_field: str | None = None
    encoding: str = Recipe.encoding
    source: str | None = None
    license: str | None = None
    collected_at: str | None = None
    url: str | None = None
    permission: str | None = None
    sha256: str = ""
    blocks: int | None = None

    @property
    def options(self) -> Options:
        return Options(self.encoding, self.text_fields or fields.HEADER_NAMES)

    def read(self) -> Iterator[Block]:
        return blocks(self.file, self.options)

    @property
    def weight(self) -> int:
        """About how many bytes of text the file costs to read."""
        packed = self.file.compression or self.file.format in ("parquet", "zip")
        return self.file.size * (_EXPANSION if packed else 1) + _FILE_COST

    @property
    def is_small(self) -> bool:
        return self.weight < BLOCK_BYTES // 4

    @property
    def identity(self) -> str:
        """What of an input decides its rows."""
        file = [self.sha256, self.file.format, self.file.compression]
        return json.dumps([*file, *(getattr(self, name) for name in (*INPUT_SETTINGS, "url"))])

    def check_unchanged(self) -> None:
        if self.file.changed():
            raise InputError(
                f"{self.file.uri} changed while it was being read. The ledger is unchanged; run "
                "the command again once the file is complete."
            )

    def described(self, records: int) -> InputFile:
        """Its entry in the manifest."""
        return InputFile(
            format=self.file.format,
            size=self.file.size,
            uri=remote.shown(self.file.uri),
            hub_commit=self.file.hub_commit,
            sha256=self.sha256,
            records=records,
            **{name: getattr(self, name) for name in (*INPUT_SETTINGS, *PROVENANCE)},
        )


def _fingerprint(task: tuple[list[Input], Gauge]) -> list[Input]:
    inputs, gauge = task
    hashed, done = [], 0
    with gauge.task() as reach:
        for each in inputs:
            digest = hashlib.sha256()
            with each.file.raw() as stream:
                while chunk := stream.read(1 << 20):
                    digest.update(chunk)
                    reach(done := done + len(chunk))
            count = None if each.is_small else block_count(each.file, each.options)
            each.check_unchanged()
            hashed.append(replace(each, sha256=digest.hexdigest(), blocks=count))
    return hashed


def fingerprinted(executor: Executor, inputs: Sequence[Input], gauge: Gauge) -> list[Input]:
    """The distinct inputs in the order of their hashes, so that argument order cannot matter."""
    tasks = [(own, gauge) for own in grouped(inputs, lambda each: each.weight, 4 * BLOCK_BYTES)]
    hashed = []
    with gauge.stage(executor, _STAGE, sum(each.file.size for each in inputs)) as add:
        for _, some in executor.flow(_STAGE, _fingerprint, tasks):
            hashed += some
            add(sum(each.file.size for each in some))
    distinct: dict[str, Input] = {}
    for each in sorted(hashed, key=lambda i: (i.identity, i.file.uri)):
        if (first := distinct.setdefault(each.sha256, each)) is not each:
            log.warning(
                "%s has the same bytes as %s, and is read once.", each.file.uri, first.file.uri
            )
    return list(distinct.values())
