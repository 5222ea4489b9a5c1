"""Tables too large for a journal record, kept as content-addressed Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from dataledger.store.root import Store


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def put_table(store: Store, table: pa.Table, kind: str = "tables") -> str:
    return store.put(kind, table_bytes(table), "parquet")


def get_table(store: Store, name: str) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(store.get(name))).read()
