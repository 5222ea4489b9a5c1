"""The least that an ingest must do: decompress, parse, write Parquet. Usage: CORPUS OUT CORES"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq


def convert(path, out):
    options = pa.json.ReadOptions(use_threads=False, block_size=16 << 20)
    table = pa.json.read_json(pa.input_stream(path), options)
    settings = {"use_dictionary": False, "write_statistics": False, "compression_level": 1}
    pq.write_table(table, out / f"{path.name}.parquet", compression="zstd", **settings)


def main(corpus, out, cores):
    Path(out).mkdir()
    with ThreadPoolExecutor(int(cores)) as threads:
        list(threads.map(lambda path: convert(path, Path(out)), Path(corpus).iterdir()))


if __name__ == "__main__":
    main(*sys.argv[1:])
