"""Cut the later occurrences of repeated passages from staged parts."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets.dedup.cutting import Edit, reloaded, restaged
from dataledger.datasets.dedup.keys import KeyTables
from dataledger.datasets.dedup.verdicts import hand_out
from dataledger.datasets.parts import Part
from dataledger.datasets.spans.repeats import Search, by_document, find_repeats
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.model.constants import CUT_SPANS, REPEATED_SPANS
from dataledger.model.values import Row
from dataledger.text.batch import Texts
from dataledger.text.sentences import span_cuts, without_spans
from dataledger.text.words import words

LEAST_WORDS = 20
"""A document with fewer left is removed, unless it is the proof of a removal."""
_PROOFS = "span-proofs"


def _cut(task: tuple[Search, Part, Partition]) -> Part:
    search, part, partition = task
    repeats, proofs = by_document(partition), search.job.scratch.table(_PROOFS)[0]
    own = pa.Table.from_batches(search.job.scratch.batches(part.keys_file, ["doc_id"]))[0]
    proven = set(own.filter(pc.is_in(own, proofs.combine_chunks())).to_pylist())

    def edit(record: Row) -> Edit | None:
        found, is_proof = repeats[record["uid"]], record["doc_id"] in proven
        cuts = span_cuts(record["text"], found.starts, found.keepers, search.window)
        left = without_spans(record["text"], cuts)
        size = len(words(Texts.of([left])).hashes)
        if not cuts or (is_proof and not size):
            return None
        is_removed = size < LEAST_WORDS and not is_proof
        return Edit(left, json.dumps(cuts), REPEATED_SPANS if is_removed else None)

    return restaged(search.job, part, repeats, edit, CUT_SPANS)


def cut_spans(
    executor: Executor, search: Search, parts: Sequence[Part], keys: KeyTables
) -> list[Part]:
    """The parts with their cuts made; the key tables then hold their records."""
    job = search.job
    hand_out(job, [[part] for part in parts], keys)
    job.scratch.write_table(_PROOFS, keys.query("proofs").to_arrow_table())
    found = find_repeats(executor, search, parts)
    tasks = [(search, part, repeats) for part, repeats in found if not part.pinned]
    return reloaded(job, parts, executor.map("cut spans", _cut, tasks), keys)
