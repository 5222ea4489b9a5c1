"""A datatrove filter object as a step. Some of those change the text too, so it is a rewrite."""

import json
from typing import Any

from dataledger import lazy
from dataledger.steps.step import Step

with lazy.imports():
    import polars as pl


def is_datatrove_filter(value: object) -> bool:
    kinds = type(value).__mro__
    return any(
        (k.__module__.partition(".")[0], k.__name__) == ("datatrove", "BaseFilter") for k in kinds
    )


class Filtering:
    """Its identity is the filter's class and settings, less the statistics of any earlier use."""

    def __init__(self, kind: type, settings: dict[str, object]) -> None:
        self.kind, self.settings = kind, settings

    def __call__(self, docs: "pl.DataFrame") -> "pl.DataFrame":
        from datatrove.data import Document
        from datatrove.utils.stats import Stats

        found: Any = object.__new__(self.kind)
        vars(found).update(self.settings, stats=Stats(self.kind.__name__), exclusion_writer=None)
        documents = []
        for row in docs.iter_rows(named=True):
            text, own = row.pop("text"), json.loads(row.pop("meta") or "{}")
            nested = own.get("metadata") if isinstance(own.get("metadata"), dict) else {}
            known = {key: value for key, value in row.items() if value is not None}
            documents.append(Document(text, row["source_id"] or "", metadata=own | nested | known))
        reasons = []
        for first in range(0, len(documents), found.batch_size):
            for verdict in found.filter_batch(documents[first : first + found.batch_size]):
                kept, why = verdict if isinstance(verdict, tuple) else (verdict, None)
                reasons.append(None if kept else why or "")
        self.settings = {key: value for key, value in vars(found).items() if key != "stats"}
        texts = [document.text for document in documents]
        return pl.DataFrame({"text": texts, "reason": pl.Series(reasons, dtype=pl.String)})


def adapted(found: object) -> Step:
    settings = {k: v for k, v in vars(found).items() if k not in ("stats", "exclusion_writer")}
    if isinstance(stops := settings.get("stop_chars"), tuple):  # It is made from a set.
        settings["stop_chars"] = tuple(sorted(stops))
    return Step("rewrite", Filtering(type(found), settings), type(found).__name__)
