"""From what a search found to the rows of `leaks`: each item's verdict, and its documents."""

import polars as pl

from dataledger.audit.probes import Probes
from dataledger.audit.search import EXCERPT_BYTES
from dataledger.text.overlap import LEAKED_COVERAGE, PARTIAL_COVERAGE
from dataledger.text.passages import LEAST_COUNTABLE, RUN_WORDS

COLUMNS = [
    *("item", "item_id", "field", "verdict", "coverage", "matched_words"),
    *("doc_id", "source_id", "evidence", "item_text", "answer_leaked", "score"),
]
_DOCUMENT = ["field_row", "shard", "row"]


def _across_documents(passages: pl.DataFrame, finds: pl.DataFrame) -> pl.DataFrame:
    """The documents that together hold enough of a long field, with their joint coverage."""
    best = finds.group_by("probe").agg(pl.col("coverage").max())
    held = pl.col("coverage") * pl.col("countable")
    is_leaked = pl.col("coverage") >= LEAKED_COVERAGE
    telling = (
        passages.join(best, "probe", how="left", maintain_order="left")
        .with_columns(pl.col("coverage").fill_null(0))
        .with_columns(
            joint=(held.sum() / pl.col("countable").sum().clip(LEAST_COUNTABLE)).over("field_row"),
            run=pl.struct("field_row", is_leaked).rle_id(),
        )
        .filter(
            (pl.col("joint") >= PARTIAL_COVERAGE)
            | (is_leaked & (held.sum().over("run") >= RUN_WORDS))
        )
    )
    return (
        finds.join(telling["probe", "joint"], "probe")
        .sort("matched_words", "probe", descending=[True, False])
        .group_by(_DOCUMENT)
        .agg(
            pl.col("doc_id", "source_id", "evidence", "answer_leaked").first(),
            pl.col("matched_words").sum(),
            coverage=pl.col("joint").first(),
        )
    )


def _of_passages(probes: Probes, wholes: pl.DataFrame, finds: pl.DataFrame) -> pl.DataFrame:
    """Where one document holds the field, another is listed only if it adds to the verdict."""
    passages = probes.table.filter(pl.col("passage").is_not_null(), pl.col("countable") > 0)
    passages = passages.join(finds, "field_row", how="semi", maintain_order="left")
    leaked = wholes.filter(pl.col("coverage") >= LEAKED_COVERAGE)
    jointly = _across_documents(passages, finds.join(leaked, "field_row", how="anti"))
    return pl.concat(
        [
            jointly.filter(pl.col("coverage") >= LEAKED_COVERAGE),
            _across_documents(passages, finds.join(wholes, _DOCUMENT, how="anti")),
        ]
    )


def judged(probes: Probes, finds: pl.DataFrame) -> pl.DataFrame:
    """A row for each item and document, under its best field and worst first; then one for each
    unchecked item. Beside COLUMNS it has each row's `set`, and its document's `shard` and `row`.
    """
    finds = finds.join(probes.table["probe", "field_row", "passage"], "probe")
    wholes = finds.filter(pl.col("passage").is_null())
    pieces = _of_passages(probes, wholes, finds.filter(pl.col("passage").is_not_null()))
    fields = probes.fields.select(
        *("field_row", "set", "item", "item_id", "field"),
        item_text=pl.col("text").str.head(EXCERPT_BYTES),
    )
    is_leaked = pl.col("coverage") >= LEAKED_COVERAGE
    found = (
        pl.concat([wholes[pieces.columns], pieces])
        .join(fields, "field_row")
        .with_columns(
            pl.col("answer_leaked").max().over("set", "item", "shard", "row"),
            score=pl.lit(None, pl.Float64),
            verdict=pl.when(is_leaked).then(pl.lit("leaked")).otherwise(pl.lit("partial")),
        )
        .sort(
            *("coverage", "matched_words", "field_row", "doc_id", "source_id", "evidence"),
            descending=[True, True, False, False, False, False],
        )
        .unique(["set", "item", "shard", "row"], keep="first", maintain_order=True)
    )
    checked = fields.join(probes.table.filter("checkable"), "field_row", how="semi")
    unchecked = (
        fields.unique(["set", "item"], keep="first", maintain_order=True)
        .join(pl.concat([checked["set", "item"], found["set", "item"]]), ["set", "item"], "anti")
        .sort("field_row")
    )
    return pl.concat([found, unchecked.with_columns(verdict=pl.lit("unchecked"))], how="diagonal")


def of_set(rows: pl.DataFrame, fields: pl.DataFrame, items: int) -> pl.DataFrame:
    """One set's rows as they are stored. An item with no text at all is unchecked too."""
    blank = pl.select(item=pl.int_range(items)).join(fields, "item", how="anti").sort("item")
    return pl.concat([rows, blank.with_columns(verdict=pl.lit("unchecked"))], how="diagonal")[
        COLUMNS
    ]
