"""The catalogue's files, which are made in generations.

A generation holds `base.duckdb`, which commands open read-only, and a copy of it, `ledger.duckdb`,
which people may open as they like. No file is changed once its generation is in use.
"""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import duckdb
import msgspec
import numpy as np
from duckdb import DuckDBPyConnection as Connection

from dataledger import lazy
from dataledger.model.events import TakedownEvent
from dataledger.model.values import JsonObject
from dataledger.storage import files, kept_arrays
from dataledger.store import catalogue, holders
from dataledger.store.catalogue.projection import create, project
from dataledger.store.catalogue.stamp import Stamp, definitions_sha256, stamp_now
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.store.catalogue import registered_text, remote_shards


log = logging.getLogger(__name__)
PUBLIC = "ledger.duckdb"
BASE, _STAMP = "base.duckdb", "stamp.json"
NO_DOWNLOADS: JsonObject = {"autoinstall_known_extensions": False}
_WRITING = NO_DOWNLOADS | {"storage_compatibility_version": "v1.0.0"}


class Generation(NamedTuple):
    folder: Path
    stamp: Stamp


def current(store: Store) -> Generation | None:
    """The generation in use."""
    try:
        folder = (store.root / (store.root / PUBLIC).readlink()).parent
        return Generation(folder, msgspec.json.decode((folder / _STAMP).read_bytes(), type=Stamp))
    except (OSError, ValueError):
        return None


def announce(store: Store) -> None:
    """The catalogue's stamp is the only record of where a copied ledger came from."""
    found = current(store)
    holders.announce(store, found.stamp.root if found else None)


def continues(store: Store, stamp: Stamp, wanted: Stamp) -> bool:
    """Whether a generation needs only the newer records applied to it."""
    number = stamp.number
    if stamp.schema != wanted.schema or not 0 <= number <= wanted.number:
        return False
    newer = (store.journal.read(n).events for n in range(number + 1, wanted.number + 1))
    if any(isinstance(event, TakedownEvent) for events in newer for event in events):
        return False
    return not number or store.journal.read(number).sha256 == stamp.head


def _is_open_elsewhere(generation: Path) -> bool:
    try:
        with (generation / PUBLIC).open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def _made_blank() -> kept_arrays.Arrays:
    with tempfile.TemporaryDirectory(prefix="dataledger-") as folder:
        with duckdb.connect(Path(folder, BASE), config=_WRITING) as db:
            create(db)
        return {"file": np.fromfile(Path(folder, BASE), np.uint8)}


def blank() -> memoryview:
    """The file of a catalogue with no record, which takes half a second to make."""
    key = f"{definitions_sha256()} {duckdb.__version__}"
    return kept_arrays.kept(catalogue.__name__, key, _made_blank)["file"].data


def _generate(store: Store, wanted: Stamp, start: Generation | None) -> Path:
    folder = store.root / "catalogue"
    older = sorted(folder.glob("[0-9]*"))
    generation = folder / f"{wanted.number:010d}-{os.urandom(4).hex()}"
    generation.mkdir(parents=True)
    try:
        if start:
            shutil.copyfile(start.folder / BASE, generation / BASE)
        else:
            (generation / BASE).write_bytes(blank())
        with duckdb.connect(generation / BASE, config=_WRITING) as db:
            project(db, store, start.stamp if start else None, wanted)
            db.execute("CHECKPOINT")
        shutil.copyfile(generation / BASE, generation / PUBLIC)
        (generation / _STAMP).write_bytes(msgspec.json.encode(wanted))
    except BaseException:
        shutil.rmtree(generation, ignore_errors=True)
        raise
    with files.draft(store.root) as link:
        link.symlink_to((generation / PUBLIC).relative_to(store.root))
        link.replace(store.root / PUBLIC)
    for old in older:
        if not _is_open_elsewhere(old):
            shutil.rmtree(old, ignore_errors=True)
    return generation


def refresh(store: Store, *, anew: bool = False) -> Path:
    """Catch up with the journal, or start again from its first record. Returns the generation."""
    store = store.committed
    store.require()
    announce(store)
    found = current(store)
    if found and found.stamp == stamp_now(store) and not anew and (found.folder / PUBLIC).exists():
        return found.folder
    with files.locked(store.lock_path("catalogue")):
        found, wanted = current(store), stamp_now(store)
        if found and not anew and (found.folder / PUBLIC).exists():
            if found.stamp == wanted:
                return found.folder
            if continues(store, found.stamp, wanted):
                try:
                    return _generate(store, wanted, found)
                except (FileNotFoundError, duckdb.Error):
                    pass  # The old generation is damaged, and the journal has all it held.
        return _generate(store, wanted, None)


def _warn_behind(store: Store, error: Exception) -> None:
    """The journal has every fact, so a full disk fails neither a query nor a committed change."""
    log.warning("%s is behind, as it cannot be written (%s).", store.root / PUBLIC, error)


def catch_up(store: Store) -> None:
    """Bring ledger.duckdb up to date after a commit, if it can be written."""
    try:
        refresh(store)
    except (duckdb.Error, OSError) as error:
        _warn_behind(store, error)


def _open_as_reader(store: Store) -> Connection:
    """The generation in use if it is up to date and sound, else a catalogue in memory."""
    found, wanted = current(store), stamp_now(store)
    if found and found.stamp == wanted and not store.journal.staged:
        with suppress(duckdb.Error):
            return duckdb.connect(found.folder / BASE, read_only=True, config=NO_DOWNLOADS)
    create(db := duckdb.connect(config=NO_DOWNLOADS))
    project(db, store, None, wanted)
    return db


def _open(store: Store) -> Connection:
    folder = store.root / "catalogue"
    if not store.writable or (folder.exists() and not os.access(folder, os.W_OK)):
        return _open_as_reader(store)
    for _ in range(2):  # It may be cleared away between finding it and opening it, or damaged.
        with suppress(duckdb.Error, OSError):
            return duckdb.connect(refresh(store) / BASE, read_only=True, config=NO_DOWNLOADS)
    try:
        return duckdb.connect(refresh(store, anew=True) / BASE, True, NO_DOWNLOADS)
    except (duckdb.Error, OSError) as error:
        _warn_behind(store, error)
        return _open_as_reader(store)


def _open_staged(store: Store, folder: Path) -> Connection:
    """A copy of the catalogue, in a temporary folder, with what a transaction has staged."""
    with suppress(duckdb.Error, OSError):
        generation = refresh(store)
        stamp = msgspec.json.decode((generation / _STAMP).read_bytes(), type=Stamp)
        copy = shutil.copyfile(generation / BASE, folder / BASE)
        with duckdb.connect(copy, config=_WRITING) as db:
            project(db, store, stamp, stamp)
        return duckdb.connect(copy, read_only=True, config=NO_DOWNLOADS)
    return _open_as_reader(store)


@contextmanager
def connected(store: Store) -> Iterator[Connection]:
    """As `connect`, and within a transaction it sees what that has staged too."""
    if not store.journal.staged:
        with connect(store) as db:
            yield db
        return
    with (
        tempfile.TemporaryDirectory(prefix="dataledger-") as folder,
        _set_up(_open_staged(store, Path(folder)), store) as db,
    ):
        yield db


def connect(store: Store) -> Connection:
    """A read-only connection that sees every committed record."""
    store.require()
    return _set_up(_open(store), store)


def with_registered_text(db: Connection, store: Store) -> Connection:
    """Other ledgers need not wait for the readers to load."""
    if db.execute("FROM internal.registered LIMIT 1").fetchall():
        registered_text.allow(db, store)
    return db


def _set_up(db: Connection, store: Store) -> Connection:
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if stores := db.execute("FROM internal.stores WHERE store[1] <> '/'").fetchall():
        remote_shards.register(db, [address for (address,) in stores])
    return with_registered_text(db, store)


def forget_older(store: Store) -> None:
    """Leave no generation but an up-to-date one, even if another is open."""
    newest = None
    with suppress(duckdb.Error, OSError):  # With no room for a new one, none is left.
        newest = refresh(store)
    with files.locked(store.lock_path("catalogue")):
        found = current(store) if newest else None
        for folder in (store.root / "catalogue").iterdir():
            if folder not in (newest, found and found.folder):
                shutil.rmtree(folder, ignore_errors=True)
