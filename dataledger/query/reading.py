"""A query from the viewer: one statement that only reads, and what it may read of held-out text."""

import itertools
import json
import re
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import duckdb

from dataledger.errors import LedgerError
from dataledger.model.constants import HELD_OUT, SPLITS
from dataledger.model.values import Json
from dataledger.query.sessions import Session
from dataledger.store.catalogue import signing
from dataledger.store.catalogue.write_guard import tokens_of

MOST_SECONDS = 30
_BEGINNINGS = (
    "select",
    "from",
    "with",
    "values",
    "table",
    "pivot",
    "unpivot",
    "describe",
    "summarize",
    "(",
)
_WRITING = ("copy", "insert", "update", "delete", "merge", "truncate")
_TABLE_FUNCTIONS = (
    *("range", "generate_series", "unnest", "repeat", "json_each", "json_tree"),
    *("duckdb_columns", "duckdb_tables", "duckdb_views", "duckdb_functions"),
)
"""DuckDB's others can read files, or change settings and so write logs."""
_PLAIN_NAME = re.compile(r"""[^"']*|"[^"\\]*"|'[^'\\]*'""")
"""What may stand before a parenthesis. A name with escapes could be any function's."""
_OF_DOCUMENTS, _OF_ITEMS = {"text", "meta", "place"}, {"item_text", "evidence"}


class Answer(NamedTuple):
    """`splits` are the held-out ones whose text it may have read. It may have read `items` too."""

    columns: list[str]
    rows: list[tuple[Json, ...]]
    splits: set[str]
    reads_items: bool


def parameters(text: str) -> list[str]:
    """The name of each $parameter. A dollar sign within a string or a comment is none."""
    pairs = itertools.pairwise(tokens_of(text))
    return list(dict.fromkeys(b.text.strip() for a, b in pairs if a.text == "$"))


def _require_reading(sql: Session, text: str) -> None:
    sql.db.extract_statements(text)  # It raises a syntax error as such.
    spelled = (token.text.strip().lower() for token in tokens_of(text))
    words = [word for word in spelled if not word.startswith(("--", "/*"))]
    while words[-1:] == [";"]:
        words.pop()
    pairs = list(itertools.pairwise(words))
    writes = any(a in ("(", ")") and b in _WRITING for a, b in pairs)
    if not words or words[0] not in _BEGINNINGS or ";" in words or writes:
        raise LedgerError("The viewer runs one SELECT at a time, and nothing that writes.")
    called = {a for a, b in pairs if b.startswith("(")}
    refused = {name.strip("\"'") for name in called} & _other_table_functions()
    if refused := refused | {name for name in called if not _PLAIN_NAME.fullmatch(name)}:
        raise LedgerError(f"{min(refused)}() is not available here. `dataledger sql` has it.")


@cache
def _other_table_functions() -> set[str]:
    names = (
        duckdb.connect()
        .execute(
            "SELECT function_name FROM duckdb_functions() WHERE internal"
            " GROUP BY ALL HAVING bool_and(function_type LIKE 'table%' OR function_type = 'pragma')"
        )
        .fetchall()
    )
    return {name for (name,) in names}.difference(_TABLE_FUNCTIONS)


def _scans(node: Json) -> Iterator[Json]:
    """What a plan says of each of its readings of a Parquet file."""
    if "PARQUET" in node["name"]:
        yield node["extra_info"]
    for child in node["children"]:
        yield from _scans(child)


def _text_read(sql: Session, text: str, values: Mapping[str, Json]) -> tuple[set[str], bool]:
    """By the query's plan: the columns that each scan takes, and the split that it is kept to."""
    [(_, plan)] = sql.db.execute(f"EXPLAIN (FORMAT json) {text}", values or None).fetchall()
    splits, reads_items = set[str](), False
    for scan in (scan for root in json.loads(plan) for scan in _scans(root)):
        taken = set(re.findall(r"\w+", str(scan.get("Projections", ""))))
        filters = scan.get("Filters", [])
        filters = [filters] if isinstance(filters, str) else filters
        taken |= set(re.findall(r"\w+", re.sub("'[^']*'", "", " ".join(filters))))
        only = {split for split in SPLITS if f"(split = '{split}')" in filters}
        splits |= (only or set(SPLITS)) & set(HELD_OUT) if taken & _OF_DOCUMENTS else set()
        reads_items |= bool(taken & _OF_ITEMS)
    return splits, reads_items


def only_reading(sql: Session, text: str, values: Mapping[str, Json], most_rows: int) -> Answer:
    """The first rows of one SELECT."""
    _require_reading(sql, text)
    signing.allow_for(sql.db, text)
    timer = threading.Timer(MOST_SECONDS, sql.db.interrupt)
    timer.start()
    sql.db.execute("BEGIN TRANSACTION READ ONLY")
    try:
        found = sql.db.execute(text, values or None)
        columns, rows = [column[0] for column in found.description], found.fetchmany(most_rows)
        return Answer(columns, rows, *_text_read(sql, text, values))
    except duckdb.InterruptException:
        raise LedgerError(
            f"It took over {MOST_SECONDS} s. `dataledger sql` has no limit."
        ) from None
    finally:
        timer.cancel()
        sql.db.execute("ROLLBACK")
