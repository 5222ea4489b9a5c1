"""JSON with a record a line. Only \\n ends a line, so U+2028 and its kin stay in the text."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec
import numpy as np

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


def _pass_line(stream: io.BufferedReader) -> None:
    while (piece := stream.readline(CHUNK)) and not piece.endswith(b"\n"):
        pass


def _lines(stream: io.BufferedReader) -> Iterator[bytes]:
    """Lines; one past the limit is cut there, and the rest of it is read only if needed."""
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        yield line
        if len(line) > MAX_RECORD_BYTES and not line.endswith(b"\n"):
            _pass_line(stream)


def seeking_blocks(source: Source, options: Options) -> Iterator[Block]:
    """A block is the lines that start within one range of a plain file's bytes."""

    def within(stream: io.BufferedReader, at: int, end: int) -> Iterator[bytes]:
        if at >= end:
            return
        for line in _lines(stream):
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


def chunks(source: Source, options: Options) -> Iterator[bytes]:
    """The content in UTF-8; a byte that was bad in its own encoding is still bad."""
    if options.encoding == "utf-8":
        with source.binary() as stream:
            yield from iter(partial(stream.read1, CHUNK), b"")
    else:
        with source.text(options) as text:
            while piece := text.read(CHUNK):
                yield piece.encode(errors="surrogatepass")


def streamed_blocks(source: Source, options: Options) -> Iterator[Block]:
    """Cut a stream at the first line end after each BLOCK_BYTES."""
    held, before = io.BytesIO(), 0

    def take() -> Block:
        nonlocal held, before
        data, first, held = held.getvalue(), before, io.BytesIO()
        before += int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))  # 5x bytes.count.
        return lambda: _parse_lines(io.BytesIO(data), options, first)

    open_line = 0  # The bytes held of a line that has not ended.
    try:
        for chunk in chunks(source, options):
            if cut := chunk.find(b"\n", max(BLOCK_BYTES - held.tell(), 0)) + 1:
                held.write(chunk[:cut])
                yield take()
                open_line, chunk = 0, chunk[cut:]
            if (ended := chunk.rfind(b"\n") + 1) or open_line <= MAX_RECORD_BYTES:
                open_line = len(chunk) - ended + (0 if ended else open_line)
                held.write(chunk)
    except InputError as error:
        held.truncate(held.tell() - open_line)
        yield take()
        raise InputError(f"line {before + 1}: {error.message}") from None
    yield take()
