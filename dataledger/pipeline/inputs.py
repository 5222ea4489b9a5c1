"""The inputs of an ingest: each file with its hash and the provenance given for it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dataledger.errors import InputError
from dataledger.pipeline.executor import Executor, grouped
from dataledger.readers import Options, Source, block_count
from dataledger.readers.source import BLOCK_BYTES
from dataledger.store.area import file_sha256

log = logging.getLogger(__name__)
_EXPANSION = 4
_FILE_COST = 8 << 10


@dataclass(frozen=True)
class Input:
    """`source` and `license` serve the records that name none. `blocks` is None for a stream."""

    file: Source
    source: str | None = None
    license: str | None = None
    collected_at: str | None = None
    sha256: str = ""
    blocks: int | None = None

    @property
    def weight(self) -> int:
        """About how many bytes of text the file costs to read."""
        packed = self.file.compression or self.file.format == "parquet"
        return self.file.size * (_EXPANSION if packed else 1) + _FILE_COST

    @property
    def is_small(self) -> bool:
        return self.weight < BLOCK_BYTES // 4

    @property
    def identity(self) -> list[str | None]:
        """What of an input decides its rows."""
        return [self.sha256, self.file.format, self.file.compression, self.source, self.license]

    def check_unchanged(self) -> None:
        if self.file.changed():
            raise InputError(
                f"{self.file.uri} changed while it was being read. The ledger is unchanged; run "
                "the command again once the file is complete."
            )

    def described(self, records: int) -> dict[str, Any]:
        """Its entry in the manifest."""
        given = {name: getattr(self, name) for name in ("source", "license", "collected_at")}
        file = {name: getattr(self.file, name) for name in ("uri", "format", "size")}
        return {**file, "sha256": self.sha256, "records": records, **given}


def _fingerprint(task: tuple[list[Input], Options]) -> list[Input]:
    inputs, options = task
    hashed = []
    for each in inputs:
        with each.file.raw() as stream:
            digest = file_sha256(stream)
        blocks = None if each.is_small else block_count(each.file, options)
        each.check_unchanged()
        hashed.append(replace(each, sha256=digest, blocks=blocks))
    return hashed


def fingerprinted(executor: Executor, inputs: Sequence[Input], options: Options) -> list[Input]:
    """The distinct inputs in the order of their hashes, so that argument order cannot matter."""
    tasks = [(group, options) for group in grouped(inputs, lambda i: i.weight, 4 * BLOCK_BYTES)]
    hashed = [each for group in executor.map("hash inputs", _fingerprint, tasks) for each in group]
    distinct: dict[str, Input] = {}
    for each in sorted(hashed, key=lambda i: ([part or "" for part in i.identity], i.file.uri)):
        if (first := distinct.setdefault(each.sha256, each)) is not each:
            log.warning(
                "%s has the same bytes as %s, and is read once.", each.file.uri, first.file.uri
            )
    return list(distinct.values())
