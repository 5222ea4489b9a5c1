"""`score --from`: scores that were computed elsewhere, as a table or as Dolma's spans."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from dataledger import readers
from dataledger.errors import InputError
from dataledger.model.events import ScoresEvent
from dataledger.model.manifest import Ref
from dataledger.model.values import Json
from dataledger.query import Session
from dataledger.readers import numbers
from dataledger.readers.discovery import discover
from dataledger.readers.fields import unpacked
from dataledger.readers.source import Source
from dataledger.staging.score_tables import SCORES, scores_event
from dataledger.steps.chain import check_score_name
from dataledger.storage.folder import file_sha256
from dataledger.store import revisions, sql_files
from dataledger.store.root import Store

_IDS = ("doc_id", "source_id", "id")
_NESTS = ("attributes", "quality_signals")
"""Where Dolma and RedPajama keep a record's scores."""
_STATED = pa.schema(
    {
        "id": pa.string(),
        "stated_source": pa.string(),
        "name": pa.string(),
        "value": pa.float64(),
        "marked": pa.float64(),
        "last_end": pa.float64(),
        "is_share": pa.bool_(),
        "is_empty": pa.bool_(),
        "is_flag": pa.bool_(),
    }
)
_BATCH = 20_000


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


class _Cell(NamedTuple):
    """A number, or a list of [start, end, score] spans. `scores.match` says what those come to.

    `value` is the scores' mean by length, and `marked` the sum of each score times its length.
    """

    value: float | None
    marked: float | None = None
    last_end: float | None = None
    is_share: bool = False
    is_empty: bool = False
    is_flag: bool = False


def _of_spans(spans: list[Json]) -> _Cell | None:
    if not all(isinstance(span, list) and len(span) == 3 for span in spans):
        raise ValueError("it is a list, and not of spans")
    if not spans:
        return _Cell(None, 0, 0, is_share=True, is_empty=True, is_flag=True)
    if not (scored := sorted(span for span in spans if span[2] is not None)):
        return None
    starts, ends, scores = np.array(scored, float).T
    return _Cell(
        value=float(np.average(scores, weights=np.maximum(ends - starts, 1))),
        marked=float(scores @ (ends - starts)),
        last_end=float(ends.max()),
        is_share=bool(((scores >= 0) & (scores <= 1)).all()),
        is_flag=bool((scores == 1).all()),
    )


def _cell(cell: Json, mark: str | None) -> _Cell | None:
    """Raises ValueError for what is no score."""
    if isinstance(cell, list):
        return _of_spans(cell)
    if isinstance(cell, bool):
        return _Cell(float(cell))
    if isinstance(cell, dict):
        raise ValueError("it is no number")
    value = math.nan if numbers.is_blank(cell) else float(numbers.number(cell, mark, small=True))
    return None if math.isnan(value) else _Cell(value)


def _stated(
    source: Source, encoding: str, texts: dict[str, str], beside: set[str]
) -> Iterator[pa.Table]:
    """`texts` gains each column that has something other than numbers, with the cause.

    `beside` gains the fields that stand beside a record's nested scores.
    """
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
            nests = (unpacked(keyed.get(name)) for name in _NESTS)
            nested = next((nest for nest in nests if isinstance(nest, dict)), None)
            for name in record if nested is not None else ():
                if _key(name) not in (*_IDS, *_NESTS, "source"):
                    beside.add(name.strip())
            for name, cell in (record if nested is None else nested).items():
                try:
                    if _key(name) not in (*_IDS, "source") and (value := _cell(cell, mark)):
                        rows.append(
                            (str(own).strip(), str(keyed.get("source")), name.strip(), *value)
                        )
                except (ValueError, TypeError) as error:
                    texts.setdefault(name.strip(), f"{source.uri}, record {own!r}: {error}")
        yield pa.Table.from_pylist(
            [dict(zip(_STATED.names, row, strict=True)) for row in rows], _STATED
        )


def _load(sql: Session, sources: Sequence[Source], encoding: str) -> list[str]:
    """Fill the temporary table `stated`, and return the fields that are no scores.

    A column of text is passed over, but not a mixed one.
    """
    texts: dict[str, str] = {}
    names: set[str] = set()
    beside: set[str] = set()
    sql.db.register("incoming", _STATED.empty_table())
    sql.db.execute("CREATE TEMP TABLE stated AS FROM incoming")
    for table in (each for source in sources for each in _stated(source, encoding, texts, beside)):
        names.update(table["name"].unique().to_pylist())
        sql.db.register("incoming", table)
        sql.db.execute("INSERT INTO stated FROM incoming")
    for name in sorted(names):
        if name in texts:
            raise InputError(f"The column {name!r} has numbers and other things ({texts[name]}).")
        check_score_name(name)
    if not names:
        raise InputError(f"{sources[0].uri} has no column of numbers, and no attributes.")
    return sorted(beside | texts.keys())


class Imported(NamedTuple):
    """The event to commit, how many records name no kept document, and the fields left out."""

    event: ScoresEvent
    unmatched: int
    left_out: list[str]


def score_from_files(
    store: Store, sql: Session, ref: Ref, paths: Sequence[str | Source], encoding: str
) -> Imported:
    revisions.shards(store, ref)
    with ExitStack() as copies:
        sources, inputs = discover(paths, copies).sources, {}
        left_out = _load(sql, sources, encoding)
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
    return Imported(msgspec.structs.replace(event, inputs=inputs), unmatched["records"], left_out)
