"""The inputs of an ingest: each file with its hash and the provenance given for it."""

import hashlib
import json
import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from dataledger.engine.executor import Executor, grouped
from dataledger.engine.gauge import Gauge
from dataledger.errors import InputError
from dataledger.model.constants import HELD_OUT
from dataledger.model.manifest import InputFile
from dataledger.readers import Block, Options, Source, block_count, blocks, fields, remote
from dataledger.readers.source import BLOCK_BYTES
from dataledger.settings.recipe import INPUT_SETTINGS, PROVENANCE, Recipe
from dataledger.storage.files import canonical, sha256
from dataledger.storage.folder import Folder

log = logging.getLogger(__name__)
_STAGE = "hash inputs"
_EXPANSION = 4
_FILE_COST = 8 << 10


class Reading(NamedTuple):
    """What decides which texts a file gives."""

    sha256: str
    format: str
    text_fields: tuple[str, ...]
    encoding: str

    @classmethod
    def of(cls, file: InputFile) -> "Reading":
        return cls(file.sha256, file.format, tuple(file.text_fields), file.encoding)


@dataclass(frozen=True)
class Input:
    """A file and how to read it. `source`, `license` and `url` serve the records that name none.

    `own_split` is the split that the corpus gives all its records. `blocks` is None for a file that
    must be read from its start. `key` names this reading of the file: it is the `sha256`, unless
    the revision reads the same bytes in another way too.
    """

    file: Source
    text_fields: tuple[str, ...] = ()
    id_field: str | None = None
    url_field: str | None = None
    own_split: str | None = None
    encoding: str = Recipe.encoding
    source: str | None = None
    license: str | None = None
    collected_at: str | None = None
    url: str | None = None
    permission: str | None = None
    sha256: str = ""
    key: str = ""
    blocks: int | None = None

    @property
    def label(self) -> str:
        """What its rows have as their `input`."""
        return self.key[:16]

    @property
    def reading(self) -> Reading:
        return Reading(self.sha256, self.file.format, self.text_fields, self.encoding)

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
        return json.dumps(
            [*file, *(getattr(self, name) for name in (*INPUT_SETTINGS, "url", "own_split"))]
        )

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
            own_split=self.own_split,
            reading_label=None if self.key == self.sha256 else self.label,
            **{name: getattr(self, name) for name in (*INPUT_SETTINGS, *PROVENANCE)},
        )


def _hashed(each: Input, work: Folder, reach: Callable[[int], None], done: int) -> Input:
    """A remote file is copied into scratch as it is hashed, so that it is downloaded only once.

    Where scratch is on an object store too, a file on one is sooner read again than copied.
    """
    uri, digest = each.file.uri, hashlib.sha256()
    is_fetched = remote.is_remote(uri) and not each.file.copy
    is_copied = is_fetched and (work.is_local or bool(each.file.hub_commit))
    with ExitStack() as stack:
        draft = stack.enter_context(work.draft()) if is_copied else None
        with each.file.raw() as stream, draft.open("wb") if draft else nullcontext() as copy:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
                if copy:
                    copy.write(chunk)
                reach(done := done + len(chunk))
        each.check_unchanged()
        if draft:
            work.place(draft, name := uuid.uuid4().hex)
            each = replace(each, file=replace(each.file, copy=work.uri(name)))
    return replace(each, sha256=digest.hexdigest())


def _fingerprint(files: list[list[Input]], work: Folder, gauge: Gauge) -> list[Input]:
    hashed, done = [], 0
    with gauge.task() as reach:
        for readings in files:
            first = _hashed(readings[0], work, reach, done)
            done += first.file.size
            for each in readings:
                each = replace(
                    each, file=replace(each.file, copy=first.file.copy), sha256=first.sha256
                )
                count = None if each.is_small else block_count(each.file, each.options)
                each.check_unchanged()
                hashed.append(replace(each, blocks=count))
    return hashed


def fingerprinted(executor: Executor, inputs: Sequence[Input], work: Folder) -> list[Input]:
    """The distinct readings in the order of their hashes, so that argument order cannot matter."""
    gauge, by_file = Gauge.within(executor, work), defaultdict[str, list[Input]](list)
    for each in inputs:
        by_file[each.file.copy or each.file.uri].append(each)
    groups = grouped(by_file.values(), lambda readings: readings[0].weight, 4 * BLOCK_BYTES)
    hashed, size = [], sum(readings[0].file.size for readings in by_file.values())
    with gauge.stage(executor, _STAGE, size) as add:
        for number, some in executor.flow(
            _STAGE, [partial(_fingerprint, g, work, gauge) for g in groups]
        ):
            hashed += some
            add(sum(readings[0].file.size for readings in groups[number]))
    distinct: dict[Reading, Input] = {}
    for each in sorted(
        hashed, key=lambda i: (i.sha256, i.own_split in HELD_OUT, i.identity, i.file.uri)
    ):
        if (first := distinct.setdefault(each.reading, each)) is not each:
            log.warning(
                "%s has the same bytes as %s, and is read once.", each.file.uri, first.file.uri
            )
    return list(distinct.values())


def keyed(inputs: Sequence[Input], inherited: Sequence[InputFile]) -> list[Input]:
    """The inputs with their keys. The first reading of some bytes goes by their hash."""
    taken, found = {each.sha256 for each in inherited}, []
    for each in inputs:
        key = sha256(canonical(each.reading)) if each.sha256 in taken else each.sha256
        taken.add(each.sha256)
        found.append(replace(each, key=key))
    return found
