"""A score of a revision's train documents, with their tokens, held in memory for its pages."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.errors import LedgerError
from dataledger.model.manifest import Pin, Ref, Shard
from dataledger.query import Session
from dataledger.staging.score_tables import by_shard
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Floats, Indexes
from dataledger.text.tokens import Tokenizer

_MOST_HELD = 8


def _tokens(store: Store, shard: Shard, pin: Pin) -> Indexes:
    read = ShardFiles.of(store).read
    if shard.counted_in == pin.revision:
        return np.concatenate([rows["tokens"].to_numpy() for _, rows in read(shard, ["tokens"])])
    count = Tokenizer(store.get(pin.file)).count
    return np.concatenate([count(rows["text"].to_pylist()) for _, rows in read(shard, ["text"])])


@dataclass(frozen=True)
class Scored:
    """Sorted by value. A document is `rows[i]` of `shards[owners[i]]`."""

    shards: list[Shard]
    owners: Indexes
    rows: Indexes
    values: Floats
    tokens: Indexes

    def between(self, least: float | None, most: float | None) -> pa.Table:
        start = 0 if least is None else self.values.searchsorted(least)
        stop = len(self.values) if most is None else self.values.searchsorted(most, "right")
        names = pa.array([shard.sha256 for shard in self.shards])
        owners = pa.DictionaryArray.from_arrays(self.owners[start:stop], names)
        return pa.table(
            {"shard": owners, "row": self.rows[start:stop], "value": self.values[start:stop]}
        )


def _scored(store: Store, sql: Session, ref: Ref, name: str) -> Scored:
    shards, pin = (
        revisions.shards(store, ref.of("train")),
        revisions.manifest(store, ref.revision).tokenizer,
    )
    stored = dict(by_shard(sql, ref.revision, [name]))
    columns: list[list[NDArray[Any]]] = [
        [np.empty(0, kind)] for kind in (np.int64, np.int64, np.float64, np.int64)
    ]
    for number, shard in enumerate(shards):
        if own := stored.get(shard.sha256):
            rows = own["row"].to_numpy()
            found = (
                np.full(len(rows), number),
                rows,
                own["value"].to_numpy(),
                _tokens(store, shard, pin)[rows],
            )
            for column, values in zip(columns, found, strict=True):
                column.append(values)
    owners, rows, values, tokens = map(np.concatenate, columns)
    order = np.lexsort([rows, owners, values])
    return Scored(shards, owners[order], rows[order], values[order], tokens[order])


class ScoredCache:
    def __init__(self) -> None:
        self._held: dict[object, Scored] = {}
        self._lock = threading.Lock()

    def get(self, store: Store, sql: Session, ref: Ref, name: str) -> Scored:
        if not (event := revisions.score_events(store, ref.revision).get(name)):
            raise LedgerError(f"{ref} has no score {name!r}.")
        key = (ref.revision, name, *event.files)
        with self._lock:
            self._held[key] = found = self._held.pop(key, None) or _scored(store, sql, ref, name)
            if len(self._held) > _MOST_HELD:
                del self._held[next(iter(self._held))]
            return found
