"""SQL on the catalogue: a user's own, the named queries, and the library's."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import msgspec

from dataledger import lazy
from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.listings import NamedQuery
from dataledger.model.run_row import RunRow
from dataledger.model.values import Json, Row
from dataledger.store import sql_files
from dataledger.store.catalogue import write_guard
from dataledger.store.root import Store

with lazy.imports():
    import duckdb
    import polars as pl

    from dataledger.store.catalogue import generations, signing


Values = Sequence[Json] | Mapping[str, Json] | None
"""For a query's parameters, by place or by name."""
R = TypeVar("R")
_FETCH_ROWS = 2048


@dataclass(frozen=True)
class Result:
    """A query's columns, and its rows as they are fetched."""

    columns: list[str]
    types: list[str]
    rows: Iterator[tuple[Json, ...]]


def named_queries() -> list[NamedQuery]:
    """Each query of sql/queries, with the comment that opens it and the values that it takes."""
    return [
        {
            "name": name,
            "parameters": list(dict.fromkeys(re.findall(r"\$([a-z_]+)", text))),
            "description": " ".join(re.findall(r"^-- (.*)", text, re.MULTILINE)),
        }
        for name, text in sql_files.texts("queries").items()
    ]


def query_text(query: str, values: Values) -> str:
    for named in named_queries():
        if named["name"] == query.strip():
            if set(named["parameters"]) != set(values or ()):
                wanted = " ".join(f"{option('--param')} {name}=..." for name in named["parameters"])
                raise UsageError(f"The query {query} takes {wanted or 'no --param'}.")
            return sql_files.texts("queries")[named["name"]]
    if re.fullmatch(r"\s*\w*\s*", query):
        names = ", ".join(sql_files.texts("queries"))
        raise UsageError(f"{query!r} is neither SQL nor a named query. These are named: {names}.")
    return query


def _distinct(names: list[str]) -> list[str]:
    return [f"{n}_{names[:i].count(n)}" if n in names[:i] else n for i, n in enumerate(names)]


class Session:
    """One read-only connection."""

    def __init__(self, store: Store, db: "duckdb.DuckDBPyConnection") -> None:
        self._store, self.db = store, db

    def _execute(self, text: str, values: Values) -> "duckdb.DuckDBPyConnection":
        """Statements run one at a time, since one may set the path that the next writes to."""
        signing.allow_for(self.db, text)
        if not write_guard.MAY_WRITE.search(text):
            return self.db.execute(text, values or None)
        statements = self.db.extract_statements(text)
        for statement in statements:
            own = values if statement is statements[-1] else None
            write_guard.refuse_writes(self._store, self.db, statement.query, own)
            self.db.execute(statement, own or None)
        return self.db

    def stream(self, query: str, values: Values = None) -> Result:
        found = self._execute(query_text(query, values), values)
        columns = found.description or []

        def rows() -> Iterator[tuple[Json, ...]]:
            while columns and (some := found.fetchmany(_FETCH_ROWS)):
                yield from some

        return Result(_distinct([c[0] for c in columns]), [str(c[1]) for c in columns], rows())

    def rows(self, query: str, values: Values = None) -> list[Row]:
        result = self.stream(query, values)
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]

    def runs(self, query: str, values: Values = None) -> list[RunRow]:
        """For a query that gives every column of `runs`, and perhaps more."""
        return cast(list[RunRow], self.rows(query, values))

    def typed(self, kind: type[R], statement: str, /, **values: object) -> list[R]:
        """As `ask`, with each row checked to be of a kind, and cut to its columns."""
        return [msgspec.convert(row, kind) for row in self.ask(statement, **values)]

    def frame(self, query: str, values: Values = None) -> "pl.DataFrame":
        with warnings.catch_warnings():  # DuckDB advises a relation, which skips the write guard.
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
            return pl.DataFrame(self._execute(query_text(query, values), values).to_arrow_table())

    def ask(self, statement: str, /, **values: object) -> list[Row]:
        """Run `file.name` from sql/internal."""
        file, name = statement.split(".")
        return self.rows(sql_files.statements(file)[name], values)


@contextmanager
def session(store: Store) -> Iterator[Session]:
    try:
        with generations.connected(store) as db:
            yield Session(store, db)
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.Error, UnicodeError) as error:
        advice = ""
        if re.search("read-only mode|base table", str(error)):
            advice = "\nThe ledger changes only through commands; a TEMP table is allowed."
        elif isinstance(error, duckdb.CatalogException | duckdb.BinderException):
            advice = "\n`dataledger sql relations` and `dataledger sql columns` list what there is."
        elif re.search("/(shards|tables)/", str(error)):
            advice = "\nRun `dataledger verify`."
        raise LedgerError(f"{error}{advice}") from None
