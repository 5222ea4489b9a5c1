"""Queries that run, and answer another question than the one that was meant."""

import re
from collections.abc import Iterator, Mapping

from dataledger.model.values import Json
from dataledger.store import sql_files

_OF_EVERY_REVISION = (
    "documents|removed|removed_spans|removed_paragraphs|rewrites|provenance|scores|signatures"
)
_LITERAL = r"'((?:[^']|'')*)'"


def _compared_with_revision(query: str, values: Mapping[str, Json]) -> Iterator[str]:
    column = r'\b(?:revision|parent)"?'
    for found in re.finditer(
        rf"{column}\s*(?:==?\s*(?:{_LITERAL}|\$(\w+))|IN\s*\(((?:\s*{_LITERAL}\s*,?)+)\))",
        query,
        re.IGNORECASE,
    ):
        yield from (
            re.findall(_LITERAL, found[3])
            if found[3]
            else [found[1] or str(values.get(found[2], ""))]
        )
    yield from re.findall(rf"{_LITERAL}\s*=\s*(?:\w+\.)?{column}\b", query, re.IGNORECASE)


def notes_on(query: str, values: Mapping[str, Json], held: int) -> list[str]:
    """`held` is how many revisions the ledger holds."""
    query = re.sub(rf"({_LITERAL})|--[^\n]*", lambda found: found[1] or "", query)
    notes = [
        f"`revision` holds whole ids, so it never equals {text!r}. Write"
        f" rev({sql_files.literal(text)})."
        for text in dict.fromkeys(_compared_with_revision(query, values))
        if text and not re.fullmatch("[0-9a-f]{64}", text)
    ]
    bare = re.sub(_LITERAL, "''", query)
    spanning = re.search(rf'\b(?:FROM|JOIN)\s+"?({_OF_EVERY_REVISION})\b', bare, re.IGNORECASE)
    is_told_apart = re.search(r"\brevision\b|\bNATURAL\b", bare, re.IGNORECASE)
    if spanning and held > 1 and not is_told_apart:
        name = spanning[1].lower()
        one = "FROM docs('NAME')" if name == "documents" else "WHERE revision = rev('NAME')"
        notes.append(f"`{name}` spans all {held:,} revisions, so rows may repeat. For one: {one}.")
    return notes
