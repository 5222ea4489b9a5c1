"""Stage a part again, with text cut from some of its documents."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from dataledger.staging.counting import loaded
from dataledger.staging.parts import KEYS, ROWS, Job, Part, placed
from dataledger.store.shards import REMOVALS
from dataledger.text.batch import Texts
from dataledger.text.words import words

_CUT_ROWS = pa.schema([*REMOVALS, ("split", pa.string()), ("tokens", pa.int64())])


@dataclass(frozen=True)
class Edit:
    """What is `left` of a text. `cuts` is JSON. With a `removal` reason, none of it stays."""

    left: str
    cuts: str
    removal: str | None


class Staged(TypedDict):
    """What an edit reads of a staged record. It has the other columns of ROWS too."""

    uid: int
    text: str
    tokens: int


def _edited(
    job: Job, record: Staged, edit: Edit, reason: str
) -> tuple[Mapping[str, object], Mapping[str, object] | None]:
    """The record as it stays, and the row that accounts for what was cut."""
    if edit.removal:
        return record | {"reason": edit.removal, "detail": edit.cuts}, None
    found, doc_id = words(Texts.of([edit.left])), xxh3_128_hexdigest(edit.left.encode())
    tokens = int(loaded(job.scratch, job.tokenizer).count([edit.left])[0])
    kept = {
        "text": edit.left,
        "doc_id": doc_id,
        "tokens": tokens,
        "words": len(found.hashes),
    }
    lost = {"reason": reason, "detail": edit.cuts, "tokens": record["tokens"] - tokens}
    return record | kept, record | lost | {"kept_doc_id": doc_id}


def restaged(
    job: Job, part: Part, uids: Iterable[int], edit: Callable[[Staged], Edit | None], reason: str
) -> Part:
    """`edit` is asked of the records with these `uids`, and `reason` marks the rows of the cuts."""
    name, wanted = f"{part.name}-{part.cuts}.cuts", np.fromiter(uids, np.int64)
    made = replace(part, cuts=part.cuts + 1, cuts_files=(*part.cuts_files, name))
    with (
        job.scratch.writer(made.rows_file, ROWS) as rows,
        job.scratch.writer(made.keys_file, KEYS) as keys,
        job.scratch.writer(name, _CUT_ROWS) as cuts,
    ):
        for table in placed(part, job.scratch.batches(part.rows_file)):
            places = np.flatnonzero(np.isin(table["uid"].to_numpy(), wanted))
            pairs = [
                _edited(job, record, change, reason) if (change := edit(record)) else (record, None)
                for record in table.take(places).to_pylist()
            ]
            order = np.arange(len(table))
            order[places] = len(table) + np.arange(len(places))
            changed = pa.Table.from_pylist([kept for kept, _ in pairs], ROWS)
            whole = pa.concat_tables([table.select(ROWS.names), changed]).take(order)
            rows.write_table(whole)
            keys.write_table(whole.select(KEYS.names))
            if lost := [row for _, row in pairs if row]:
                cuts.write_table(pa.Table.from_pylist(lost, _CUT_ROWS))
    return made
