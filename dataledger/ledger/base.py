"""A ledger's folder and SQL."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from dataledger.execution import Execution
from dataledger.lazy import duckdb, pl
from dataledger.model.events import RevisionEvent
from dataledger.model.manifest import RefLike
from dataledger.model.results import Verification
from dataledger.model.values import Json, Row
from dataledger.public import public
from dataledger.query import Result, Session, Values, session
from dataledger.store import revisions
from dataledger.store.root import Store

PathLike = str | os.PathLike[str]


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class _LazyFrame(Protocol):
    def collect_schema(self) -> object: ...


Inputs = PathLike | _ArrowStream | _LazyFrame | Iterable[object]
"""Paths; a polars, pandas or Arrow table; a Hugging Face dataset; or an iterable of dicts."""


class Base:
    """What every subject shares: the folder, SQL on it, and its upkeep."""

    def __init__(self, path: PathLike | None = None, execution: Execution | None = None) -> None:
        self._store = Store(Path(path or os.environ.get("DATALEDGER_HOME") or ".dataledger"))
        self.execution = execution or Execution()

    @property
    def path(self) -> Path:
        return self._store.root

    @property
    def commits(self) -> int:
        """How many journal records this object has written."""
        return self._store.journal.commits

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with session(self._store) as opened:
            yield opened

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Surrounds a change, and then brings ledger.duckdb up to date."""
        yield
        with self._session():
            pass

    @public
    def refuse_inside(self, path: PathLike) -> None:
        """Raise if writing this file would change the ledger or its store."""
        self._store.refuse_inside(Path(path))

    @public
    def verify(self, ref: RefLike | None = None) -> Verification:
        """Check the journal's chain and the hash of every stored file, or of one revision's."""
        from dataledger.store.upkeep.integrity import verify

        return verify(self._store, revisions.resolve(self._store, ref).revision if ref else None)

    @public
    def log(self) -> list[Row]:
        """The journal's events, oldest first."""
        return self.sql("FROM journal ORDER BY rowid")

    @public
    def rebuild(self) -> Path:
        """Make the catalogue again from the journal. Returns the path of ledger.duckdb."""
        from dataledger.store.catalogue import generations

        generations.refresh(self._store, anew=True)
        return self.path / generations.PUBLIC

    @public
    def sql(self, query: str, params: Values = None) -> list[Row]:
        """The rows of a read-only query, or of a named one, as dictionaries."""
        with self._session() as sql:
            return sql.rows(query, params)

    @public
    def frame(self, query: str, params: Values = None) -> "pl.DataFrame":
        """Like `sql`, as a polars DataFrame."""
        with self._session() as sql:
            return sql.frame(query, params)

    @contextmanager
    def stream(self, query: str, params: Values = None) -> Iterator[Result]:
        """Like `sql`, for a result too large to hold."""
        with self._session() as sql:
            yield sql.stream(query, params)

    @public
    def sql_notes(self, query: str, params: Mapping[str, Json] | None = None) -> list[str]:
        """Why a query may not mean what it seems to: it spans revisions, or mistakes an id."""
        from dataledger.query.traps import notes_on

        every = {event.revision for event in self._store.journal.events(RevisionEvent)}
        return notes_on(query, params or {}, len(every))

    @public
    def ui(self, port: int = 0, announce: Callable[[str], object] = print) -> None:
        """Serve the read-only viewer on loopback until interrupted. Port 0 is any free one."""
        from dataledger.views.viewer.serving import serve

        serve(self._store, port, announce)

    @public
    def connect(self) -> "duckdb.DuckDBPyConnection":
        """A read-only DuckDB connection to the ledger as it is now, for `.df()` and the like."""
        from dataledger.store.catalogue import generations, signing

        signing.allow(db := generations.connect(self._store))
        return db
