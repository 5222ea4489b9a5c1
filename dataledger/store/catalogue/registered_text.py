"""Lets a connection read the text and the fields of registered records from the user's files."""

import itertools
import threading
import uuid
from functools import cached_property, lru_cache
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import PythonUDFType
from duckdb.sqltypes import BIGINT, VARCHAR

from dataledger.errors import LedgerError, with_flags
from dataledger.model.events import RevisionEvent
from dataledger.model.manifest import Shard
from dataledger.readers.rereading import NEEDS, Rereader
from dataledger.store import sql_files
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles

_OPEN_SHARDS = 8


class _Fields:
    """The function that DuckDB calls, from any of its threads."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._reader = lru_cache(_OPEN_SHARDS)(self._opened)

    @cached_property
    def _shards(self) -> dict[str, Shard]:
        events = self._store.journal.events(RevisionEvent)
        every = (shard for event in events for shard in self._store.manifest(event.manifest).shards)
        return {shard.sha256: shard for shard in every if shard.files}

    def _opened(self, sha256: str) -> Rereader:
        shard = self._shards[sha256]
        return ShardFiles.of(self._store).rereader(shard.files, shard.location)

    def _values(self, names: Any, shards: Any, rows: pa.Table) -> pa.Array:
        pieces, at = [pa.nulls(0, pa.string())], 0
        for (name, shard), run in itertools.groupby(
            zip(names.to_pylist(), shards.to_pylist(), strict=True)
        ):
            own = rows.slice(at, len(list(run)))
            pieces += self._reader(shard).columns(own, [name])[name].chunks
            at += len(own)
        return pa.concat_arrays(pieces)

    def read(self, names: Any, shards: Any, inputs: Any, places: Any, doc_ids: Any) -> Any:
        """A failure is returned as a value, since DuckDB would print an exception's traceback."""
        values = faults = pa.nulls(len(names), pa.string())
        try:
            with self._lock:
                values = self._values(names, shards, pa.table([inputs, places, doc_ids], NEEDS))
        except (LedgerError, OSError) as error:
            faults = pa.repeat(with_flags(getattr(error, "message", str(error))), len(names))
        return pa.StructArray.from_arrays([values, faults], ["value", "fault"])


def allow(db: duckdb.DuckDBPyConnection, store: Store) -> None:
    """Connections to one catalogue share their functions, so each has a name of its own."""
    name = f"ledger_read_{uuid.uuid4().hex}"
    takes: list[Any] = [VARCHAR, VARCHAR, VARCHAR, BIGINT, VARCHAR]
    gives = duckdb.struct_type({"value": VARCHAR, "fault": VARCHAR})
    db.create_function(name, _Fields(store).read, takes, gives, type=PythonUDFType.ARROW)
    db.execute(sql_files.statements("project")["registered_field"].replace("{function}", name))
