"""A ledger's folder and SQL."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataledger.execution import Execution
from dataledger.store import revisions
from dataledger.store.folder import Store

if TYPE_CHECKING:
    import duckdb

    from dataledger.query import Result, Row, Session
    from dataledger.store.integrity import Verification

PathLike = str | os.PathLike[str]
Values = Sequence[Any] | Mapping[str, Any] | None


def as_paths(given: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(p) for p in ([given] if isinstance(given, str | os.PathLike) else given)]


class Base:
    """What every subject shares: the folder, SQL on it, and its upkeep."""

    def __init__(self, path: PathLike | None = None, execution: Execution | None = None) -> None:
        self._store = Store(Path(path or os.environ.get("DATALEDGER_HOME") or ".dataledger"))
        self.execution = execution or Execution()

    @property
    def path(self) -> Path:
        return self._store.root

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"

    @contextmanager
    def _session(self) -> Iterator[Session]:
        from dataledger.query import session

        with session(self._store) as opened:
            yield opened

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Surrounds a change, and then brings ledger.duckdb up to date."""
        yield
        with self._session():
            pass

    def refuse_inside(self, path: PathLike) -> None:
        """Raise if writing this file would change the ledger or its store."""
        self._store.refuse_inside(Path(path))

    def verify(self, ref: str | None = None) -> Verification:
        """Check the journal's chain and the hash of every stored file, or of one revision's."""
        from dataledger.store.integrity import verify

        return verify(self._store, revisions.resolve(self._store, ref).revision if ref else None)

    def log(self) -> list[Row]:
        """The journal's events, oldest first."""
        return self.sql("FROM journal ORDER BY rowid")

    def rebuild(self) -> Path:
        """Make the catalogue again from the journal. Returns the path of ledger.duckdb."""
        from dataledger.store import catalogue

        catalogue.refresh(self._store, anew=True)
        return self.path / catalogue.PUBLIC

    def sql(self, query: str, params: Values = None) -> list[Row]:
        """The rows of a read-only query, or of a named one, as dictionaries."""
        with self._session() as sql:
            return sql.rows(query, params)

    @contextmanager
    def stream(self, query: str, params: Values = None) -> Iterator[Result]:
        """Like `sql`, for a result too large to hold."""
        with self._session() as sql:
            yield sql.stream(query, params)

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A read-only DuckDB connection to the ledger as it is now, for `.df()` and the like."""
        from dataledger.store import catalogue

        return catalogue.connect(self._store)
