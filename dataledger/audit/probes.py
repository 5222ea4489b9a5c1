"""What is looked for of each field: itself, its other spellings, and a long one's passages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from dataledger.audit.sets import EvalSet
from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import overlap_index
from dataledger.text.batch import Texts
from dataledger.text.kernel import Flags, Hashes, Indexes
from dataledger.text.overlap import LEAST_MATCHED_WORDS, Index
from dataledger.text.passages import LONG_WORDS, passages
from dataledger.text.words import Runs, words

_MOST_FILLINGS, _MOST_FILLING_WORDS = 8, 8
_BLANK = r"\b_+\b|(?i:[\[<](?:mask|blank)[\]>])|@placeholder|\bXXXXX\b"
_DOCSTRING = r'(?s)"""(.*?)"""|' + r"'{3}(.*?)'{3}|/\*(.*?)\*/|((?:(?:^|\n)[ \t]*//[^\n]*)+)"
_SCHEMA = {"field_row": pl.Int64, "text": pl.String, "passage": pl.Int64}


@dataclass(frozen=True)
class Needles:
    """What a search task needs. A probe is a field of the `index`.

    `answers` has the words of each answer, and `answered` the probe of each, in order. A probe that
    `needs_answer` is too short to tell by itself.
    """

    index: Index
    answers: Runs
    answered: Indexes
    needs_answer: Flags

    def answers_to(self, probe: int) -> list[Hashes]:
        first, end = self.answered.searchsorted([probe, probe + 1]).tolist()
        return [self.answers[each] for each in range(first, end)]


@dataclass(frozen=True)
class Probes:
    """`fields` has the sets' tables end to end, and `table` a row for each probe of one of them."""

    fields: pl.DataFrame
    table: pl.DataFrame


@dataclass(frozen=True)
class Indexed(Probes):
    needles: Needles


def docstrings(text: str) -> Iterator[str]:
    for found in re.finditer(_DOCSTRING, text):
        if len((docstring := found[found.lastindex or 0]).split()) >= LEAST_MATCHED_WORDS:
            yield docstring


def _spellings(text: str, fillings: Sequence[str]) -> Iterator[str]:
    """A prompt's docstring alone; a sentence with its blank filled, or less the stubs beside it."""
    yield from docstrings(text)
    pieces = re.split(_BLANK, text)
    if len(pieces) > 1:
        brief = [each for each in fillings if len(each.split()) <= _MOST_FILLING_WORDS]
        yield from (filling.join(pieces) for filling in brief[:_MOST_FILLINGS])
        whole = " ".join(piece for piece in pieces if len(piece.split()) >= SHINGLE_WORDS)
        if len(whole.split()) >= max(LEAST_MATCHED_WORDS, len(text.split()) / 2):
            yield whole


def _respelled(fields: pl.DataFrame) -> Iterator[tuple[int, str, None]]:
    special = fields.filter(pl.col("text").str.contains(f"{_BLANK}|{_DOCSTRING}"), ~pl.col("split"))
    for row, text, answers, choices in special["field_row", "text", "answers", "choices"].rows():
        for spelling in _spellings(text, [*(answers or ()), *(choices or ())]):
            yield row, spelling, None


def _texts(column: pl.Series) -> Texts:
    return Texts.of_arrow(column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()))


def _passages(fields: pl.DataFrame) -> pl.DataFrame:
    """Those of each field that has several."""
    long = fields.filter(pl.col("words") > LONG_WORDS)
    cut = passages(_texts(long["text"]))
    rows = pl.DataFrame({"field_row": long["field_row"][cut.owners], "text": cut.texts.to_arrow()})
    numbered = rows.with_columns(passage=pl.int_range(pl.len()).over("field_row"))
    return numbered.filter(pl.len().over("field_row") > 1)


def _answers(table: pl.DataFrame) -> tuple[Runs, Indexes]:
    """The answers that have a word, and the probe of each."""
    asked = table.filter(pl.col("passage").is_null(), pl.col("answers").list.len() > 0)
    pairs = asked["probe", "answers"].explode("answers")
    hashed = words(_texts(pairs["answers"]))
    answers = Runs(hashed.hashes.copy(), np.unique(hashed.offsets))
    return answers, pairs["probe"].to_numpy()[hashed.lengths > 0]


def fields_of(sets: Mapping[int, EvalSet]) -> pl.DataFrame:
    """The sets' tables end to end, each under its number."""
    frames = (
        pl.DataFrame(each.table).with_columns(set=pl.lit(number, pl.Int64), split=bool(each.ref))
        for number, each in sets.items()
    )
    fields = pl.concat(frames).with_columns(field_row=pl.int_range(pl.len()))
    return fields.with_columns(words=words(_texts(fields["text"])).lengths)


def _spelled(sets: Mapping[int, EvalSet]) -> Probes:
    """Each probe with its text."""
    fields = fields_of(sets)
    own = fields.select("field_row", "text", passage=pl.lit(None, pl.Int64))
    table = (
        pl.concat(
            [own, pl.DataFrame(list(_respelled(fields)), _SCHEMA, orient="row"), _passages(fields)]
        )
        .join(fields["field_row", "set", "item", "is_passage", "answers"], "field_row")
        .sort("field_row", "passage", "text")
        .with_columns(probe=pl.int_range(pl.len()))
    )
    return Probes(fields, table)


def sharings(each: EvalSet) -> tuple[Hashes, Hashes]:
    table = _spelled({0: each}).table
    return overlap_index.sharings(_texts(table["text"]), table["item"].to_numpy())


def probes_of(sets: Mapping[int, EvalSet], boilerplate: Hashes | None = None) -> Indexed:
    """Index sets, given by their rising numbers.

    `boilerplate` is for a slice of a large set: see `overlap_index.build`.
    """
    spelled = _spelled(sets)
    fields, table = spelled.fields, spelled.table
    sizes = [each.items for each in sets.values()]
    answers, answered = _answers(table)
    owners = np.searchsorted(list(sets), table["set"].to_numpy())
    built = overlap_index.build(
        _texts(table["text"]),
        items=table["item"].to_numpy() + np.cumsum([0, *sizes])[owners],
        sets=owners,
        set_sizes=sizes,
        shareable=table["is_passage"].fill_null(False).to_numpy(),
        answered=np.isin(np.arange(len(table)), answered),
        of_benchmark=np.array([not each.ref for each in sets.values()])[owners],
        boilerplate=boilerplate,
    )
    table = table.select("probe", "field_row", "passage").with_columns(
        checkable=built.checkable,
        is_stock=built.is_stock,
        countable=built.index.countable * built.checkable,
    )
    return Indexed(fields, table, Needles(built.index, answers, answered, built.needs_answer))
