"""The lists of Parquet files behind the catalogue's views.

The lists sit in macros with a parameter, which DuckDB does not bind until a query needs them: a
lost or remote file cannot keep the catalogue from being made.
"""

import glob
from collections import defaultdict

from duckdb import DuckDBPyConnection as Connection

from dataledger.model.constants import REMOVED
from dataledger.store import sql_files
from dataledger.store.root import Store
from dataledger.store.sql_files import literal


def _path(store: Store, name: str, address: str | None = None) -> str:
    from dataledger.storage.folder import Folder

    if address:  # dir[:0] is empty, and only keeps the path from being bound early.
        return f"concat(dir[:0], {literal(glob.escape(Folder(address).shown(name)))})"
    return f"coalesce(dir, {literal(glob.escape(str(store.root)))}) || {literal('/' + name)}"


def _balanced(branches: list[str]) -> str:
    """A union whose depth is logarithmic, since the parser limits nesting."""
    if len(branches) == 1:
        return branches[0]
    half = len(branches) // 2
    return f"({_balanced(branches[:half])}) UNION ALL BY NAME ({_balanced(branches[half:])})"


def _define(db: Connection, rows: str, key: str, paths: dict[str, list[str]]) -> None:
    """A branch for each value of `key`, so that a filter on it skips the others' files."""
    branches = [f"FROM ledger_no_{rows}_rows()"] + [
        f"SELECT {literal(value)} AS {key}, *, filename, file_row_number "
        f"FROM read_parquet([{', '.join(found)}], hive_partitioning = false)"
        for value, found in paths.items()
    ]
    db.execute(f"CREATE OR REPLACE MACRO ledger_{rows}_rows(dir) AS TABLE {_balanced(branches)}")


def list_shards(db: Connection, store: Store) -> None:
    kept, removed = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    listed = db.execute(sql_files.statements("project")["shard_files"]).fetchall()
    for revision, split, address, sha256 in listed:
        paths = removed if split == REMOVED else kept
        paths[revision].append(_path(store, f"shards/{sha256}.parquet", address))
    _define(db, "document", "revision", kept)
    _define(db, "removed", "revision", removed)


def list_leaks(db: Connection, store: Store) -> None:
    listed = db.execute("FROM internal.leak_files").fetchall()
    _define(db, "leak", "audit_id", {audit: [_path(store, file)] for audit, file in listed})


def list_scores(db: Connection, store: Store) -> None:
    listed = db.execute(
        "SELECT position::TEXT, list(file) FROM internal.score_files GROUP BY ALL"
    ).fetchall()
    _define(
        db, "score", "event", {key: [_path(store, file) for file in own] for key, own in listed}
    )
