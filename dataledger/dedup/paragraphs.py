"""Cut repeated paragraphs, by deciding on the kept documents' paragraphs as on documents.

A document that is the proof of some removal is left whole, so that its similarity stays exact.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from dataledger.dedup.cutting import Edit, Staged, restaged
from dataledger.dedup.decide import Decided, after_cuts, decide
from dataledger.engine.executor import Executor
from dataledger.model.constants import CUT_PARAGRAPHS
from dataledger.staging.parts import KEYS, Job, Part, numbered
from dataledger.staging.signing import bands_writer, signed
from dataledger.staging.verdicts import judged_rows, proofs_of
from dataledger.store.shards import conformed
from dataledger.text import paragraphs
from dataledger.text.batch import Texts
from dataledger.text.words import words

_PLACES = [(name, pa.int64()) for name in ("owner", "start", "end")]
_PARAGRAPHS = pa.schema(
    [*((n, pa.string()) for n in ("doc_id", "source_id", "text", "reason", "input")), *_PLACES]
)


def _inner(job: Job) -> Job:
    return replace(job, scratch=job.scratch / "paragraphs")


def _kept(job: Job, part: Part, pinned: bool) -> Iterator[pa.Table]:
    """The part's kept documents that must stay whole, or those that may be cut."""
    if part.shard:
        for _, table in job.shard_files.read(part.shard, ["source_id", "text"]):
            yield table.append_column("uid", [np.zeros(len(table), np.int64)])
        return
    proofs = proofs_of(part)
    for rows in judged_rows(job, part):
        wanted = np.isin(rows["uid"].to_numpy(), proofs) == pinned
        yield rows.filter(pc.and_(rows["reason"].is_null(), wanted)).select(
            ["source_id", "text", "uid"]
        )


def _explode(job: Job, part: Part, pinned: bool) -> Part:
    made, folder, count = (
        Part(f"{part.name}-{pinned:d}", 0, 0, pinned=pinned),
        _inner(job).scratch,
        0,
    )
    with (
        folder.writer(made.rows_file, _PARAGRAPHS) as rows,
        folder.writer(made.keys_file, KEYS) as keys,
        bands_writer(_inner(job), made) as add_bands,
    ):
        for table in _kept(job, part, pinned):
            found = [
                {
                    "source_id": f"{own}#{n}",
                    "text": text[a:b],
                    "owner": uid,
                    "start": a,
                    "end": b,
                    "doc_id": xxh3_128_hexdigest(text[a:b].encode()),
                }
                for own, text, uid in zip(*table.to_pydict().values(), strict=True)
                for n, (a, b) in enumerate(paragraphs.spans(text))
            ]
            pieces = pa.Table.from_pylist(found, _PARAGRAPHS)
            split = words(Texts.of([each["text"] for each in found]))
            if (long := split.lengths >= paragraphs.LEAST_WORDS).any():
                measured = pieces.append_column("words", [split.lengths])
                rows.write_table(pieces.filter(long))
                keys.write_table(conformed(measured.filter(long), KEYS))
                if (bands := signed(job.recipe, split)) is not None:
                    add_bands(bands[long])
                count += int(long.sum())
    return replace(made, rows=count)


def _cuts(job: Job, pieces: Part) -> dict[int, list[paragraphs.Cut]]:
    """Each document's cuts, by its uid."""
    cuts = defaultdict(list)
    for table in judged_rows(_inner(job), pieces):
        for row in table.drop_columns("text").filter(table["reason"].is_valid()).to_pylist():
            cut = paragraphs.Cut(
                start=row["start"],
                end=row["end"],
                kept=row["kept_source_id"],
                similarity=row["similarity"],
            )
            cuts[row["owner"]].append(cut)
    return cuts


def _trim(job: Job, part: Part, pieces: Part) -> Part:
    """Stage the part again, with its cuts made. One left with a mere heading is `empty`."""
    cuts = _cuts(job, pieces)

    def edit(record: Staged) -> Edit:
        left = paragraphs.without(record["text"], cuts[record["uid"]])
        is_empty = len(words(Texts.of([left])).hashes) < paragraphs.LEAST_WORDS
        return Edit(left, json.dumps(cuts[record["uid"]]), "empty" if is_empty else None)

    return restaged(job, part, cuts, edit, CUT_PARAGRAPHS)


def cut_paragraphs(executor: Executor, job: Job, decided: Decided) -> Decided:
    parts = decided.parts
    tasks = [
        partial(_explode, job, part, pinned)
        for part in parts
        for pinned in (True, False)
        if pinned or not part.shard
    ]
    pieces = numbered(executor.map("split paragraphs", tasks))
    if all(piece.pinned for piece in pieces):
        return decided
    pieces = decide(executor, _inner(job), pieces).parts
    free = {piece.name[:-2]: piece for piece in pieces if piece.verdicts}
    cut = executor.map(
        "cut paragraphs", [partial(_trim, job, p, free[p.name]) for p in parts if p.name in free]
    )
    return after_cuts(executor, job, decided, cut)
