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
from dataledger.model.user_files import Mark, UserFile
from dataledger.readers import Block, Options, Source, block_count, blocks, fields, remote
from dataledger.readers.formats import TOKEN_READER
from dataledger.readers.source import BLOCK_BYTES
from dataledger.readers.tokens.layouts import Decoding, laid_out
from dataledger.readers.tokens.shards import linked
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
    site: str | None
    """The address of a robots.txt, since many sites have the same."""

    @classmethod
    def of(cls, file: InputFile) -> "Reading":
        return cls(
            file.sha256,
            file.format,
            tuple(file.text_fields),
            file.encoding,
            file.url if file.holds_rules else None,
        )


@dataclass(frozen=True)
class Input:
    """A file and how to read it. `source`, `license` and `url` serve the records that name none.

    `own_split` is the split that the corpus gives all its records. `blocks` is None for a file that
    must be read from its start. `key` names this reading of the file: it is the `sha256`, unless
    the revision reads the same bytes in another way too, or has them in two registered files.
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
    decoding: Decoding | None = None
    holds_rules: bool = False

    @property
    def label(self) -> str:
        """What its rows have as their `input`."""
        return self.key[:16]

    @property
    def reading(self) -> Reading:
        return Reading(
            self.sha256,
            self.file.format,
            self.text_fields,
            self.encoding,
            self.url if self.holds_rules else None,
        )

    @property
    def options(self) -> Options:
        load = self.decoding.load if self.decoding else None
        return Options(self.encoding, self.text_fields or fields.HEADER_NAMES, load)

    def laid_out(self, decoding: Decoding) -> "Input":
        """With its layout, if it is a token file."""
        file = laid_out(self.file, self.text_fields, decoding)
        return replace(self, file=file, decoding=decoding) if file.layout else self

    @property
    def mark(self) -> Mark:
        return Mark(self.file.uri, self.file.size, self.file.modified, self.sha256)

    @property
    def user_file(self) -> UserFile:
        file = self.file
        return UserFile(
            label=self.label,
            mark=self.mark,
            format=file.format,
            reader=file.reader,
            compression=file.compression,
            encoding=self.encoding,
            text_fields=self.text_fields,
            id_field=self.id_field,
            url_field=self.url_field,
            layout=file.layout,
        )

    def read(self) -> Iterator[Block]:
        return blocks(self.file, self.options)

    @property
    def weight(self) -> int:
        """About how many bytes of text the file costs to read."""
        packed = self.file.compression or self.file.format in ("parquet", "zip")
        if self.file.reader == TOKEN_READER:
            return 2 * self.file.size + _FILE_COST
        return self.file.size * (_EXPANSION if packed else 1) + _FILE_COST

    @property
    def is_small(self) -> bool:
        return self.weight < BLOCK_BYTES // 4

    @property
    def identity(self) -> str:
        """What of an input decides its rows."""
        file = [self.sha256, self.file.format, self.file.compression]
        if layout := self.file.layout:
            file += [layout.tokenizer, *(mark.sha256 for mark in self.user_file.marks())]
        return json.dumps(
            [
                *file,
                *(
                    getattr(self, name)
                    for name in (*INPUT_SETTINGS, "url", "own_split", "holds_rules")
                ),
            ]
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
            holds_rules=self.holds_rules,
            reading_label=None if self.key == self.sha256 else self.label,
            **{name: getattr(self, name) for name in (*INPUT_SETTINGS, *PROVENANCE)},
        )


class Fingerprinting(NamedTuple):
    """`work` is a scratch folder. Files that are to stay `in_place` are not copied to it."""

    work: Folder
    decoding: Decoding
    in_place: bool


def _hashed(each: Input, how: Fingerprinting, reach: Callable[[int], None], done: int) -> Input:
    """A remote file is copied into scratch as it is hashed, so that it is downloaded only once.

    Where scratch is on an object store too, a file on one is sooner read again than copied.
    """
    work, digest = how.work, hashlib.sha256()
    is_fetched = remote.is_remote(each.file.uri) and not (each.file.copy or how.in_place)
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


def _fingerprint(files: list[list[Input]], how: Fingerprinting, gauge: Gauge) -> list[Input]:
    hashed, done = [], 0
    with gauge.task() as reach:
        for readings in files:
            first = _hashed(readings[0], how, reach, done)
            done += first.file.size
            for each in readings:
                each = replace(
                    each, file=replace(each.file, copy=first.file.copy), sha256=first.sha256
                ).laid_out(how.decoding)
                count = None if each.is_small else block_count(each.file, each.options)
                each.check_unchanged()
                hashed.append(replace(each, blocks=count))
    return hashed


def fingerprinted(executor: Executor, inputs: Sequence[Input], how: Fingerprinting) -> list[Input]:
    """The distinct readings in the order of their hashes, so that argument order cannot matter.

    A trainer reads both of two files with the same bytes, so a registration keeps both.
    """
    gauge, by_file = Gauge.within(executor, how.work), defaultdict[str, list[Input]](list)
    for each in inputs:
        by_file[each.file.copy or each.file.uri].append(each)
    groups = grouped(by_file.values(), lambda readings: readings[0].weight, 4 * BLOCK_BYTES)
    hashed, size = [], sum(readings[0].file.size for readings in by_file.values())
    with gauge.stage(executor, _STAGE, size) as add:
        for number, some in executor.flow(
            _STAGE, [partial(_fingerprint, g, how, gauge) for g in groups]
        ):
            hashed += some
            add(sum(readings[0].file.size for readings in groups[number]))
    files = linked([each.file for each in hashed], [each.mark for each in hashed])
    hashed = [replace(each, file=file) for each, file in zip(hashed, files, strict=True)]
    distinct: dict[tuple[Reading, str], Input] = {}
    for each in sorted(
        hashed, key=lambda i: (i.sha256, i.own_split in HELD_OUT, i.identity, i.file.uri)
    ):
        key = each.reading, each.file.uri if how.in_place else ""
        if (first := distinct.setdefault(key, each)) is not each:
            log.warning(
                "%s has the same bytes as %s, and is read once.", each.file.uri, first.file.uri
            )
    return list(distinct.values())


def keyed(inputs: Sequence[Input], inherited: Sequence[InputFile]) -> list[Input]:
    """The inputs with their keys. The first reading of some bytes goes by their hash."""
    taken, found = {each.label for each in inherited}, []
    for each in inputs:
        key, after = (
            each.sha256,
            sha256(canonical([own for own in each.reading if own is not None])),
        )
        while key[:16] in taken:
            key, after = after, sha256(after.encode())
        taken.add(key[:16])
        found.append(replace(each, key=key))
    return found
