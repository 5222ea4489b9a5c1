"""Lets a connection fill `signatures` from the texts."""

import re
import uuid
from typing import Any

import duckdb
from duckdb.func import PythonUDFType
from duckdb.sqltypes import BLOB, VARCHAR

from dataledger import lazy

with lazy.imports():
    import pyarrow as pa

    from dataledger.text import batch, minhash


def _signed(texts: Any) -> Any:
    """Arrow arrays. DuckDB evaluates these annotations, and Arrow is not loaded yet."""
    signed = minhash.of_texts(batch.Texts.of_arrow(texts.combine_chunks()))
    return pa.array([row.tobytes() for row in signed], pa.binary())


def allow(db: duckdb.DuckDBPyConnection) -> None:
    """Connections to one catalogue share their functions, so each has a name of its own."""
    name = f"ledger_signature_{uuid.uuid4().hex}"
    db.create_function(name, _signed, [VARCHAR], BLOB, type=PythonUDFType.ARROW)
    db.execute(f"CREATE OR REPLACE TEMP MACRO ledger_signature(text) AS {name}(text)")


def allow_for(db: duckdb.DuckDBPyConnection, query: str) -> None:
    """Other queries need not wait for Arrow to load."""
    if re.search("signatures", query, re.IGNORECASE):
        allow(db)
