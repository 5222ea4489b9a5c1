"""Which items the corpus seems to hold in other words."""

from collections.abc import Iterator, Sequence

import polars as pl

from dataledger.audit.paraphrase.candidates import candidates
from dataledger.audit.paraphrase.encoder import Encoder
from dataledger.audit.probes import Probes, docstrings
from dataledger.audit.roles import word_counts
from dataledger.audit.search import EXCERPT_BYTES, Reader
from dataledger.engine.executor import Executor
from dataledger.text.sentences import sentences

LEXICAL_WEIGHT, NUMBERS_WEIGHT, THRESHOLD = 0.1, 0.2, 0.733
"""Chosen by benchmarks/paraphrase.py, for the default model."""
FALSE_ALARMS = "1.7%"
"""What that benchmark measures on GSM8K test items, with its train questions in the corpus."""
_LEAST_WORDS, _MOST_WORDS, _STEM_WORDS = 8, 250, 25
_NUMERAL = r"\d+(?:[.,]\d+)*"


def _wordings(text: str, answers: Sequence[str]) -> Iterator[str]:
    """A rewording may leave out the code or the passage, or take in the answer."""
    yield text
    yield from docstrings(text)
    lines = text.strip().split("\n")
    last = (
        lines[-1]
        if len(lines) > 1
        else sentences(text)[-1]
        if word_counts([text])[0] > _MOST_WORDS
        else text
    )
    yield last
    if answers and len(last.split()) <= _STEM_WORDS and 1 < len(answers[0].split()) <= _STEM_WORDS:
        yield f"{last} {answers[0]}"


def _queries(probes: Probes, judged: pl.DataFrame) -> pl.DataFrame:
    """The wordings of the questions of each benchmark item that the lexical check did not find."""
    usable = probes.table.filter(pl.col("passage").is_null(), ~pl.col("is_stock"))
    fields = (
        probes.fields.filter(~pl.col("split"), pl.col("is_question").fill_null(True))
        .join(usable, "field_row", how="semi")
        .join(judged.drop_nulls("doc_id"), ["set", "item"], how="anti")
        .sort("field_row")
    )
    rows = [
        (row, wording)
        for row, text, answers in fields["field_row", "text", "answers"].rows()
        for wording in dict.fromkeys(_wordings(text, answers or ()))
    ]
    sizes = word_counts([wording for _, wording in rows])
    rows = [
        row for row, size in zip(rows, sizes, strict=True) if _LEAST_WORDS <= size <= _MOST_WORDS
    ]
    table = pl.DataFrame(rows, {"field_row": pl.Int64, "wording": pl.String}, orient="row")
    return table.with_columns(query=pl.int_range(pl.len()))


def measured(
    executor: Executor,
    readers: Sequence[Reader],
    encoder: Encoder,
    probes: Probes,
    judged: pl.DataFrame,
) -> pl.DataFrame | None:
    """Each candidate, with its cosines by words and by the model, and its shared numerals."""
    queries = _queries(probes, judged)
    if queries.is_empty():
        return None
    found = candidates(executor, readers, queries["wording"].to_list()).join(
        queries, "query", maintain_order="left"
    )
    if found.is_empty():
        return None
    texts = {text: row for row, text in enumerate(sorted({*found["wording"], *found["evidence"]}))}
    with executor.stage("embed"):
        vectors = encoder.vectors(list(texts))
    asked, held = (
        vectors[[texts[text] for text in found[name]]] for name in ("wording", "evidence")
    )
    own, other = (
        pl.col(name).str.extract_all(_NUMERAL).list.unique() for name in ("wording", "evidence")
    )
    shared = own.list.set_intersection(other).list.len() / own.list.len()
    return found.with_columns(semantic=(asked * held).sum(1)).with_columns(
        numbers=pl.when(own.list.len() > 0).then(shared).otherwise("semantic")
    )


def score(lexical: float = LEXICAL_WEIGHT, numbers: float = NUMBERS_WEIGHT) -> pl.Expr:
    """A model rates two problems alike that differ only in their numbers, so those count too."""
    semantic = 1 - lexical - numbers
    return semantic * pl.col("semantic") + lexical * pl.col("lexical") + numbers * pl.col("numbers")


def with_paraphrases(
    probes: Probes, judged: pl.DataFrame, found: pl.DataFrame | None
) -> pl.DataFrame:
    """The rows of `leaks.judged`, and one for each item and document that is a suspect."""
    if found is None:
        return judged
    suspects = (
        found.with_columns(score=score().cast(pl.Float64))
        .filter(pl.col("score") >= THRESHOLD)
        .join(probes.fields["field_row", "set", "item", "item_id", "field"], "field_row")
        .sort("score", "field_row", "doc_id", "evidence", descending=[True, False, False, False])
        .unique(["set", "item", "shard", "row"], keep="first", maintain_order=True)
        .select(
            *("set", "item", "item_id", "field", "doc_id", "source_id", "shard", "row", "score"),
            pl.col("evidence").str.head(EXCERPT_BYTES),
            item_text=pl.col("wording"),
            verdict=pl.lit("paraphrase"),
        )
    )
    return pl.concat(
        [judged.join(suspects, ["set", "item"], "anti", maintain_order="left"), suspects],
        how="diagonal",
    )
