"""Lets DuckDB read shards on an object store through Arrow, with no extension to download."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import duckdb
from fsspec import AbstractFileSystem

from dataledger.storage.folder import Folder


class _Shards(AbstractFileSystem):
    cachable = False

    def __init__(self, folders: Sequence[Folder]) -> None:
        super().__init__()
        self.protocol = tuple({folder.address.partition(":")[0] for folder in folders})
        self._folders = {folder.shown("").partition("://")[2]: folder for folder in folders}

    def _open(self, path: str, *_: Any, **__: Any) -> Any:
        bare = path.rpartition("://")[2]
        for prefix, folder in self._folders.items():
            if bare.startswith(prefix):
                return folder.open(bare.removeprefix(prefix))
        raise FileNotFoundError(f"{path} is no shard of this ledger")

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with self._open(path) as file:
            return {"name": path, "size": file.size(), "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # A shard never changes.


def register(db: duckdb.DuckDBPyConnection, addresses: Sequence[str]) -> None:
    """Connections to one catalogue within a process share what the first of them registers."""
    system = _Shards([Folder(address) for address in addresses])
    if not db.filesystem_is_registered(system.protocol[0]):
        db.register_filesystem(system)
