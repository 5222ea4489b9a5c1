"""The viewer's catalogue: a private copy that follows the journal, and can reach only the ledger.

So looking at a ledger writes nothing in it, and waits for no command.
"""

import itertools
import json
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import duckdb

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.model.values import Json
from dataledger.query.sessions import Result, Session, query_text
from dataledger.store.catalogue import generations, signing
from dataledger.store.catalogue.projection import project
from dataledger.store.catalogue.stamp import Stamp, stamp_now
from dataledger.store.root import Store
from dataledger.store.sql_files import literal

with lazy.imports():
    from dataledger.storage import folder
    from dataledger.store.catalogue import remote_shards


MOST_SECONDS = 30
_TABLE_FUNCTIONS = (
    *("docs", "range", "generate_series", "unnest", "json_each", "json_tree"),
    *("duckdb_columns", "duckdb_tables", "duckdb_views", "duckdb_functions"),
)
"""Others can read files, or change settings and so write logs."""


def _table_functions(node: Json) -> Iterator[str]:
    if isinstance(node, dict) and node.get("type") == "TABLE_FUNCTION":
        yield str(node["function"].get("function_name")).lower()
    for inner in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _table_functions(inner)


class Sandbox:
    """`folder` is for the copy."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder, self._lock = store, folder, threading.Lock()
        self._db: duckdb.DuckDBPyConnection | None = None
        self._stamp: Stamp | None = None
        self._addresses: set[str] = set()
        self._copies = itertools.count()

    def _open(self, wanted: Stamp) -> duckdb.DuckDBPyConnection:
        store, path = self._store, self._folder / f"{next(self._copies)}.duckdb"
        found, self._stamp = generations.current(store), None
        if found and generations.continues(store, found.stamp, wanted):
            with suppress(FileNotFoundError):
                shutil.copyfile(found.folder / generations.BASE, path)
                self._stamp = found.stamp
        if not self._stamp:
            path.write_bytes(generations.blank())
        db = duckdb.connect(path, config=generations.NO_DOWNLOADS)
        self._addresses = store.addresses()
        if remote := [address for address in self._addresses if not address.startswith("/")]:
            remote_shards.register(db, remote)
        folders = ", ".join(
            literal(folder.Folder(each).shown("")) for each in (str(store.root), *self._addresses)
        )
        db.execute(f"SET GLOBAL TimeZone = 'UTC'; SET allowed_directories = [{folders}]")
        db.execute("SET enable_external_access = false")
        return db

    def _current(self) -> duckdb.DuckDBPyConnection:
        store, wanted = self._store, stamp_now(self._store)
        if self._db and self._stamp and self._stamp.number != wanted.number:
            is_usable = (
                generations.continues(store, self._stamp, wanted)
                and store.addresses() == self._addresses
            )
            self._db = self._db if is_usable else None
        db = self._db or self._open(wanted)
        if self._stamp != wanted:
            self._db = None  # Unless this ends well, the next request starts afresh.
            project(db, store, self._stamp, wanted)
        self._db, self._stamp = db, wanted
        return db

    def session(self) -> Session:
        """It sees every committed record. The caller closes its `db`."""
        with self._lock:
            db = generations.with_registered_text(self._current().cursor(), self._store)
            return Session(self._store, db)


def only_reading(sql: Session, query: str, values: Mapping[str, Json], most_rows: int) -> Result:
    """The first rows of one SELECT, or of a named query."""
    text = query_text(query, values)
    [(tree,)] = sql.db.execute("SELECT json_serialize_sql(?::TEXT)", [text]).fetchall()
    if (parsed := json.loads(tree))["error"] or len(parsed["statements"]) != 1:
        sql.db.extract_statements(text)  # It raises a syntax error as such.
        raise LedgerError("The viewer runs one SELECT at a time, and nothing that writes.")
    if others := set(_table_functions(parsed)) - set(_TABLE_FUNCTIONS):
        raise LedgerError(f"{min(others)}() is not available here. `dataledger sql` has it.")
    signing.allow_for(sql.db, text)
    timer = threading.Timer(MOST_SECONDS, sql.db.interrupt)
    timer.start()
    try:
        found = sql.db.sql(text, params=dict(values) or None).limit(most_rows)
        return Result(found.columns, list(map(str, found.types)), iter(found.fetchall()))
    except duckdb.InterruptException:
        raise LedgerError(
            f"It took over {MOST_SECONDS} s. `dataledger sql` has no limit."
        ) from None
    finally:
        timer.cancel()
