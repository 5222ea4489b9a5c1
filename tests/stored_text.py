"""Everything that a ledger's files hold, as text."""

import shutil

import duckdb
import pyarrow.parquet as pq


def stored_texts(ledger):
    """Each file, with its bytes and whatever they decode to."""
    for path in (path for path in ledger.path.rglob("*") if path.is_file()):
        text = path.read_bytes().decode("latin-1")
        if path.suffix == ".parquet":
            text += str(pq.read_table(path).to_pylist())
        elif path.suffix == ".duckdb":
            with duckdb.connect(shutil.copy(path, ledger.path.parent / "copy.duckdb")) as db:
                tables = db.execute(
                    "SELECT schema_name, table_name FROM duckdb_tables()"
                ).fetchall()
                for schema, table in tables:
                    text += str(db.execute(f"SELECT t::TEXT FROM {schema}.{table} t").fetchall())
        yield path, text
