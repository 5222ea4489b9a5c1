"""The user's own files, as a registered revision remembers them so as to read them again."""

from collections.abc import Iterator

from msgspec import Struct


class Mark(Struct, frozen=True):
    """Where a file was, and what tells it from any other. `modified` is its time, as a number."""

    uri: str
    size: int
    modified: str
    sha256: str


class TokenLayout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the ids lie in a token file, and where its documents end.

    `tokenizer` is the ledger's file that gives the ids their text. An array has so many `tokens` of
    a `dtype` from the byte `offset`, and a table has them in a `column`. A document ends at any of
    the `separators` and, with `ends_with_row`, where a table's row or an entry of the `index` does.
    """

    tokenizer: str
    separators: tuple[int, ...]
    dtype: str = ""
    offset: int = 0
    tokens: int = 0
    column: str | None = None
    index: Mark | None = None
    ends_with_row: bool = False
    has_separators: bool = True
    """Whether any stands among its first ids, if it has rows to go by too."""
    continued: bool = False
    """Whether its first ids are the rest of a document that begins in the shard before."""
    following: "tuple[Following, ...]" = ()
    """The shards in which its last document goes on."""


class Following(Struct, frozen=True):
    mark: Mark
    layout: TokenLayout


class UserFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A registered file, with all that decides its records. `label` is its rows' `input`."""

    label: str
    mark: Mark
    format: str
    reader: str
    compression: str | None = None
    encoding: str = "utf-8"
    text_fields: tuple[str, ...] = ()
    id_field: str | None = None
    url_field: str | None = None
    layout: TokenLayout | None = None

    def marks(self) -> Iterator[Mark]:
        """Its own, and those of the other files that reading it needs."""
        yield self.mark
        if self.layout:
            yield from filter(None, [self.layout.index])
            yield from (each.mark for each in self.layout.following)


class Move(Struct, frozen=True):
    """Files whose address began with `old` were found again under `new`, with `query` after it.

    Their hashes were right, and none was modified after `checked`.
    """

    old: str
    new: str
    query: str
    checked: int
