"""The lists of Parquet files behind the catalogue's views.

The lists sit in macros with a parameter, which DuckDB does not bind until a query needs them: a
lost or remote file cannot keep the catalogue from being made.
"""

import glob
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from dataledger import lazy
from dataledger.model.constants import REMOVED
from dataledger.store import sql_files
from dataledger.store.root import Store
from dataledger.store.sql_files import literal

with lazy.imports():
    from dataledger.storage import folder


_LISTED_VERSIONS = 4
"""The last versions of a history have a list of files each. Earlier ones share one, by a join."""


_REGISTERED = """SELECT * EXCLUDE (place, bytes) REPLACE (
  ledger_registered('text', filename, input, place, doc_id) AS text,
  ledger_registered('meta', filename, input, place, doc_id) AS meta
) FROM ({})"""


class _Shard(NamedTuple):
    valid_from: int
    valid_to: int
    sha256: str
    split: str
    store: str | None
    part: str | None
    mask: str | None
    is_registered: bool
    format_version: int


def _paths(store: Store, names: Iterable[str], address: str | None = None) -> str:
    """One string that is split binds far faster than a list of thousands of expressions."""
    if address:  # dir[:0] is empty, and only keeps the path from being bound early.
        home = f"concat(dir[:0], {literal(glob.escape(folder.Folder(address).shown('')))})"
    else:
        home = f"coalesce(dir, {literal(glob.escape(str(store.root)))}) || '/'"
    listed = f"replace({literal(' '.join(names))}, ' ', chr(0) || {home})"
    return f"string_split({home} || {listed}, chr(0))"


def _balanced(branches: list[str]) -> str:
    """A union whose depth is logarithmic, since the parser limits nesting."""
    if len(branches) == 1:
        return branches[0]
    half = len(branches) // 2
    return f"({_balanced(branches[:half])}) UNION ALL BY NAME ({_balanced(branches[half:])})"


def _branch(paths: str, **constants: str) -> str:
    """A constant column lets a filter on it skip the other branches' files."""
    columns = "".join(f"{literal(value)} AS {name}, " for name, value in constants.items())
    return (
        f"SELECT {columns}*, filename, file_row_number "
        f"FROM read_parquet({paths}, hive_partitioning = false)"
    )


def _define(db: Connection, rows: str, branches: Iterable[str]) -> None:
    union = _balanced([f"FROM ledger_no_{rows}_rows()", *branches])
    db.execute(f"CREATE OR REPLACE MACRO ledger_{rows}_rows(dir) AS TABLE {union}")


def _branches(store: Store, shards: Iterable[_Shard], **constants: str) -> Iterator[str]:
    """One for the shards that have their folder, columns and part in common."""
    alike = defaultdict(list)
    for shard in shards:
        kind = shard.format_version, shard.is_registered
        alike[shard.store, kind, shard.part, shard.mask].append(shard.sha256)
    for (address, (_, is_registered), part, mask), own in alike.items():
        paths = _paths(store, (f"shards/{name}.parquet" for name in dict.fromkeys(own)), address)
        branch = _branch(paths, **constants, **({"part": part} if part else {}))
        if mask:
            shown = _paths(store, [f"shards/{mask}.parquet"], address)
            branch += f" WHERE file_row_number IN (SELECT row FROM read_parquet({shown}))"
        yield _REGISTERED.format(branch) if is_registered else branch


def _of_earlier_versions(
    store: Store, history: str, versions: list[int], shards: list[_Shard]
) -> list[str]:
    held = (
        s for s in shards if bisect_left(versions, s.valid_from) < bisect_left(versions, s.valid_to)
    )
    members = (
        "SELECT revision, sha256 AS shard, store FROM internal.shards JOIN internal.lists"
        f" USING (file, history) WHERE history = {literal(history)} AND version <= {versions[-1]}"
        " AND file NOT IN (FROM internal.retired)"
    )
    by_store = defaultdict(list)
    for shard in held:
        by_store[shard.store or ""].append(shard)
    return [
        f"SELECT revision, own.* FROM ({branch}) own JOIN ({members}) members"
        f" ON shard = filename[-72:-9] AND coalesce(members.store, '') = {literal(address)}"
        for address, own in by_store.items()
        for branch in _branches(store, own)
    ]


def list_shards(db: Connection, store: Store) -> None:
    statements, histories = sql_files.statements("project"), defaultdict(list)
    for history, *shard in db.execute(statements["history_shards"]).fetchall():
        histories[history].append(_Shard(*shard))
    held, versions = db.execute(statements["held_versions"]).fetchall(), defaultdict(list)
    for history, version in sorted({(history, version) for history, version, _ in held}):
        versions[history].append(version)
    listed = [each for each in held if each[1] in versions[each[0]][-_LISTED_VERSIONS:]]
    for rows, is_removed in (("document", False), ("removed", True)):
        own = {k: [s for s in histories[k] if (s.split == REMOVED) == is_removed] for k in versions}
        branches, joined = list[str](), list[str]()
        for history, version, revision in listed:
            shards = (
                shard for shard in own[history] if shard.valid_from <= version < shard.valid_to
            )
            branches += _branches(store, shards, revision=revision)
        for history, every in versions.items():
            if earlier := every[:-_LISTED_VERSIONS]:
                joined += _of_earlier_versions(store, history, earlier, own[history])
        if joined:  # A filter on a listed revision contradicts this one, so no join is planned.
            others = " AND ".join(f"revision <> {literal(revision)}" for *_, revision in listed)
            branches.insert(0, f"FROM ({_balanced(joined)}) WHERE {others}")
        _define(db, rows, branches)


def list_leaks(db: Connection, store: Store) -> None:
    listed = db.execute("FROM internal.leak_files").fetchall()
    _define(db, "leak", (_branch(_paths(store, [file]), audit_id=audit) for audit, file in listed))


def list_exported(db: Connection, store: Store) -> None:
    listed = db.execute("SELECT export_id, list(file) FROM internal.exported_files GROUP BY ALL")
    branches = [_branch(_paths(store, own), export=export) for export, own in listed.fetchall()]
    _define(db, "exported", branches)


def list_scores(db: Connection, store: Store) -> None:
    listed = db.execute(
        "SELECT position::TEXT, list(file) FROM internal.score_files GROUP BY ALL"
    ).fetchall()
    _define(db, "score", (_branch(_paths(store, own), event=key) for key, own in listed))


def list_names(db: Connection) -> None:
    rows = db.execute("SELECT name, revision, is_latest FROM internal.named").fetchall()
    listed = literal(
        json.dumps([dict(zip(("name", "revision", "is_latest"), row, strict=True)) for row in rows])
    )
    kind = "STRUCT(name TEXT, revision TEXT, is_latest BOOLEAN)[]"
    db.execute(f"CREATE OR REPLACE MACRO ledger_names() AS {listed}::JSON::{kind}")
