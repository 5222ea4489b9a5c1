"""A score of a revision's train documents, with their tokens, held in memory for its pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from dataledger.errors import LedgerError
from dataledger.model.manifest import Pin, Ref, Shard
from dataledger.staging.score_tables import by_shard
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Floats, Indexes
from dataledger.text.tokens import Tokenizer
from dataledger.views.records import first_place
from dataledger.views.viewer.context import sql, store, viewer

_BANDS = 5


def _tokens(store: Store, shard: Shard, pin: Pin) -> Indexes:
    read = ShardFiles.of(store).read
    if shard.counted_in == pin.revision:
        return np.concatenate([rows["tokens"].to_numpy() for _, rows in read(shard, ["tokens"])])
    count = Tokenizer(store.get(pin.file)).count
    return np.concatenate([count(rows["text"].to_pylist()) for _, rows in read(shard, ["text"])])


class Band(NamedTuple):
    least: float
    most: float


@dataclass(frozen=True)
class Scored:
    """Sorted by value."""

    places: Indexes
    values: Floats
    tokens: Indexes

    def between(self, least: float | None, most: float | None) -> tuple[pa.Table, list[Band]]:
        """The place and the band of each document within the bounds; and those few bands."""
        start = 0 if least is None else self.values.searchsorted(least)
        stop = len(self.values) if most is None else self.values.searchsorted(most, "right")
        values = self.values[start:stop]
        tops = (
            np.unique(values[np.arange(1, _BANDS + 1) * len(values) // _BANDS - 1])
            if len(values)
            else values
        )
        bottoms = values[np.append(0, values.searchsorted(tops, "right"))[:-1]]
        table = pa.table({"place": self.places[start:stop], "band": tops.searchsorted(values)})
        return table, list(map(Band, bottoms.tolist(), tops.tolist()))

    def values_at(self, places: Sequence[int]) -> dict[int, float]:
        own = np.isin(self.places, places)
        return dict(zip(self.places[own].tolist(), self.values[own].tolist(), strict=True))


def _read(ref: Ref, name: str) -> Scored:
    pin = revisions.manifest(store(), ref.revision).tokenizer
    stored = dict(by_shard(sql(), ref.revision, [name]))
    pieces = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    for shard in revisions.shards(store(), ref.of("train")):
        if own := stored.pop(shard.sha256, None):
            rows, whole = own["row"].to_numpy(), msgspec.structs.replace(shard, mask=None)
            tokens = _tokens(store(), whole, pin)[rows]
            pieces.append((rows + first_place(shard), own["value"].to_numpy(), tokens))
    places, values, tokens = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort([places, values])[: np.count_nonzero(~np.isnan(values))]
    return Scored(places[order], values[order], tokens[order])


def scored(ref: Ref, name: str) -> Scored:
    if not (event := revisions.score_events(store(), ref.revision).get(name)):
        raise LedgerError(f"{ref} has no score {name!r}.")
    key = ("scored", ref.revision, name, *event.files)
    return viewer().remembered(key, lambda: _read(ref, name))
