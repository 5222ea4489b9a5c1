"""Run a chain on a batch. A failure names the step, the document and the user's line."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from dataledger.errors import LedgerError
from dataledger.steps.chain import FRAME_COLUMNS
from dataledger.steps.documents import Documents
from dataledger.steps.functions import FunctionStep
from dataledger.steps.naming import users_line
from dataledger.text.kernel import Floats, Indexes

Place = Callable[[int], str]
"""Says which document a row of the batch is."""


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


def _answer(step: FunctionStep, found: object, frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Some of `reason` (null keeps, and may be empty), `text` and `score`."""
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


class LoadedStep:
    def __init__(self, step: FunctionStep) -> None:
        self.step = step
        try:
            self._function = step.bound()
        except LedgerError:
            raise
        except (Exception, SystemExit) as error:
            raise LedgerError(
                f"The step {step.name} cannot load its model. {users_line(error)}"
            ) from None

    def _tried(self, frame: pl.DataFrame) -> dict[str, pl.Series] | BaseException:
        try:
            return _answer(self.step, self._function(frame.clone()), frame)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in polars is no Exception.
            return error

    def answer(self, frame: pl.DataFrame, place: Place) -> dict[str, pl.Series]:
        """After a failure, halves of the batch are tried until one document is left."""
        if isinstance(error := self._tried(frame), dict):
            return error
        first, size = 0, len(frame)
        while size > 1:
            halves = ((first, size // 2), (first + size // 2, size - size // 2))
            failing = (
                half for half in halves if not isinstance(self._tried(frame.slice(*half)), dict)
            )
            if not (half := next(failing, None)):
                break
            first, size = half
        where = place(first) if size == 1 else f"the {size:,} documents from {place(first)}"
        cause = error if isinstance(error, _Mistake) else users_line(error)
        raise LedgerError(
            f"The step {self.step.name} failed on {where}, and the ledger is unchanged. {cause}"
        )


def unpacked(packed: bytes) -> list[LoadedStep]:
    folders, steps = pickle.loads(packed)
    sys.path += [folder for folder in folders if folder not in sys.path]
    try:
        found = pickle.loads(steps)
    except Exception as error:
        raise LedgerError(f"A worker cannot load the steps. {users_line(error)}") from None
    return [LoadedStep(step) for step in found]


@dataclass
class Outcome:
    """What a chain did to a batch, beside its removals. A score is NaN where there is none."""

    tokens: Indexes
    scores: dict[str, Floats]
    rewriters: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


def run_chain(
    steps: Sequence[LoadedStep],
    documents: Documents,
    outcome: Outcome,
    count: Callable[[Sequence[str]], Indexes],
    place: Place,
) -> None:
    """Each step sees the documents that are left. Its counts go into `documents.found`."""
    labels = {
        name: pl.Series(documents.labels[name], dtype=pl.String) for name in FRAME_COLUMNS[1:]
    }
    numbers = {"language_confidence": documents.language_confidences, **outcome.scores}
    scores = {name: pl.Series(values).fill_nan(None) for name, values in numbers.items()}
    frame = pl.DataFrame({"text": pl.Series(documents.texts.to_arrow()), **labels, **scores})
    rows = np.flatnonzero([not reason for reason in documents.reasons])
    frame, texts = frame[rows], {}
    for number, loaded in enumerate(steps):
        step = loaded.step
        documents.found[f"step.{number}.documents_in"] += len(rows)
        documents.found[f"step.{number}.tokens_in"] += int(outcome.tokens[rows].sum())
        if step.needs_url:
            documents.found[f"step.{number}.without_url"] += frame["url"].null_count()
        if not len(rows):
            break
        answer = loaded.answer(frame, partial(_place_among, place, rows))
        stays = (
            answer["reason"].is_null()
            if "reason" in answer
            else pl.repeat(True, len(rows), eager=True)
        )
        if "score" in answer:
            frame = frame.with_columns(answer["score"].alias(step.name))
            outcome.scores[step.name] = np.full(len(documents.reasons), np.nan)
            outcome.scores[step.name][rows] = answer["score"].to_numpy()
        if "text" in answer:
            changed = ((answer["text"] != frame["text"]) & stays).fill_null(False)
            places, new = rows[changed.to_numpy()], answer["text"].filter(changed).to_list()
            outcome.tokens[places] = count(new)
            for row, text in zip(places.tolist(), new, strict=True):
                texts[row] = text
                outcome.rewriters[row].append(step.name)
            frame = frame.with_columns(text=answer["text"].zip_with(changed, frame["text"]))
        if not stays.all():
            gone = rows[~stays.to_numpy()].tolist()
            for row, why in zip(gone, answer["reason"].drop_nulls(), strict=True):
                documents.reasons[row] = step.reason
                documents.labels["detail"][row] = f"{step.name}: {why[:200]}" if why else step.name
            frame, rows = frame.filter(stays), rows[stays.to_numpy()]
        documents.found[f"step.{number}.documents_out"] += len(rows)
        documents.found[f"step.{number}.tokens_out"] += int(outcome.tokens[rows].sum())
    documents.rewrite(texts)
    documents.remove(
        (row in texts and not texts[row].strip() for row in range(len(documents.reasons))), "empty"
    )


def _place_among(place: Place, rows: Indexes, row: int) -> str:
    return place(int(rows[row]))
