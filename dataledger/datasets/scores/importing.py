"""`score --from`: scores that were computed elsewhere, as a table or as Dolma's attributes."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import msgspec
import numpy as np
import pyarrow as pa

from dataledger import readers
from dataledger.datasets.score_tables import SCORES, scores_event
from dataledger.errors import InputError
from dataledger.model.events import ScoresEvent
from dataledger.model.manifest import Ref
from dataledger.model.values import Json
from dataledger.query import Session
from dataledger.readers import numbers
from dataledger.readers.discovery import discover
from dataledger.readers.source import Source
from dataledger.steps.chain import check_score_name
from dataledger.storage.folder import file_sha256
from dataledger.store import revisions, sql_files
from dataledger.store.root import Store

_IDS = ("doc_id", "source_id", "id")
_STATED = pa.schema(
    {"id": pa.string(), "stated_source": pa.string(), "name": pa.string(), "value": pa.float64()}
)
_BATCH = 20_000


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _of_spans(spans: list[Json]) -> float | None:
    """Dolma's [start, end, score] triples come to their mean, weighted by length."""
    if not spans or not all(isinstance(span, list) and len(span) == 3 for span in spans):
        return None
    weights = [max(end - start, 1) for start, end, _ in spans]
    return float(np.average([float(value) for _, _, value in spans], weights=weights))


def _number(cell: Json, mark: str | None) -> float | None:
    """Raises ValueError for what is no score."""
    if isinstance(cell, list):
        return _of_spans(cell)
    if isinstance(cell, bool):
        return float(cell)
    if isinstance(cell, dict):
        raise ValueError("it is no number")
    value = math.nan if numbers.is_blank(cell) else float(numbers.number(cell, mark, small=True))
    return None if math.isnan(value) else value


def _stated(source: Source, encoding: str, texts: dict[str, str]) -> Iterator[pa.Table]:
    """`texts` gains each column that has something other than numbers, with the cause."""
    records = readers.records(source, readers.Options(encoding, _IDS))
    while batch := list(itertools.islice(records, _BATCH)):
        cells = (
            cell for record in batch for name, cell in record.items() if _key(name) not in _IDS
        )
        mark, rows = numbers.decimal_mark(cells, None), []
        for record in batch:
            keyed = {_key(name): cell for name, cell in record.items()}
            if (
                own := next((keyed[n] for n in _IDS if keyed.get(n) not in (None, "")), None)
            ) is None:
                raise InputError(
                    f"{source.uri}: a record has no {' or '.join(_IDS)}. It has:"
                    f" {', '.join(record)}."
                )
            nested = keyed.get("attributes")
            for name, cell in (nested if isinstance(nested, dict) else record).items():
                try:
                    if (
                        _key(name) not in (*_IDS, "source")
                        and (value := _number(cell, mark)) is not None
                    ):
                        rows.append(
                            (str(own).strip(), str(keyed.get("source")), name.strip(), value)
                        )
                except (ValueError, TypeError) as error:
                    texts.setdefault(name.strip(), f"{source.uri}, record {own!r}: {error}")
        yield pa.Table.from_pylist(
            [dict(zip(_STATED.names, row, strict=True)) for row in rows], _STATED
        )


def _load(sql: Session, sources: Sequence[Source], encoding: str) -> None:
    """Fill the temporary table `stated`. A column of text is passed over, but not a mixed one."""
    texts, names = dict[str, str](), set[str]()
    sql.db.register("incoming", _STATED.empty_table())
    sql.db.execute("CREATE TEMP TABLE stated AS FROM incoming")
    for table in (table for source in sources for table in _stated(source, encoding, texts)):
        names.update(table["name"].unique().to_pylist())
        sql.db.register("incoming", table)
        sql.db.execute("INSERT INTO stated FROM incoming")
    for name in sorted(names):
        if name in texts:
            raise InputError(f"The column {name!r} has numbers and other things ({texts[name]}).")
        check_score_name(name)
    if not names:
        raise InputError(f"{sources[0].uri} has no column of numbers, and no attributes.")


def score_from_files(
    store: Store, sql: Session, ref: Ref, paths: Sequence[str | Source], encoding: str
) -> tuple[ScoresEvent, int]:
    """The event to commit, and how many records name no kept document."""
    revisions.shards(store, ref)
    with ExitStack() as copies:
        sources, inputs = discover(paths, copies).sources, {}
        _load(sql, sources, encoding)
        for source in sources:
            with source.raw() as file:
                inputs[source.uri.partition("?")[0]] = file_sha256(file)
    sql.ask("scores.match", revision=ref.revision)
    for row in sql.ask("scores.conflicts"):
        raise InputError(f"There are two values of {row['name']} for {row['source_id']!r}.")
    [unmatched] = sql.ask("scores.unmatched")
    batches = sql.db.sql(sql_files.statements("scores")["matched"]).to_arrow_reader()
    event = scores_event(store, ref.revision, (pa.table(b).cast(SCORES) for b in batches))
    if not event.files:
        raise InputError(
            f"No record names a document of {ref} by its source_id or doc_id. One has the id"
            f" {unmatched['example']!r}."
        )
    return msgspec.structs.replace(event, inputs=inputs), unmatched["records"]
