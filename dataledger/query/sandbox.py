"""The viewer's catalogue: a private copy that follows the journal, and can reach only the ledger.

So looking at a ledger writes nothing in it, and waits for no command.
"""

import itertools
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import duckdb

from dataledger import lazy
from dataledger.query.sessions import Session
from dataledger.store.catalogue import generations
from dataledger.store.catalogue.projection import project
from dataledger.store.catalogue.stamp import Stamp, stamp_now
from dataledger.store.root import Store
from dataledger.store.sql_files import literal

with lazy.imports():
    from dataledger.storage import folder
    from dataledger.store.catalogue import remote_shards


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
