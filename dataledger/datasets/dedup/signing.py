"""The signatures and band keys that deduplication works from."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dataledger.datasets.parts import ROWS, band_column, keys_schema
from dataledger.model.constants import PERMUTATIONS
from dataledger.recipe import Recipe
from dataledger.store.shards import conformed
from dataledger.text import minhash
from dataledger.text.kernel import Hashes
from dataledger.text.words import Runs, shingles


def signed(recipe: Recipe, found: Runs) -> pa.Array:
    """The `minhash` column of texts with these words."""
    kind = ROWS.field("minhash").type
    if recipe.dedup != "near":
        return pa.nulls(len(found), kind)
    return pa.Array.from_buffers(
        kind, len(found), [None, pa.py_buffer(minhash.signatures(shingles(found)))]
    )


def keys_of(recipe: Recipe, rows: pa.Table) -> pa.Table:
    """The keys of some rows; those that they lack are null."""
    for band, keys in enumerate(_band_keys(recipe, rows)):
        rows = rows.append_column(band_column(band), [keys])
    return conformed(rows, keys_schema(recipe))


def _band_keys(recipe: Recipe, rows: pa.Table) -> Sequence[Hashes]:
    if recipe.dedup != "near":
        return []
    column = rows["minhash"].combine_chunks()
    values = np.frombuffer(column.buffers()[1] or b"", np.uint32).reshape(-1, PERMUTATIONS)
    return list(minhash.band_keys(values[column.offset :][: len(rows)], *recipe.banding).T)
