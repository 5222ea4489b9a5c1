"""The band keys that deduplication works from, and a part's file of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from dataledger.settings.recipe import Recipe
from dataledger.staging.parts import Job, Part
from dataledger.text import minhash
from dataledger.text.batch import Texts
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.words import Runs, words


def signed(recipe: Recipe, found: Runs) -> Hashes | None:
    """A row of band keys for each text with these words, if near duplicates are looked for."""
    if recipe.dedup != "near":
        return None
    return minhash.band_keys(minhash.signatures(found), *recipe.banding)


def as_lists(keys: Hashes) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(keys.ravel(), keys.shape[1])


def as_matrix(lists: pa.FixedSizeListArray) -> Hashes:
    return np.asarray(lists.flatten()).reshape(len(lists), lists.type.list_size)


@contextmanager
def bands_writer(job: Job, part: Part) -> Iterator[Callable[..., None]]:
    """Gives a function that adds some `rows` of keys: by default, the part's next."""
    schema = pa.schema({"row": pa.int64(), "keys": pa.list_(pa.uint64(), job.recipe.banding[0])})
    done = 0

    def add(keys: Hashes | None, rows: Indexes | None = None) -> None:
        nonlocal done
        if keys is not None:
            rows = np.arange(done, done + len(keys)) if rows is None else rows
            writer.write_batch(pa.record_batch([rows, as_lists(keys)], schema))
            done += len(keys)

    with job.scratch.writer(part.bands_file, schema) as writer:
        yield add


def bands_of(job: Job, part: Part) -> Iterator[tuple[Indexes, Hashes]]:
    """Some rows and their keys, in order. Of a parent's part, only those that were signed."""
    for batch in job.scratch.batches(part.bands_file):
        yield batch["row"].to_numpy(), as_matrix(batch["keys"])


def sign_stored(job: Job, part: Part, wanted: Indexes | None) -> None:
    """Write the band keys of some of a stored part's rows, or of all, from their texts."""
    assert part.shard
    with bands_writer(job, part) as add:
        for first, table in job.shard_files.read(part.shard, ["text"], wanted):
            rows = np.arange(first, first + len(table))
            if wanted is not None:
                rows = wanted[slice(*wanted.searchsorted([first, first + len(table)]))]
                table = table.take(rows - first)
            add(signed(job.recipe, words(Texts.of_arrow(table["text"]))), rows)
