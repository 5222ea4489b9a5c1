"""Cut the later occurrences of repeated passages from staged parts."""

import json
from functools import partial

from dataledger.dedup.cutting import Edit, Staged, restaged
from dataledger.dedup.decide import Decided, after_cuts
from dataledger.dedup.spans.repeats import Search, by_document, find_repeats
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.model.constants import CUT_SPANS, REPEATED_SPANS
from dataledger.staging.parts import Part
from dataledger.staging.verdicts import proofs_of
from dataledger.text.batch import Texts
from dataledger.text.sentences import span_cuts, without_spans
from dataledger.text.words import words

LEAST_WORDS = 20
"""A document with fewer left is removed, unless it is the proof of a removal."""


def _cut(search: Search, part: Part, partition: Partition) -> Part:
    repeats, proofs = by_document(partition), set(proofs_of(part).tolist())

    def edit(record: Staged) -> Edit | None:
        found, is_proof = repeats[record["uid"]], record["uid"] in proofs
        cuts = span_cuts(record["text"], found.starts, found.keepers, search.window)
        left = without_spans(record["text"], cuts)
        size = len(words(Texts.of([left])).hashes)
        if not cuts or (is_proof and not size):
            return None
        is_removed = size < LEAST_WORDS and not is_proof
        return Edit(left, json.dumps(cuts), REPEATED_SPANS if is_removed else None)

    return restaged(search.job, part, repeats, edit, CUT_SPANS)


def cut_spans(executor: Executor, search: Search, decided: Decided) -> Decided:
    found = find_repeats(executor, search, decided.parts)
    tasks = [partial(_cut, search, part, repeats) for part, repeats in found if not part.pinned]
    return after_cuts(executor, search.job, decided, executor.map("cut spans", tasks))
