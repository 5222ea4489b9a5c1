"""MinHash deduplication in Daft, whose kernels are in Rust. Usage: CORPUS OUT CORES

Daft has the parts and no such command. This joins them as fast as we could: 5-word shingles in the
bands that suit 0.8, components by SciPy, and the kept documents written as Parquet.
"""

import sys

import daft
import numpy as np
from daft import functions
from scipy.sparse import coo_array, csgraph

PERMUTATIONS, BANDS, ROWS = 128, 9, 13


def main(corpus, out, cores):
    daft.set_runner_native(num_threads=int(cores))
    documents = daft.read_json(f"{corpus}/*.zst").select("id", "text").collect()
    words = functions.normalize(
        daft.col("text"), remove_punct=True, lowercase=True, white_space=True
    )
    minhash = functions.minhash(
        words, num_hashes=PERMUTATIONS, ngram_size=5, hash_function="xxhash"
    )
    signed = documents.select("id", minhash.alias("minhash")).to_arrow()
    count = len(signed)
    values = signed["minhash"].combine_chunks().flatten().to_numpy().reshape(count, -1)
    weights = np.random.default_rng(0).integers(1 << 63, size=ROWS, dtype=np.uint64)
    keys = values[:, : BANDS * ROWS].reshape(count, BANDS, ROWS) @ weights
    firsts = []
    for band in keys.T:
        _, first, bucket = np.unique(band, return_index=True, return_inverse=True)
        firsts.append(first[bucket])
    edges = np.tile(np.arange(count), BANDS), np.concatenate(firsts)
    graph = coo_array((np.ones(count * BANDS), edges), (count, count))
    kept = np.unique(csgraph.connected_components(graph, directed=False)[1], return_index=True)[1]
    ids = daft.from_arrow(signed.select(["id"]).take(kept))
    documents.join(ids, on="id", how="semi").write_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
