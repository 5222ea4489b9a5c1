"""An input file, its bytes and its text, and the limits that every reader keeps."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

import pyarrow as pa
from backports import zstd

from dataledger.errors import InputError, option
from dataledger.model.user_files import TokenLayout
from dataledger.model.values import JsonObject
from dataledger.readers import remote
from dataledger.storage import traffic
from dataledger.text.tokens import Tokenizer

BLOCK_BYTES = 16 << 20
BLOCK_RECORDS = 100_000
MAX_RECORD_BYTES = 256 << 20
MAX_NESTING = 200
MAX_EXPANSION = 1000
"""A compressed file may grow this many times, or to twice MAX_RECORD_BYTES if that is more."""
TOO_LARGE = f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB; split it into documents"

TOO_PACKED = (
    f"it expands past the limit of {MAX_EXPANSION} times its size; if that is right, unpack it"
    " first"
)

_HEAD_BYTES, _SUSPECT_BYTES = 4 << 10, 1 << 20
_LONG_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 31}
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda file: zstd.open(file, options=_LONG_WINDOW),
}
_UNDECODED = re.compile("[\udc80-\udcff]")

Record = JsonObject


@dataclass(frozen=True)
class Fault:
    """Stands in a block for a record that could not be read. The text holds no path and no data.

    `line` counts from byte `offset`: the lines before that are counted only to raise an error.
    """

    cause: str
    line: int | None = None
    offset: int = 0

    def __str__(self) -> str:
        after = f" after byte {self.offset}" if self.offset else ""
        return f"line {self.line}{after}: {self.cause}" if self.line else self.cause

    def error(self, source: "Source", advice: str = "") -> InputError:
        before, left = 0, self.offset
        with source.raw() as file:
            while chunk := file.read(min(left, 1 << 20)):
                before, left = before + chunk.count(b"\n"), left - len(chunk)
        placed = Fault(self.cause, self.line and self.line + before)
        return InputError(f"{remote.shown(source.uri)}: {placed}.{advice}")


Block = Callable[[], Iterable[Record | Fault]]


@dataclass(frozen=True)
class Options:
    """`columns` are names that the caller looks for; they help to find a table's header row.

    `tokenizer` loads the one that gives the ids of a token file their text.
    """

    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()
    tokenizer: Callable[[], Tokenizer] | None = None

    @property
    def undecodable(self) -> str:
        return (
            f"a byte is not valid {self.encoding.upper()}; if the file is in another encoding, "
            f"name it with {option('--encoding')} (such as cp949, cp1252 or utf-16)"
        )


def has_bad_bytes(text: str) -> bool:
    """Whether `Source.text` met bytes that its encoding does not have."""
    return not text.isascii() and bool(_UNDECODED.search(text))


class _Checked(io.RawIOBase):
    """A decompressed stream whose damage, or endless growth, is an InputError."""

    def __init__(self, stream: Any, limit: int) -> None:
        self._stream, self._limit, self._count = stream, limit, 0

    @property
    def _place(self) -> str:
        return f"after {self._count:,} bytes of content"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto1(buffer)
        except EOFError:
            raise InputError(
                f"the compressed file is cut short {self._place}; fetch it again"
            ) from None
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"the compressed data is damaged {self._place} ({error})") from None
        self._count += size
        if self._count > self._limit:
            raise InputError(TOO_PACKED)
        return size


@dataclass(frozen=True)
class Source:
    """A file to read. `reader` names a module of this package.

    Its bytes are at `uri`, unless it has a `copy` or, within an archive, its own `content`.
    `on_open` is given each file that is opened on them. A token file is read by its `layout`.
    """

    uri: str
    format: str
    reader: str
    compression: str | None
    size: int
    modified: str = ""
    copy: str | None = None
    content: bytes | mmap.mmap | None = None
    hub_commit: str | None = None
    on_open: Callable[[BinaryIO], None] | None = None
    layout: TokenLayout | None = None

    def raw(self) -> BinaryIO:
        """The bytes as stored, seekable."""
        if self.content is not None:
            return io.BufferedReader(pa.BufferReader(self.content))
        traffic.count_open()
        uri = self.copy or self.uri
        file = remote.open_file(uri) if remote.is_remote(uri) else Path(uri).open("rb")  # noqa: SIM115
        if self.on_open:
            self.on_open(file)
        return file

    def changed(self) -> bool:
        is_fixed = self.copy or self.hub_commit
        return not is_fixed and remote.stamp(self.uri) != (self.size, self.modified)

    @property
    def most_bytes(self) -> int:
        """The most that it may expand to."""
        return max(2 * MAX_RECORD_BYTES, MAX_EXPANSION * self.size)

    @contextmanager
    def binary(self) -> Iterator[io.BufferedReader]:
        """The bytes, decompressed."""
        with self.raw() as file:
            if self.compression:
                with _DECOMPRESSORS[self.compression](file) as stream:
                    yield io.BufferedReader(_Checked(stream, self.most_bytes), 1 << 18)
            else:
                yield cast(io.BufferedReader, file)

    @contextmanager
    def text(self, options: Options, newline: str | None = None) -> Iterator[TextIO]:
        """The text. A bad byte becomes a lone surrogate, so that its record alone is at fault."""
        encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
        with self.binary() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding, "surrogateescape", newline)
            except UnicodeError:
                raise InputError(options.undecodable) from None

    def refuse_expansion(self) -> None:
        """Measure a file whose start is suspiciously packed, which beats parsing to the limit."""
        if not self.compression:
            return
        with self.raw() as file:
            head = replace(self, content=file.read(_HEAD_BYTES))
        try:
            with head.binary() as stream:
                if len(stream.read(_SUSPECT_BYTES)) < _SUSPECT_BYTES:
                    return
            with self.binary() as stream:
                while stream.read(1 << 20):
                    pass
        except InputError as error:  # Other damage is left for the reader, which can say where.
            if str(error) == TOO_PACKED:
                raise

    def refuse_pointer(self) -> None:
        if self.size < 1024:
            with self.raw() as file:
                if file.read().startswith(b"version https://git-lfs.github.com/spec"):
                    raise InputError("line 1: it is a Git LFS pointer; run `git lfs pull`")


def in_blocks(sized: Iterable[tuple[Record | Fault, int]]) -> Iterator[Block]:
    """Blocks from a reader that must parse as it goes, and gives each record with its size."""
    held: list[Record | Fault] = []
    total = 0
    try:
        for record, size in sized:
            held.append(record)
            total += size
            if total >= BLOCK_BYTES or len(held) >= BLOCK_RECORDS:
                yield held.__iter__
                held, total = [], 0
    except InputError as error:
        held.append(Fault(error.message))
    yield held.__iter__
