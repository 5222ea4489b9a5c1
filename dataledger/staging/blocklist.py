"""What takedowns refuse: texts by their hashes, their near duplicates, and domains."""

import functools
import uuid
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from dataledger.model.constants import PERMUTATIONS
from dataledger.model.events import TakedownEvent
from dataledger.storage.folder import Folder
from dataledger.store.root import Store
from dataledger.store.shards import conformed
from dataledger.store.tables import get_table
from dataledger.text import minhash
from dataledger.text.batch import Texts
from dataledger.text.hosts import on_domains
from dataledger.text.kernel import Codes, Flags
from dataledger.text.words import words

BLOCKED = pa.schema({"doc_id": pa.string(), "minhash": pa.binary(4 * PERMUTATIONS)})
_SHARED = BLOCKED.append(pa.field("domain", pa.string()))
"""An entry of a job's list is a text, or else a domain."""
LEAST_AGREEMENT = 0.75
"""With no text kept, the signatures decide. They estimate a similarity to about 0.04."""
_BANDS, _ROWS = 32, 4
_FILE = "blocked"


def _signatures(texts: Texts) -> tuple[Codes, Flags]:
    """Each text's, and whether it has a word."""
    found = words(texts)
    return minhash.signatures(found), found.lengths > 0


def entries(column: pa.Array) -> pa.Table:
    texts = Texts.of_arrow(column)
    signed, has_words = _signatures(texts)
    values = [
        row.tobytes() if worded else None for row, worded in zip(signed, has_words, strict=True)
    ]
    return pa.table([list(map(xxh3_128_hexdigest, texts.views())), values], schema=BLOCKED)


class Blocklist:
    def __init__(self, table: pa.Table) -> None:
        table = conformed(table, _SHARED)
        self._ids = set(table["doc_id"].to_pylist())
        self._domains = table["domain"].drop_null().to_pylist()
        with_words = table.select(BLOCKED.names).drop_null()
        self._signed_ids = with_words["doc_id"].to_pylist()
        stored = b"".join(with_words["minhash"].to_pylist())
        self._signed = np.frombuffer(stored, np.uint32).reshape(-1, PERMUTATIONS)
        keys = minhash.band_keys(self._signed, _BANDS, _ROWS).ravel()
        self._owners = np.argsort(keys) // _BANDS
        self._keys = np.sort(keys)

    def matches(self, texts: Texts) -> Iterator[tuple[int, str]]:
        """Each text's row, with the doc_id of each entry that it is or nearly is."""
        for row, doc_id in enumerate(map(xxh3_128_hexdigest, texts.views())):
            if doc_id in self._ids:
                yield row, doc_id
        signed, has_words = _signatures(texts)
        keys = minhash.band_keys(signed, _BANDS, _ROWS)
        starts, ends = self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
        for row in np.flatnonzero((starts < ends).any(1) & has_words).tolist():
            pieces = [
                self._owners[start:end] for start, end in zip(starts[row], ends[row], strict=True)
            ]
            proposed = np.unique(np.concatenate(pieces))
            agreement = (self._signed[proposed] == signed[row]).mean(1)
            yield from ((row, self._signed_ids[n]) for n in proposed[agreement >= LEAST_AGREEMENT])

    def on_domains(self, urls: pa.Array | pa.ChunkedArray) -> Flags:
        return on_domains(urls, self._domains)

    def holds(self, texts: Texts) -> Flags:
        found = np.zeros(len(texts), bool)
        found[[row for row, _ in self.matches(texts)]] = True
        return found


def share_blocklist(tables: Sequence[pa.Table], folder: Folder) -> str | None:
    if not tables:
        return None
    folder.write_table(
        name := f"{_FILE}-{uuid.uuid4().hex}",
        pa.concat_tables(conformed(table, _SHARED) for table in tables),
    )
    return name


def refusals(store: Store) -> list[pa.Table]:
    """The entries of each of the ledger's takedowns."""
    events = store.journal.events(TakedownEvent)
    domains = [pa.table({"domain": event.domains}) for event in events if event.domains]
    return [*(get_table(store, event.files[0]) for event in events), *domains]


def ledger_blocklist(store: Store, folder: Folder) -> str | None:
    """That of all the ledger's takedowns, as a file in a job's scratch."""
    return share_blocklist(refusals(store), folder)


@functools.lru_cache(maxsize=1)
def loaded_blocklist(folder: Folder, name: str) -> Blocklist:
    return Blocklist(folder.table(name))
