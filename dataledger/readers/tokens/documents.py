"""The documents of a token file, each with its text and its ids.

A document belongs to the block that has the boundary before it, and may run on into later blocks
and shards. So each block of an array can be read by itself.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from dataledger.errors import InputError, option
from dataledger.model.user_files import TokenLayout
from dataledger.readers.source import Block, Fault, Options, Record, Source
from dataledger.readers.tokens import arrays, tables
from dataledger.readers.tokens.piece import Array, Piece, joined

IDS = "input_ids"
"""The field of a record that has its ids."""

BLOCK_TOKENS = 4 << 20
_LONGEST_DOCUMENT = 64 << 20
_TOO_LONG = (
    f"a document has over {_LONGEST_DOCUMENT:,} tokens; if another token ends them, name it with"
    f" {option('--eod')}"
)


def pieces(source: Source, layout: TokenLayout, start: int = 0) -> Iterator[Piece]:
    if layout.column:
        return tables.pieces(source, layout.column, layout.ends_with_row)
    return arrays.pieces(source, layout, start)


def check_ids(ids: Array, vocab_size: int) -> None:
    if len(ids) and not 0 <= ids.min() <= ids.max() < vocab_size:
        beyond = ids[(ids < 0) | (ids >= vocab_size)][0]
        raise InputError(
            f"it has the id {beyond:,}, beyond the tokenizer's vocabulary of {vocab_size:,}. Name"
            f" the one that wrote it with {option('--tokenizer')}"
        )


def _of_later_shards(source: Source, layout: TokenLayout) -> Iterator[Piece]:
    for each in layout.following:
        later = replace(source, uri=each.mark.uri, size=each.mark.size, copy=None, on_open=None)
        yield from pieces(later, each.layout)


def _rest_of_document(after: Iterable[Piece], layout: TokenLayout) -> Iterator[Piece]:
    length = 0
    for piece in after:
        if len(boundaries := piece.boundaries(layout.separators)):
            yield piece.cut(0, boundaries[0])
            return
        yield piece
        if (length := length + len(piece.ids)) > _LONGEST_DOCUMENT:
            raise InputError(_TOO_LONG)


def _records(piece: Piece, layout: TokenLayout, options: Options) -> list[Record | Fault]:
    """With no tokenizer, a record has only its ids."""
    documents = piece.documents(layout.separators)
    if not options.tokenizer:
        return [{IDS: ids} for ids in documents]
    try:
        check_ids(piece.ids, options.tokenizer().vocab_size)
    except InputError as error:
        return [Fault(error.message)]
    texts = options.tokenizer().texts(documents).to_pylist()
    return [{"text": text, IDS: ids} for text, ids in zip(texts, documents, strict=True)]


def _of_array(
    source: Source, layout: TokenLayout, options: Options, start: int
) -> list[Record | Fault]:
    own = arrays.read(source, layout, start, stop := start + BLOCK_TOKENS)
    if start or layout.continued:
        if not len(boundaries := own.boundaries(layout.separators)):
            return []
        own = own.cut(boundaries[0], len(own.ids))
    after = itertools.chain(pieces(source, layout, stop), _of_later_shards(source, layout))
    try:
        return _records(joined([own, *_rest_of_document(after, layout)]), layout, options)
    except InputError as error:
        return [Fault(error.message)]


def _stretches(source: Source, layout: TokenLayout) -> Iterator[Piece]:
    """A table, in stretches of whole documents."""
    held: list[Piece] = []
    length, is_another_shards = 0, layout.continued
    for piece in pieces(source, layout):
        boundaries = piece.boundaries(layout.separators)
        if is_another_shards and not len(boundaries):
            continue
        start, is_another_shards = boundaries[0] if is_another_shards else 0, False
        while (place := boundaries.searchsorted(start + BLOCK_TOKENS - length)) < len(boundaries):
            yield joined([*held, piece.cut(start, boundaries[place])])
            held, length, start = [], 0, boundaries[place]
        held.append(piece.cut(start, len(piece.ids)))
        if (length := length + len(held[-1].ids)) > BLOCK_TOKENS + _LONGEST_DOCUMENT:
            raise InputError(_TOO_LONG)
    if not is_another_shards:
        yield joined([*held, *_rest_of_document(_of_later_shards(source, layout), layout)])


def block_count(source: Source, options: Options) -> int | None:
    assert source.layout
    return None if source.layout.column else -(-source.layout.tokens // BLOCK_TOKENS)


def blocks(source: Source, options: Options) -> Iterator[Block]:
    layout = source.layout
    assert layout
    if layout.column:
        return (partial(_records, own, layout, options) for own in _stretches(source, layout))
    starts = range(0, layout.tokens, BLOCK_TOKENS)
    return (partial(_of_array, source, layout, options, start) for start in starts)
