"""Call a step on some documents. A failure names the step, the document and the user's line."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from dataledger.errors import LedgerError
from dataledger.steps.chain import FRAME_COLUMNS
from dataledger.steps.documents import Documents
from dataledger.steps.naming import users_line
from dataledger.steps.step import Function, Step
from dataledger.text.kernel import Indexes

Answer = dict[str, pl.Series]
"""Some of `reason` (null keeps, and may be empty), `text` and `score`."""


class _Mistake(Exception):
    """A step returned what its kind cannot."""


def _column(found: object, frame: pl.DataFrame) -> pl.Series:
    if isinstance(found, pl.Expr):
        found = frame.with_columns(_found=found)["_found"]
    if isinstance(found, pl.DataFrame) and found.width == 1:
        found = found.to_series()
    if not isinstance(found, Iterable) or isinstance(found, str | pl.DataFrame):
        raise _Mistake(f"It returned {type(found).__name__}, not a value for each document.")
    column = found if isinstance(found, pl.Series) else pl.Series(found, strict=False)
    if len(column) != len(frame):
        raise _Mistake(
            f"It returned the wrong length: {len(column):,} for {len(frame):,} documents."
        )
    return column


def _answer(step: Step, found: object, frame: pl.DataFrame) -> Answer:
    if step.kind == "rewrite" and isinstance(found, pl.DataFrame) and "reason" in found.columns:
        return {name: _column(found[name], frame).cast(pl.String) for name in ("text", "reason")}
    column = _column(found, frame)
    if step.kind == "keep" and column.dtype == pl.Boolean:
        return {
            "reason": pl.select(
                pl.when(column.is_null()).then(pl.lit("null")).when(~column).then(pl.lit(""))
            ).to_series()
        }
    if step.kind == "keep" and column.dtype in (pl.String, pl.Null):
        return {"reason": column.cast(pl.String)}
    if step.kind == "score" and (
        column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
    ):
        return {"score": column.cast(pl.Float64).fill_nan(None)}
    if step.kind == "rewrite" and column.dtype == pl.String and not column.null_count():
        return {"text": column}
    wanted = {"keep": "True or False", "score": "a number", "rewrite": "a text"}[step.kind]
    got = "null" if column.null_count() and step.kind == "rewrite" else column.dtype
    raise _Mistake(f"It returned {got}, and a {step.kind} step returns {wanted}.")


def _tried(step: Step, function: Function, frame: pl.DataFrame) -> Answer | BaseException:
    try:
        return _answer(step, function(frame.clone()), frame)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in polars is no Exception.
        return error


def _asked(
    step: Step, function: Function, frame: pl.DataFrame, place: Callable[[int], str]
) -> Answer:
    """After a failure, halves of the batch are tried until one document is left."""
    if isinstance(error := _tried(step, function, frame), dict):
        return error
    first, size = 0, len(frame)
    while size > 1:
        halves = ((first, size // 2), (first + size // 2, size - size // 2))
        failing = (
            h for h in halves if not isinstance(_tried(step, function, frame.slice(*h)), dict)
        )
        if not (half := next(failing, None)):
            break
        first, size = half
    where = place(first) if size == 1 else f"the {size:,} documents from {place(first)}"
    cause = error if isinstance(error, _Mistake) else users_line(error)
    raise LedgerError(
        f"The step {step.name} failed on {where}, and the ledger is unchanged. {cause}"
    )


def _frame(documents: Documents, rows: Indexes) -> pl.DataFrame:
    labels = {
        name: pl.Series(documents.labels[name], dtype=pl.String) for name in FRAME_COLUMNS[1:]
    }
    numbers = {"language_confidence": documents.language_confidences, **documents.scores}
    scores = {name: pl.Series(values).fill_nan(None) for name, values in numbers.items()}
    return pl.DataFrame({"text": pl.Series(documents.texts.to_arrow()), **labels, **scores})[rows]


def apply(step: Step, function: Function, documents: Documents) -> None:
    """Give the step the documents that are left, and do to them what it answers."""
    if not len(rows := documents.left()):
        return
    frame = _frame(documents, rows)
    answer = _asked(step, function, frame, lambda row: documents.named(int(rows[row])))
    reasons = answer.get("reason", pl.repeat(None, len(rows), eager=True))
    if "score" in answer:
        documents.scores[step.name] = np.full(len(documents.reasons), np.nan)
        documents.scores[step.name][rows] = answer["score"].to_numpy()
    if "text" in answer:
        changed = ((answer["text"] != frame["text"]) & reasons.is_null()).fill_null(False)
        places = rows[changed.to_numpy()].tolist()
        documents.rewrite(dict(zip(places, answer["text"].filter(changed), strict=True)))
    gone = rows[reasons.is_not_null().to_numpy()].tolist()
    for row, why in zip(gone, reasons.drop_nulls(), strict=True):
        named = f"{step.name}: {why[:200]}" if why else step.name
        documents.remove(row, step.reason, (why or None) if step.flagged else named)
