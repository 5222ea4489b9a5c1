"""Every record's keys and verdict, with no text, in a DuckDB on the driver that spills to disk."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from dataledger.engine.shuffle import joined
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.manifest import Cluster
from dataledger.model.values import Row
from dataledger.storage.files import canonical
from dataledger.store import sql_files

if TYPE_CHECKING:
    import duckdb

_BATCH_ROWS = 1 << 16
_LOAD_BYTES = 16 << 20


class KeyTables:
    """Runs the statements of sql/internal/keys.sql by name."""

    def __init__(self, db: "duckdb.DuckDBPyConnection") -> None:
        self.db = db
        self.run("create")

    def run(self, name: str) -> None:
        self.db.execute(sql_files.statements("keys")[name])

    def query(self, name: str) -> "duckdb.DuckDBPyRelation":
        return self.db.sql(sql_files.statements("keys")[name])

    def load(self, relation: str, tables: Iterable[pa.Table]) -> None:
        for table in joined(tables, _LOAD_BYTES):
            self.db.register("incoming", table)
            self.db.execute(f"INSERT INTO {relation} BY NAME FROM incoming")
            self.db.unregister("incoming")

    def batches(self, name: str) -> Iterator[pa.RecordBatch]:
        yield from self.query(name).to_arrow_reader(_BATCH_ROWS)

    def rows(self, name: str) -> list[Row]:
        return list(self.query(name).to_arrow_table().to_pylist())

    def largest_clusters(self) -> list[Cluster]:
        return msgspec.convert(self.rows("largest_clusters"), list[Cluster])

    def digest(self, name: str, header: object) -> str:
        """A SHA-256 over a header and then the byte strings that a statement gives."""
        digest = hashlib.sha256(canonical(header))
        for batch in self.batches(name):
            if len(batch):
                digest.update(batch[0].buffers()[2][: batch[0].total_values_length])
        return digest.hexdigest()


@contextmanager
def key_tables(folder: Path, execution: Execution) -> Iterator[KeyTables]:
    import duckdb  # Here, since workers import this module and never use DuckDB.

    from dataledger.store.catalogue.generations import NO_DOWNLOADS

    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        **NO_DOWNLOADS,
        "memory_limit": f"{execution.sql_memory}B",
        "temp_directory": str(folder),
        "threads": min(execution.processes, 1 + execution.sql_memory // 200_000_000),
    }
    try:
        with duckdb.connect(config=settings) as db:
            yield KeyTables(db)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).split("\n")[0]
        raise LedgerError(
            f"Out of disk space in {folder}, or of memory ({cause}). The ledger is unchanged. Free "
            "some space or raise --memory-limit, and run the command again."
        ) from None
