"""The rules that made C4 (Raffel et al. 2020), without its list of bad words.

They follow `c4_utils.py` of TensorFlow Datasets, which asks for 5 words a line and 3 sentences.
The paper's first version gives those two numbers the other way round.
"""

import numpy as np
import polars as pl

from dataledger.steps.builtin.rules import (
    PIECE,
    first_failure,
    pieces,
    texts_of,
    totals,
)
from dataledger.steps.step import rewrite
from dataledger.text import english
from dataledger.text.scripts import SENTENCE_ENDS, UNSPACED, WORD_SEPARATORS

VERSION = 2
_CITATION = r"\[(?:[0-9]*|edit|citation needed)\]"
_POLICY = [
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
]
_LONGEST_WORD = 1000
_LINE_BREAK = r"[\r\v\f\x1c-\x1e\x85\u2028\u2029]"
_WORD = rf"[{UNSPACED}]{{1,2}}|[^\s{WORD_SEPARATORS}{UNSPACED}]+"


def _holds(*phrases: str) -> pl.Expr:
    return PIECE.str.contains_any(list(phrases), ascii_case_insensitive=True)


def _prose_lines(texts: pl.Series, end_punctuation: bool, min_line_words: int) -> pl.DataFrame:
    lines = (
        pieces(texts.str.replace_all(_LINE_BREAK, "\n"))
        .with_columns(PIECE.str.strip_chars())
        .collect()
    )
    suspects = lines.with_row_index().filter(PIECE.str.len_bytes() > _LONGEST_WORD)
    longest = PIECE.str.split(" ").list.eval(pl.element().str.len_chars()).list.max()
    lines = lines.filter(
        ~pl.int_range(pl.len()).is_in(suspects.filter(longest > _LONGEST_WORD)["index"].implode())
    )
    lines = lines.with_columns(PIECE.str.replace_all(_CITATION, ""))
    lines = lines.filter(PIECE.str.count_matches(_WORD) >= max(min_line_words, 1))
    is_ended = PIECE.str.contains(f'[.?!"{SENTENCE_ENDS}]$') & ~PIECE.str.ends_with("...")
    return lines.filter(is_ended) if end_punctuation else lines


@rewrite
def c4(
    docs: pl.DataFrame,
    end_punctuation: bool = True,
    min_line_words: int = 5,
    min_sentences: int = 3,
) -> pl.DataFrame:
    """C4's rules, for English: cut the lines that are no prose, and remove code and short pages."""
    lines = _prose_lines(docs["text"], end_punctuation, min_line_words)
    lines = lines.with_columns(script=_holds("javascript"))
    has_brace = PIECE.str.contains("{", literal=True) & ~pl.col("script")
    found = totals(lines.lazy(), len(docs), lorem=_holds("lorem ipsum"), brace=has_brace)
    kept = lines.filter(~pl.col("script"), ~_holds(*_POLICY))
    firsts = kept.filter(pl.int_range(pl.len()).over("document") < min_sentences)
    sentences = english.sentences(english.tokens(texts_of(firsts["piece"])))
    counted = np.bincount(firsts["document"].to_numpy(), sentences, len(docs))
    joined = kept.group_by("document").agg(text=PIECE.str.join("\n").str.strip_chars())
    left = docs.select(document=pl.int_range(pl.len(), dtype=pl.UInt32)).join(
        joined, "document", "left", maintain_order="left"
    )
    rules = {
        "lorem_ipsum": found["lorem"] > 0,
        "curly_bracket": found["brace"] > 0,
        "few_sentences": counted < min_sentences,
    }
    return left.select(pl.col("text").fill_null(""), reason=first_failure(rules))


STEP = c4
