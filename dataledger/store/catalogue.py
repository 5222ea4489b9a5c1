"""The DuckDB catalogue: a disposable projection of the journal, made in generations.

A generation holds `base.duckdb`, which commands open read-only, and a copy of it, `ledger.duckdb`,
which people may open as they like. No file is changed once its generation is in use.
"""

import fcntl
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from dataledger.errors import LedgerError
from dataledger.store import files, holders, runs, sql_files
from dataledger.store.folder import Store

Connection = duckdb.DuckDBPyConnection
PUBLIC = "ledger.duckdb"
_BASE, _STAMP = "base.duckdb", "stamp.json"
NO_DOWNLOADS: dict[str, Any] = {"autoinstall_known_extensions": False}


def _wanted(store: Store) -> dict[str, Any]:
    """What an up-to-date generation was made from."""
    from dataledger import __version__

    number = store.journal.last_number()
    definitions = [__version__, sql_files.texts("schema"), sql_files.texts("internal")]
    return {
        "schema": files.sha256(files.canonical(definitions)),
        "root": str(store.root),
        "live": runs.live_logs(store),
        "number": number,
        "head": store.journal.read(number).sha256 if number else None,
    }


def current(store: Store) -> tuple[Path, dict[str, Any]] | None:
    """The generation in use, and what it was made from."""
    try:
        generation = (store.root / (store.root / PUBLIC).readlink()).parent
        return generation, json.loads((generation / _STAMP).read_bytes())
    except (OSError, ValueError):
        return None


def announce(store: Store) -> None:
    """The catalogue's stamp is the only record of where a copied ledger came from."""
    found = current(store)
    holders.announce(store, found[1]["root"] if found else None)


def _continues(store: Store, stamp: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a generation needs only the newer records applied to it."""
    number = stamp["number"]
    if stamp["schema"] != wanted["schema"] or not 0 < number <= wanted["number"]:
        return False
    return bool(store.journal.read(number).sha256 == stamp["head"])


def _is_open_elsewhere(generation: Path) -> bool:
    try:
        with (generation / PUBLIC).open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def _generate(
    store: Store, wanted: dict[str, Any], start: tuple[Path, dict[str, Any]] | None
) -> Path:
    from dataledger.store.projection import project

    folder = store.root / "catalogue"
    older = sorted(folder.glob("[0-9]*"))
    generation = folder / f"{wanted['number']:010d}-{os.urandom(4).hex()}"
    generation.mkdir(parents=True)
    try:
        if start:
            shutil.copyfile(start[0] / _BASE, generation / _BASE)
        settings = {**NO_DOWNLOADS, "storage_compatibility_version": "v1.0.0"}
        with duckdb.connect(generation / _BASE, config=settings) as db:
            project(db, store, start[1] if start else None, wanted)
            db.execute("CHECKPOINT")
        shutil.copyfile(generation / _BASE, generation / PUBLIC)
        (generation / _STAMP).write_bytes(files.canonical(wanted))
    except BaseException:
        shutil.rmtree(generation, ignore_errors=True)
        raise
    before = current(store)
    with files.draft(store.root) as link:
        link.symlink_to((generation / PUBLIC).relative_to(store.root))
        link.replace(store.root / PUBLIC)
    for old in older:
        if not (before and old == before[0]) and not _is_open_elsewhere(old):
            shutil.rmtree(old, ignore_errors=True)
    return generation


def refresh(store: Store, *, anew: bool = False) -> Path:
    """Catch up with the journal, or start again from its first record. Returns the generation."""
    store.require()
    announce(store)
    found = current(store)
    if found and found[1] == _wanted(store) and not anew and (found[0] / PUBLIC).exists():
        return found[0]
    with files.locked(store.lock_path("catalogue")):
        found, wanted = current(store), _wanted(store)
        if found and not anew and (found[0] / PUBLIC).exists():
            if found[1] == wanted:
                return found[0]
            if _continues(store, found[1], wanted):
                try:
                    return _generate(store, wanted, found)
                except (FileNotFoundError, duckdb.Error):
                    pass  # The old generation is damaged, and the journal has all it held.
        return _generate(store, wanted, None)


def _open_as_reader(store: Store) -> Connection:
    """The generation in use if it is up to date and sound, else a catalogue in memory."""
    from dataledger.store.projection import project

    found, wanted = current(store), _wanted(store)
    if found and found[1] == wanted:
        with suppress(duckdb.Error):
            return duckdb.connect(found[0] / _BASE, read_only=True, config=NO_DOWNLOADS)
    db = duckdb.connect(config=NO_DOWNLOADS)
    project(db, store, None, wanted)
    return db


def _open(store: Store) -> Connection:
    folder = store.root / "catalogue"
    if not store.writable or (folder.exists() and not os.access(folder, os.W_OK)):
        return _open_as_reader(store)
    try:
        return duckdb.connect(refresh(store) / _BASE, read_only=True, config=NO_DOWNLOADS)
    except duckdb.Error:
        pass  # Damaged, or cleared away between finding it and opening it.
    try:
        return duckdb.connect(refresh(store, anew=True) / _BASE, True, NO_DOWNLOADS)
    except duckdb.Error as error:
        raise LedgerError(f"Cannot write the catalogue in {store.root}: {error}") from None


def connect(store: Store) -> Connection:
    """A read-only connection that sees every committed record."""
    store.require()
    db = _open(store)
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if stores := db.execute("SELECT DISTINCT store FROM shards WHERE store[1] <> '/'").fetchall():
        from dataledger.store import remote_shards

        remote_shards.register(db, [address for (address,) in stores])
    return db
