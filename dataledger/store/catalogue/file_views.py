"""The lists of Parquet files behind the catalogue's views.

The lists sit in macros with a parameter, which DuckDB does not bind until a query needs them: a
lost or remote file cannot keep the catalogue from being made.
"""

import glob
import json
from collections import defaultdict
from collections.abc import Iterable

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


def _branch(paths: list[str], **constants: str) -> str:
    """A constant column lets a filter on it skip the other branches' files."""
    columns = "".join(f"{literal(value)} AS {name}, " for name, value in constants.items())
    return (
        f"SELECT {columns}*, filename, file_row_number "
        f"FROM read_parquet([{', '.join(paths)}], hive_partitioning = false)"
    )


def _define(db: Connection, rows: str, branches: Iterable[str]) -> None:
    union = _balanced([f"FROM ledger_no_{rows}_rows()", *branches])
    db.execute(f"CREATE OR REPLACE MACRO ledger_{rows}_rows(dir) AS TABLE {union}")


def list_shards(db: Connection, store: Store) -> None:
    kept, removed = defaultdict[tuple[str, str], list[str]](list), defaultdict[str, list[str]](list)
    listed, masked = db.execute(sql_files.statements("project")["shard_files"]).fetchall(), []
    for revision, split, address, sha256, part, mask in listed:
        path = _path(store, f"shards/{sha256}.parquet", address)
        if mask:
            shown = (
                f"SELECT row FROM read_parquet([{_path(store, f'shards/{mask}.parquet', address)}])"
            )
            masked.append(
                f"{_branch([path], revision=revision, part=part)} WHERE"
                f" file_row_number IN ({shown})"
            )
        else:
            (removed[revision] if split == REMOVED else kept[revision, part]).append(path)
    whole = (
        _branch(paths, revision=revision, **({"part": part} if part else {}))
        for (revision, part), paths in kept.items()
    )
    _define(db, "document", [*whole, *masked])
    _define(
        db, "removed", (_branch(paths, revision=revision) for revision, paths in removed.items())
    )


def list_leaks(db: Connection, store: Store) -> None:
    listed = db.execute("FROM internal.leak_files").fetchall()
    _define(db, "leak", (_branch([_path(store, file)], audit_id=audit) for audit, file in listed))


def list_scores(db: Connection, store: Store) -> None:
    listed = db.execute(
        "SELECT position::TEXT, list(file) FROM internal.score_files GROUP BY ALL"
    ).fetchall()
    _define(
        db, "score", (_branch([_path(store, f) for f in own], event=key) for key, own in listed)
    )


def list_names(db: Connection) -> None:
    rows = db.execute("SELECT name, revision, is_latest FROM datasets").fetchall()
    listed = literal(
        json.dumps([dict(zip(("name", "revision", "is_latest"), row, strict=True)) for row in rows])
    )
    kind = "STRUCT(name TEXT, revision TEXT, is_latest BOOLEAN)[]"
    db.execute(f"CREATE OR REPLACE MACRO ledger_names() AS {listed}::JSON::{kind}")
