"""Tables too large for a journal record, kept as content-addressed Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from dataledger.store.root import Store


def put_table(store: Store, table: pa.Table, kind: str = "tables") -> str:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return store.put(kind, sink.getvalue().to_pybytes(), "parquet")


def get_table(store: Store, name: str) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(store.get(name))).read()
