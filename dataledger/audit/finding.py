"""What a corpus holds of some evaluation sets, of whatever size."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from dataledger.audit import kept_index
from dataledger.audit.joining import search_slices
from dataledger.audit.probes import Probes
from dataledger.audit.search import Corpus, search
from dataledger.audit.sets import EvalSet
from dataledger.engine.executor import Executor
from dataledger.storage.folder import Folder


def _joined(pieces: Sequence[tuple[Probes, pl.DataFrame]]) -> tuple[Probes, pl.DataFrame]:
    """Each piece's fields and probes are numbered on from the one before."""
    fields, tables, finds, field_row, probe = [], [], [], 0, 0
    for probes, found in pieces:
        moved = pl.col("field_row") + field_row, pl.col("probe") + probe
        fields.append(probes.fields.with_columns(moved[0]))
        tables.append(probes.table.with_columns(moved))
        finds.append(found.with_columns(moved[1]))
        if len(probes.table):
            field_row, probe = tables[-1]["field_row"][-1] + 1, tables[-1]["probe"][-1] + 1
    return Probes(pl.concat(fields), pl.concat(tables)), pl.concat(finds)


def find(
    executor: Executor,
    scratch: Folder,
    sets: Sequence[EvalSet],
    corpus: Corpus,
    check: Callable[[Probes, list[int]], None] = lambda *_: None,
    index_home: Path | None = None,
) -> tuple[Probes, pl.DataFrame]:
    """The probes and their finds. Of a set in slices, the clean items are left out.

    `check` gets the probes of some sets, and those sets' numbers, as soon as they are known.
    The benchmarks are indexed apart from the datasets, so that `index_home` can keep their index.
    """
    whole = {number: each for number, each in enumerate(sets) if not each.sliced}
    datasets = {number: each for number, each in whole.items() if each.ref}
    benchmarks = {number: each for number, each in whole.items() if not each.ref}
    groups = [(own, home) for own, home in ((datasets, None), (benchmarks, index_home)) if own]
    with executor.stage("index the sets"), ThreadPoolExecutor() as threads:
        built = list(threads.map(lambda group: kept_index.indexed(*group), groups))
    for (own, _), index in zip(groups, built, strict=True):
        check(index, list(own))
    found = search(executor, corpus.readers, [each.needles for each in built]) if built else []
    pieces: list[tuple[Probes, pl.DataFrame]] = list(
        zip(built, map(pl.DataFrame, found), strict=True)
    )
    for number, each in enumerate(sets):
        if each.sliced:
            probes, finds = _joined(search_slices(executor, scratch, each.sliced, corpus))
            probes = Probes(probes.fields.with_columns(set=pl.lit(number, pl.Int64)), probes.table)
            check(probes, [number])
            pieces.append((probes, finds))
    return _joined(pieces)
