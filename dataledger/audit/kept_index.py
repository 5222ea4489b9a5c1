"""The index of some benchmarks, built once and kept for the next audit. It holds no text."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from dataledger import audit
from dataledger.audit.probes import Indexed, Needles, fields_of, probes_of
from dataledger.audit.sets import EvalSet
from dataledger.settings.recipe import AUDIT_RULE
from dataledger.storage import kept_arrays
from dataledger.text.overlap import Index
from dataledger.text.words import Runs

LEAST_BYTES = 1 << 20
"""Smaller sets take no longer to index than a kept index takes to read."""
_COLUMNS = ("probe", "field_row", "passage", "checkable", "is_stock", "countable")
_NO_PASSAGE = -1


def _digest(each: EvalSet) -> str:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), each.table.schema) as writer:
        writer.write_table(each.table)
    return f"{each.items} {xxh3_128_hexdigest(sink.getvalue())}"


def _as_arrays(sets: Mapping[int, EvalSet]) -> kept_arrays.Arrays:
    built = probes_of(sets)
    table, needles = (
        built.table.with_columns(pl.col("passage").fill_null(_NO_PASSAGE)),
        built.needles,
    )
    return {
        **{f"probes.{name}": table[name].to_numpy() for name in _COLUMNS},
        **needles.index._asdict(),
        "answers": needles.answers.hashes,
        "answer_starts": needles.answers.offsets,
        "answered": needles.answered,
        "needs_answer": needles.needs_answer,
    }


def indexed(sets: Mapping[int, EvalSet], home: Path | None) -> Indexed:
    """As `probes_of`. With a `home`, the index is kept there."""
    if not home or sum(each.table.nbytes for each in sets.values()) < LEAST_BYTES:
        return probes_of(sets)
    key = " ".join([str(AUDIT_RULE), *map(_digest, sets.values())])
    arrays = kept_arrays.kept(audit.__name__, key, partial(_as_arrays, sets), [home])
    table = pl.DataFrame({name: arrays[f"probes.{name}"] for name in _COLUMNS})
    needles = Needles(
        Index(*(arrays[name] for name in Index._fields)),
        Runs(arrays["answers"], arrays["answer_starts"]),
        arrays["answered"],
        arrays["needs_answer"],
    )
    passages = pl.col("passage").replace(_NO_PASSAGE, None)
    return Indexed(fields_of(sets), table.with_columns(passages), needles)
