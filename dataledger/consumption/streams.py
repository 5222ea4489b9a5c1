"""What one rank saw in one attempt of a run, as it is stored."""

from collections.abc import Iterable

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dataledger.consumption.windows import EVERYTHING
from dataledger.text.kernel import Indexes

MARGIN = 8
_MOST_HITS = 1 << 19
HIT = np.dtype(
    [
        ("hash", "<u8"),
        ("batch", "<u4"),
        ("count", "<u4"),
        ("least", "<u4"),
        ("most", "<u4"),
        ("margin", "u1"),
        ("is_listed", "?"),
    ]
)
"""A sighting of a window, or `count` of them from that batch on.

`least` and `most` are its extreme ids, which show a special token. `margin` counts, up to 2, how
many times MARGIN tokens follow it in its row. `is_listed` marks a window of the watch list.
"""
Hits = NDArray[np.void]


class Stream(Struct, kw_only=True):
    """`signature` hashes the first batches, so it is equal on ranks that get the same ones.

    `progress` has pairs of batches and their tokens, and `marks` of a logged step and the batches
    by then. The sample is whole below `bound`, and for the list `listed` below `listed_bound`.
    """

    rank: int
    started: float
    ended: float = 0
    signature: int = 0
    batches: int = 0
    tokens: int = 0
    rows: int = 0
    most_rows: int = 0
    widest: int = 0
    is_padded: bool = False
    is_watched: bool = False
    progress: bytes = b""
    marks: bytes = b""
    bound: int = EVERYTHING
    listed: str | None = None
    listed_bound: int = 0
    sample: bytes = b""

    @property
    def hits(self) -> Hits:
        return np.frombuffer(self.sample, HIT)

    def tokens_after(self, batches: Indexes | int) -> Indexes:
        """Past its last record, as when it was killed before saving, its mean batch goes on."""
        known = pairs(self.progress)
        beyond = np.maximum(batches - self.batches, 0) * self.tokens / max(self.batches, 1)
        return np.asarray(np.rint(np.interp(batches, known[:, 0], known[:, 1]) + beyond), np.int64)

    def thinned(self, bound: int) -> "Stream":
        bound = min(bound, self.bound)
        return msgspec.structs.replace(self, bound=bound, sample=below(self.hits, bound).tobytes())


def pairs(stored: bytes) -> Indexes:
    return np.frombuffer(stored, "<i8").reshape(-1, 2)


def joined(pieces: Iterable[Hits]) -> Hits:
    """The pieces as one array. They are copied as bytes, since NumPy joins records slowly."""
    return np.frombuffer(bytearray().join(piece.view(np.uint8).data for piece in pieces), HIT)


def below(hits: Hits, bound: int) -> Hits:
    return hits.compress((hits["hash"] < np.uint64(bound)) | hits["is_listed"])


def encode(streams: Iterable[Stream]) -> bytes:
    return msgspec.msgpack.encode(list(streams))


def decode(data: bytes) -> list[Stream]:
    return msgspec.msgpack.decode(data, type=list[Stream])


def combined(streams: Iterable[Stream]) -> list[Stream]:
    """Each stream once, as it was last given, oldest first and all with one bound."""
    newest = {(each.started, each.rank): each for each in streams}
    bound = min((each.bound for each in newest.values()), default=EVERYTHING)
    kept = sum(np.count_nonzero(each.hits["hash"] < np.uint64(bound)) for each in newest.values())
    bound = bound * _MOST_HITS // max(int(kept), _MOST_HITS)
    return [newest[key].thinned(bound) for key in sorted(newest)]
