"""The stored tables of an audit, without the text of the items that a takedown erased."""

from collections.abc import Collection

import polars as pl
import pyarrow as pa

from dataledger.model.events import EvalSetEvent, TakedownEvent
from dataledger.staging import blocklist
from dataledger.store.root import Store
from dataledger.store.tables import get_table
from dataledger.text.batch import Texts


def set_without(fields: pl.DataFrame, items: Collection[int]) -> pl.DataFrame:
    """A frozen set in which those items keep their places and their ids."""
    stays = ~pl.col("item").is_in(list(items))
    lists = [name for name in ("answers", "choices") if name in fields.columns]
    text = pl.when(stays).then("text").otherwise(pl.lit("")).alias("text")
    return fields.with_columns(text, *(pl.when(stays).then(name) for name in lists))


def leaks_without(leaks: pl.DataFrame, items: Collection[int]) -> pl.DataFrame:
    """The rows of `leaks` in which those items keep their verdicts."""
    stays = ~pl.col("item").is_in(list(items))
    return leaks.with_columns(pl.when(stays).then(pl.col("evidence", "item_text")))


def erased_items(store: Store, sha256: str, table: pa.Table) -> set[int]:
    """The items of a set whose text a takedown erased or refuses. An audit stores none of it."""
    if not (takedowns := store.journal.events(TakedownEvent)) or not len(table):
        return set()
    entries = [get_table(store, name) for event in takedowns for name in event.files]
    texts = Texts.of_arrow(table["text"])
    refused = blocklist.Blocklist(pa.concat_tables(entries)).holds(texts)
    items = set(table["item"].filter(refused).to_pylist())
    copies = {name for event in takedowns for name in event.replaced.values()}
    for frozen in store.journal.events(EvalSetEvent, sha256=sha256):
        for name in copies.intersection(frozen.files):
            items.update(pl.DataFrame(get_table(store, name)).filter(text="")["item"])
    return items
