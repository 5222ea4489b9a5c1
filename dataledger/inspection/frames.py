"""A revision for other libraries: its documents for polars, and its signatures for datasketch."""

import itertools
from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source
from pyarrow import dataset

from dataledger import lazy
from dataledger.errors import LedgerError, option
from dataledger.model.constants import PERMUTATIONS
from dataledger.model.manifest import Ref, Shard
from dataledger.settings.recipe import Recipe
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, ShardFiles
from dataledger.text.batch import Texts
from dataledger.text.minhash import of_texts, to_datasketch

with lazy.imports():
    import datasketch


_EMPTY = pl.DataFrame(DOCUMENTS.empty_table())


def _registered(shard_files: ShardFiles, shards: list[Shard]) -> pl.LazyFrame:
    """The user's files are read only if a query wants what is in them."""

    def batches(
        columns: list[str] | None, condition: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for shard in shards:
            for _, rows in shard_files.read(shard, columns or DOCUMENTS.names):
                frame = pl.DataFrame(rows[:most])
                yield frame if condition is None else frame.filter(condition)
                if most is not None and (most := most - len(rows)) <= 0:
                    return

    return register_io_source(batches, schema=_EMPTY.schema)


def scan(store: Store, ref: Ref) -> pl.LazyFrame:
    shard_files, frames = ShardFiles.of(store), []
    for (home, mask, is_registered), group in itertools.groupby(
        revisions.shards(store, ref),
        lambda shard: (shard_files.home(shard), shard.mask and shard.key, bool(shard.files)),
    ):
        shards = list(group)
        if is_registered:
            frames.append(_registered(shard_files, shards))
            continue
        paths = [home.locate(shard.name)[1] for shard in shards]
        if home.is_local:
            frames.append(
                pl.scan_parquet(
                    paths,
                    glob=False,
                    hive_partitioning=False,
                    schema=_EMPTY.schema,
                    extra_columns="ignore",
                    missing_columns="insert",
                )
            )
        else:
            remote = dataset.dataset(paths, DOCUMENTS, filesystem=home.locate()[0])
            frames.append(pl.scan_pyarrow_dataset(remote))
        if mask:
            shown = pl.Series(shard_files.mask(shards[0])).implode()
            frames[-1] = frames[-1].filter(pl.int_range(pl.len()).is_in(shown))
    return pl.concat(frames or [_EMPTY.lazy()])


def minhash_index(store: Store, ref: Ref) -> "datasketch.MinHashLSH":
    """Keyed by doc_id, with the bands that the revision was deduplicated with."""
    recipe = Recipe.of(revisions.manifest(store, ref.revision).recipe)
    if recipe.dedup != "near":
        raise LedgerError(f"{ref} has no signatures. Ingest it with {option('--dedup', 'near')}.")
    index = datasketch.MinHashLSH(recipe.threshold, PERMUTATIONS, params=recipe.banding)
    for shard in revisions.shards(store, ref):
        for _, rows in ShardFiles.of(store).read(shard, ["doc_id", "text"]):
            signed = of_texts(Texts.of_arrow(rows["text"]))
            for doc_id, signature in zip(rows["doc_id"].to_pylist(), signed, strict=True):
                index.insert(doc_id, to_datasketch(signature.tobytes()))
    return index
