"""JSON, told apart by content: a record a line, an array of records, or an object around one.

The standard parser reads what others refuse or change: bare NaN, lone surrogates, huge integers.
"""

import codecs
import re
from collections.abc import Iterator
from functools import partial

from dataledger.errors import InputError
from dataledger.readers.json_lines import seeking_blocks, streamed_blocks
from dataledger.readers.json_values import CHUNK, whole_values
from dataledger.readers.source import BLOCK_BYTES, Block, Options, Source, in_blocks


def _chunks(source: Source, options: Options) -> Iterator[bytes]:
    """The content in UTF-8."""
    if options.encoding == "utf-8":
        with source.binary() as stream:
            yield from iter(partial(stream.read1, CHUNK), b"")
    else:
        with source.text(options) as text:
            while piece := text.read(CHUNK):
                yield piece.encode(errors="surrogatepass")


def _is_lines(source: Source, options: Options) -> bool:
    head = b""
    try:
        for chunk in _chunks(source, options):
            head = (head + chunk).removeprefix(codecs.BOM_UTF8).lstrip()
            if len(head) >= 4 * CHUNK or re.search(rb"\n\s*\S", head):
                break
    except InputError:
        pass  # The reading proper will meet this again, and say where.
    first, _, rest = head.partition(b"\n")
    if head.startswith(b"[") or first.strip() == b"{" or b"\r" in first.strip():
        return False
    whole_line = first.rstrip().endswith((b"}", b'"'))
    return source.format == "jsonl" or (whole_line and bool(rest.strip()))


def _seeks(source: Source, options: Options) -> bool:
    return not source.compression and options.encoding == "utf-8" and _is_lines(source, options)


def block_count(source: Source, options: Options) -> int | None:
    return -(-source.size // BLOCK_BYTES) if _seeks(source, options) else None


def blocks(source: Source, options: Options) -> Iterator[Block]:
    if _seeks(source, options):
        return seeking_blocks(source, options)
    if _is_lines(source, options):
        return streamed_blocks(source, options)
    return in_blocks(whole_values(source, options))
