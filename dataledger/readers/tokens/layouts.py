"""Find out how a token file is laid out, and check that the tokenizer is the one that wrote it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from dataledger.errors import InputError, option
from dataledger.model.manifest import Pin
from dataledger.model.user_files import TokenLayout
from dataledger.readers import remote
from dataledger.readers.formats import TOKEN_READER
from dataledger.readers.source import Source
from dataledger.readers.tokens import arrays, documents, tables
from dataledger.readers.tokens.piece import Piece, joined
from dataledger.text.tokens import Tokenizer

_SAMPLE_TOKENS = 1 << 18
_CHECKED_STRETCHES, _STRETCH_TOKENS, _LEAST_CHECKED = 64, 256, 50
_LEAST_AGREEMENT = 0.997
"""Another tokenizer's ids can spell strings so rare that 99% of them come back."""
_MOST_MARKERS = 0.15


@dataclass(frozen=True)
class Decoding:
    """How the user says that token files are to be read. `load` gives the `tokenizer`."""

    tokenizer: Pin
    load: Callable[[], Tokenizer]
    eod: str | None = None
    dtype: str | None = None
    check_ids: bool = True

    def separators(self) -> tuple[int, ...]:
        if self.eod == "none":
            return ()
        named = (self.tokenizer.eos_token if self.eod is None else self.eod,)
        ends = [self.load().end_of_document(token) for token in named if token is not None]
        return tuple(sorted({*ends, *self.load().framing_ids}))


def _sample(source: Source, layout: TokenLayout) -> Piece:
    found, length = [], 0
    for piece in documents.pieces(source, layout):
        found.append(piece)
        if (length := length + len(piece.ids)) >= _SAMPLE_TOKENS:
            break
    return joined(found)


def agreement(sample: Piece, tokenizer: Tokenizer) -> float | None:
    """The share of the ids that come back when their text is encoded. None if they are too few.

    A tokenizer's own ids all do, but at the ends of a stretch. Another's spell strings that this
    one would have cut in other places.
    """
    if len(sample.ids) and np.isin(sample.ids, tokenizer.marker_ids).mean() > _MOST_MARKERS:
        return 0
    runs = sample.documents(tokenizer.special_ids)
    places = [(ids, at) for ids in runs for at in range(0, len(ids), _STRETCH_TOKENS)]
    stretches = [
        ids[at : at + _STRETCH_TOKENS]
        for ids, at in places[:: 1 + len(places) // _CHECKED_STRETCHES]
    ]
    back = checked = 0
    texts = tokenizer.texts(stretches).to_pylist()
    for ids, again in zip(stretches, tokenizer.ids(texts), strict=True):
        inner = Counter(ids[3:-3].tolist())
        back += (inner & Counter(again.tolist())).total()
        checked += inner.total()
    return back / checked if checked >= _LEAST_CHECKED else None


def _is_packed(sample: Piece, separators: Sequence[int]) -> bool:
    """Whether its rows are of one length, and mostly end in the middle of a document."""
    is_mark = np.isin(sample.ids, separators)
    starts = sample.row_starts[sample.row_starts > 0]
    rows = sample.row_starts.searchsorted(np.flatnonzero(~is_mark), "right")
    within = len(sample.documents(separators)) > len(np.unique(rows))
    clean_ends = is_mark[starts] | is_mark[starts - 1]
    is_even = len(set(np.diff(starts, prepend=0).tolist())) <= 1
    return bool(within and is_even and 2 * clean_ends.sum() <= len(starts))


def _laid_out(source: Source, column: str | None, decoding: Decoding) -> Source:
    tokenizer = decoding.load()
    layout = TokenLayout(
        tokenizer=decoding.tokenizer.file,
        separators=decoding.separators(),
        column=column,
        ends_with_row=True,
    )
    if not column:
        stated = arrays.described(source, decoding.dtype)
        source = replace(source, format=stated.format)
        layout = msgspec.structs.replace(
            layout,
            dtype=stated.dtype,
            offset=stated.offset,
            tokens=stated.tokens,
            index=stated.index,
            ends_with_row=bool(stated.index),
        )
    sample = _sample(source, layout)
    documents.check_ids(sample.ids, tokenizer.vocab_size)
    share = agreement(sample, tokenizer) if decoding.check_ids else None
    if share is not None and share < _LEAST_AGREEMENT:
        [text] = tokenizer.texts([sample.ids[:16]]).to_pylist()
        raise InputError(
            f"under {decoding.tokenizer.name} its ids are noise, such as {text[:60]!r}: only"
            f" {share:.1%} of them come back when their text is encoded. Name the tokenizer that"
            f" wrote it with {option('--tokenizer')}. If that text is right, and was tokenized in"
            f" pieces or with dropout, pass {option('--no-check-ids', True)}"
        )
    if layout.ends_with_row and _is_packed(sample, layout.separators):
        layout = msgspec.structs.replace(layout, ends_with_row=False)
    elif (layout.ends_with_row or not layout.separators) and not len(
        sample.separators_at(layout.separators)
    ):
        layout = msgspec.structs.replace(layout, has_separators=False)
    return replace(source, layout=layout)


def laid_out(source: Source, text_fields: tuple[str, ...], decoding: Decoding) -> Source:
    """A token file with its layout. Any other file is given back as it is."""
    column = tables.column_of(source, text_fields)
    if not column and source.reader != TOKEN_READER:
        return source
    try:
        source.refuse_pointer()
        return _laid_out(source, column, decoding)
    except InputError as error:
        raise InputError(f"{remote.shown(source.uri)}: {error.message}.") from None
