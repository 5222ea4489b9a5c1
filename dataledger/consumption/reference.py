"""The sample of the windows of a run's data, with which what the run saw is compared."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from backports import zstd
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from dataledger.consumption.windows import EVERYTHING, WINDOW, WatchList, chosen
from dataledger.model.constants import SPLITS
from dataledger.text.kernel import Hashes

KNOWN = np.dtype([("hash", "<u8"), ("group", "<i4"), ("offset", "<u4")])
"""A window, with its place in its document. Its group is SHARED unless it stands only once."""
Known = NDArray[np.void]
SHARED = -1
_TRAIN_WINDOWS, _LEAST_WINDOWS, _LISTED_WINDOWS = 1 << 19, 1 << 14, 1 << 13
_MOST_LISTED = 1 << 17


class Group(Struct, frozen=True):
    """One split of a dataset or of a mixture's part. Its sample is whole below `bound`."""

    part: str
    split: str
    documents: int
    tokens: int
    bound: int = EVERYTHING
    listed_bound: int = EVERYTHING
    duplicate_tokens: int = 0
    """Those that registered files hold beside their unique `tokens`."""

    @property
    def held_tokens(self) -> int:
        return self.tokens + self.duplicate_tokens

    @property
    def is_train(self) -> bool:
        return self.split == SPLITS[0]


class Reference(Struct, frozen=True, dict=True):
    groups: list[Group]
    special_ids: list[int]
    sample: bytes
    """As `packed` gives it."""

    @cached_property
    def windows(self) -> Known:
        """Sorted by hash."""
        planes = np.frombuffer(zstd.decompress(self.sample), np.uint8).reshape(KNOWN.itemsize, -1)
        return np.ascontiguousarray(planes.T).view(KNOWN).ravel()

    def listed(self) -> Hashes:
        """The windows that a run is to keep whatever its bound."""
        own = self.windows[self.windows["group"] != SHARED]
        bounds = np.array([group.listed_bound for group in self.groups], np.uint64)
        return np.ascontiguousarray(own["hash"][own["hash"] < bounds[own["group"]]])


def packed(windows: Known) -> bytes:
    """The first byte of every window, then the second, and so on, compressed to under half."""
    planes = np.frombuffer(windows.tobytes(), np.uint8).reshape(-1, KNOWN.itemsize).T
    return bytes(zstd.compress(planes.tobytes()))


def bounded(groups: Sequence[Group]) -> list[Group]:
    """The groups with their bounds, the densest sample first."""
    parts = sum(group.is_train for group in groups)
    listed = min(_LISTED_WINDOWS, _MOST_LISTED // len(groups))

    def with_bounds(group: Group) -> Group:
        size = max(_TRAIN_WINDOWS // parts if group.is_train else 0, _LEAST_WINDOWS)
        bound, listed_bound = (
            min(EVERYTHING * n // max(group.held_tokens, 1), EVERYTHING) for n in (size, listed)
        )
        return replace(group, bound=bound, listed_bound=listed_bound)

    return sorted(map(with_bounds, groups), key=lambda group: -group.bound)


def sampled(
    documents: Sequence[NDArray[np.uint32]], number: int, bound: int, denser: WatchList
) -> Known:
    """The windows of some documents of a group: its own sample, and those of `denser` ones."""
    lengths = np.array([len(each) for each in documents])
    if lengths.sum() < WINDOW:
        return np.empty(0, KNOWN)
    places, hashes, _, _ = chosen(np.concatenate(documents), bound, denser)
    ends = np.cumsum(lengths)
    owners = ends.searchsorted(places, "right")
    windows = np.empty(len(places), KNOWN)
    windows["hash"], windows["group"] = hashes, number
    windows["offset"] = places - (ends - lengths)[owners]
    return windows[places + WINDOW <= ends[owners]]


def distinct(pieces: Sequence[Known]) -> Known:
    """Each window once, in order. One that stood more than once is SHARED."""
    windows = np.concatenate([np.empty(0, KNOWN), *pieces])
    _, firsts, counts = np.unique(windows["hash"], return_index=True, return_counts=True)
    windows = windows.take(firsts)
    windows["group"][counts > 1] = SHARED
    return windows
