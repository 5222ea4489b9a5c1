"""The driver's books: a DuckDB of every record's keys, with no text, that spills to disk."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.pipeline.parts import runs_of
from dataledger.store import sql_files
from dataledger.store.files import canonical

if TYPE_CHECKING:
    import duckdb

_BATCH_ROWS = 1 << 16
_LOAD_BYTES = 16 << 20


class Books:
    """Runs the statements of sql/internal/books.sql by name."""

    def __init__(self, db: "duckdb.DuckDBPyConnection") -> None:
        self.db = db
        self.run("create")

    def run(self, name: str) -> None:
        self.db.execute(sql_files.statements("books")[name])

    def query(self, name: str) -> Any:
        return self.db.sql(sql_files.statements("books")[name])

    def load(self, relation: str, tables: Iterable[pa.Table]) -> None:
        for table in runs_of(tables, _LOAD_BYTES):
            self.db.register("incoming", table)
            self.db.execute(f"INSERT INTO {relation} BY NAME FROM incoming")
        self.db.unregister("incoming")

    def batches(self, name: str) -> Iterator[pa.RecordBatch]:
        yield from self.query(name).to_arrow_reader(_BATCH_ROWS)

    def rows(self, name: str) -> list[dict[str, Any]]:
        return list(self.query(name).to_arrow_table().to_pylist())

    def digest(self, name: str, header: Any) -> str:
        """A SHA-256 over a header and then the byte strings that a statement gives."""
        digest = hashlib.sha256(canonical(header))
        for batch in self.batches(name):
            if len(batch):
                digest.update(batch[0].buffers()[2][: batch[0].total_values_length])
        return digest.hexdigest()


@contextmanager
def opened(folder: Path, execution: Execution) -> Iterator[Books]:
    import duckdb  # Here, since workers import this module and never open the books.

    from dataledger.store.catalogue import NO_DOWNLOADS

    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        **NO_DOWNLOADS,
        "memory_limit": f"{execution.sql_memory}B",
        "temp_directory": str(folder),
        "threads": min(execution.processes, 1 + execution.sql_memory // 200_000_000),
    }
    try:
        with duckdb.connect(config=settings) as db:
            yield Books(db)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).split("\n")[0]
        raise LedgerError(
            f"Out of disk space in {folder}, or of memory ({cause}). The ledger is unchanged. Free "
            "some space or raise --memory-limit, and run the command again."
        ) from None
