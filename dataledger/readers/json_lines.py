"""JSON with a record a line. Only \\n ends a line, so U+2028 and its kin stay in the text."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, AnyStr

import msgspec

from dataledger.errors import InputError
from dataledger.readers.json_values import CHUNK, as_record, malformed
from dataledger.readers.source import (
    BLOCK_BYTES,
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Block,
    Fault,
    Options,
    Record,
    Source,
)


def _parse(line: bytes, options: Options) -> Record | str | None:
    """A line's record, or why it has none; None for an empty line.

    msgspec is twice as fast, but refuses NaN and lone surrogates, and places no fault.
    """
    if len(line) > MAX_RECORD_BYTES:
        return TOO_LARGE
    try:
        return None if line.isspace() else as_record(msgspec.json.decode(line), len(line))
    except (ValueError, RecursionError):
        pass
    try:
        text = line.decode().lstrip("\ufeff").strip()
        return as_record(json.loads(text), len(line)) if text else None
    except UnicodeDecodeError:
        return options.undecodable
    except (ValueError, RecursionError) as error:
        return malformed(error)


def _parse_lines(
    lines: Iterable[bytes], options: Options, before: int = 0, offset: int = 0
) -> Iterator[Record | Fault]:
    for number, line in enumerate(lines, 1):
        if (found := _parse(line, options)) is not None:
            yield Fault(found, before + number, offset) if isinstance(found, str) else found


def _lines(stream: IO[AnyStr], end: AnyStr) -> Iterator[AnyStr]:
    """Lines; one past the limit is cut there, and the rest of it is read only if needed."""
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        yield line
        if len(line) > MAX_RECORD_BYTES:
            while line and not line.endswith(end):
                line = stream.readline(CHUNK)


def seeking_blocks(source: Source, options: Options) -> Iterator[Block]:
    """A block is the lines that start within one range of a plain file's bytes."""

    def within(stream: io.BufferedReader, at: int, end: int) -> Iterator[bytes]:
        if at >= end:
            return
        for line in _lines(stream, b"\n"):
            yield line
            if (at := at + len(line)) >= end:
                return

    def read(start: int) -> Iterator[Record | Fault]:
        with source.binary() as stream:
            if start:
                stream.seek(start - 1)
                stream.readline(BLOCK_BYTES + 1)
            first = stream.tell()
            lines = within(stream, first, start + BLOCK_BYTES)
            yield from _parse_lines(lines, options, offset=first)

    for start in range(0, source.size, BLOCK_BYTES):
        yield partial(read, start)


def _streamed_lines(source: Source, options: Options) -> Iterator[bytes]:
    """The lines in UTF-8; a byte that was bad in its own encoding is still bad."""
    if options.encoding == "utf-8":
        with source.binary() as stream:
            yield from _lines(stream, b"\n")
    else:
        with source.text(options) as text:
            yield from (line.encode(errors="surrogatepass") for line in _lines(text, "\n"))


def streamed_blocks(source: Source, options: Options) -> Iterator[Block]:
    """Cut a stream at the first line end after each BLOCK_BYTES."""
    held: list[bytes] = []
    size = before = 0
    try:
        for line in _streamed_lines(source, options):
            held.append(line)
            if (size := size + len(line)) > BLOCK_BYTES:
                yield partial(_parse_lines, held, options, before)
                held, size, before = [], 0, before + len(held)
    except InputError as error:
        yield partial(_parse_lines, held, options, before)
        raise InputError(f"line {before + len(held) + 1}: {error.message}") from None
    yield partial(_parse_lines, held, options, before)
