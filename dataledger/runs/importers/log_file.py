"""A file that is offered to each importer in turn."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dataledger import readers
from dataledger.errors import InputError
from dataledger.readers.discovery import local_source
from dataledger.readers.formats import kind_of
from dataledger.runs.importers.table import Table, read_table

_BINARY = (b"PAR1", b"SQLite format 3")


@dataclass(frozen=True)
class LogFile:
    """`mapping` gives the file's own name for a setting or a metric."""

    path: Path
    encoding: str
    mapping: dict[str, str]

    @property
    def options(self) -> readers.Options:
        return readers.Options(self.encoding)

    @cached_property
    def magic(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(64)

    @cached_property
    def head(self) -> str:
        """The start of its text; empty if it is binary."""
        if self.magic.startswith(_BINARY) or b"brain.Event:" in self.magic:
            return ""
        source = local_source(self.path, "txt")
        source.refuse_pointer()
        with source.text(self.options) as stream:
            return stream.read(1 << 20).lstrip()

    @property
    def is_json(self) -> bool:
        return bool(re.match(r'\[\s*[{\]]|\{\s*"', self.head))

    @property
    def is_plain_text(self) -> bool:
        named_table = kind_of(self.path.name)[0] in ("csv", "tsv")
        return bool(self.head) and not (self.is_json or named_table)

    @property
    def is_table(self) -> bool:
        """Whether plain text has a header that names a column of runs."""
        try:
            return bool(self.table.roles)
        except InputError:
            return False

    @cached_property
    def table(self) -> Table:
        extension = (
            "parquet" if self.magic.startswith(b"PAR1") else "json" if self.is_json else "csv"
        )
        return read_table(local_source(self.path, extension), self.mapping, self.encoding)
