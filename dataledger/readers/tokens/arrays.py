"""Token files that are one array of ids, as from Megatron, nanoGPT, llm.c, NumPy and datatrove."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dataledger.errors import InputError, option
from dataledger.model.user_files import Mark, TokenLayout
from dataledger.readers import remote
from dataledger.readers.source import Source
from dataledger.readers.tokens import indexes
from dataledger.readers.tokens.piece import Piece
from dataledger.storage.folder import file_sha256

_LLM_C_TYPES = {20240520: "uint16", 20240801: "uint32"}
"""By the first of the 256 int32 of its header. The third is the number of ids."""
_LLM_C_HEADER = 1024
_SAMPLE_BYTES, _LARGEST_VOCABULARY = 1 << 18, 1 << 19
_FIRST_PIECE, _LARGEST_PIECE = 1 << 12, 1 << 20


@dataclass(frozen=True)
class Stated:
    """What a file's header or its index says of it."""

    format: str
    dtype: str | None = None
    offset: int = 0
    tokens: int | None = None
    index: Mark | None = None


def _beside(source: Source, pattern: str, ending: str) -> Source | None:
    """The file whose name has `ending` in place of what matches the pattern, if there is one."""
    uri = source.uri
    address, query = remote.split_query(uri) if remote.is_remote(uri) else (uri, "")
    uri = re.sub(pattern, ending, address, count=1, flags=re.IGNORECASE) + query
    if not (found := remote.stamp_if_there(uri)):
        return None
    return Source(uri, source.format, source.reader, None, *found)


def _marked(index: Source) -> Mark:
    with index.raw() as file:
        return Mark(index.uri, index.size, index.modified, file_sha256(file))


def _of_numpy(source: Source) -> Stated:
    with source.raw() as file:
        try:
            is_first = np.lib.format.read_magic(file) == (1, 0)
            formats = np.lib.format
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            shape, by_column, dtype = read(file)
        except ValueError as error:
            raise InputError(f"its NumPy header is damaged ({error})") from None
        if dtype.kind not in "iu" or (by_column and len(shape) > 1):
            raise InputError(f"it is an array of {dtype}, and not of token ids in rows")
        return Stated("npy", str(dtype), file.tell(), math.prod(shape))


def _of_datatrove(source: Source) -> Stated:
    """Its .metadata has a line with the tokenizer and the ids' width, and one with their number."""
    dtype, tokens, index = None, None, _beside(source, "$", ".index")
    if note := _beside(source, "$", ".metadata"):
        with note.raw() as file:
            if stated := re.match(rb".*\|([24])\r?\n(\d+)", file.read(4096)):
                dtype, tokens = f"uint{8 * int(stated[1])}", int(stated[2])
    if index:
        tokens = indexes.datatrove_tokens(index)
    return Stated("datatrove", dtype, 0, tokens, _marked(index) if index else None)


def _stated(source: Source, head: bytes) -> Stated:
    if source.format == "datatrove":
        return _of_datatrove(source)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return _of_numpy(source)
    if dtype := _LLM_C_TYPES.get(int.from_bytes(head[:4], "little")):
        return Stated("llm.c", dtype, _LLM_C_HEADER, int.from_bytes(head[8:12], "little"))
    index = _beside(source, r"(\.bin)?$", ".idx") if source.format == "bin" else None
    if index:
        dtype, tokens = indexes.megatron_contents(index)
        return Stated("megatron", dtype, 0, tokens, _marked(index))
    return Stated(source.format)


def _found_type(head: bytes) -> str:
    """The widest that gives numbers as small as ids: two narrow ids make a far larger one."""
    for dtype in ("int64", "uint32"):
        ids = np.frombuffer(head, dtype, len(head) // np.dtype(dtype).itemsize)
        if len(ids) and np.mean((ids >= 0) & (ids < _LARGEST_VOCABULARY)) > 0.9:
            return dtype
    return "uint16"


def described(source: Source, given_type: str | None) -> Stated:
    """With the ids' type and number, which agree with the file's size."""
    if source.compression:
        raise InputError("a token file is read at any place, so it must be unpacked first")
    with source.raw() as file:
        head = file.read(_SAMPLE_BYTES)
    stated = _stated(source, head)
    dtype = stated.dtype or _found_type(head)
    width, size = np.dtype(dtype).itemsize, source.size - stated.offset
    if given_type and np.dtype(given_type).itemsize != width:
        raise InputError(
            f"its ids are {dtype}, and {option('--dtype', given_type)} gives them another width"
        )
    if stated.tokens is not None and stated.tokens * width != size:
        witness = "index" if stated.index else "metadata" if not stated.offset else "header"
        cause = "it is cut short" if size < stated.tokens * width else "they are not of one file"
        raise InputError(
            f"its {witness} lists {stated.tokens:,} ids of {width} bytes, and it has room for"
            f" {max(size, 0) // width:,}: {cause}"
        )
    if size % width:
        raise InputError(f"it is cut short within an id of {width} bytes; fetch it again")
    return replace(stated, dtype=dtype, tokens=size // width)


def read(source: Source, layout: TokenLayout, start: int, stop: int) -> Piece:
    width, stop = np.dtype(layout.dtype).itemsize, min(stop, layout.tokens)
    with source.raw() as file:
        file.seek(layout.offset + start * width)
        ids = np.frombuffer(file.read((stop - start) * width), layout.dtype)
    if not (layout.index and layout.ends_with_row):
        return Piece(ids, np.empty(0, np.int64))
    index = replace(source, uri=layout.index.uri, size=layout.index.size, copy=None, on_open=None)
    return Piece(ids, indexes.starts(index, start, stop) - start)


def pieces(source: Source, layout: TokenLayout, start: int = 0) -> Iterator[Piece]:
    """From a token on. They grow, since a caller mostly needs only the rest of one document."""
    length = _FIRST_PIECE
    while start < layout.tokens:
        yield read(source, layout, start, start + length)
        start, length = start + length, min(4 * length, _LARGEST_PIECE)
