"""A revision's successor: the same less the taken documents, with its removed records kept."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError
from dataledger.model.constants import NO_RECORDS, REMOVED, TAKEN_DOWN
from dataledger.model.manifest import Derivation, Manifest, MixturePlan, Ref, Shard
from dataledger.revisions.draft import Draft, child_lineage
from dataledger.revisions.mixtures.weights import planned
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.staging.identity import inherited_records
from dataledger.staging.write import Written, forgotten, merged, write_rows
from dataledger.store import band_index
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, REMOVALS, ShardWriter
from dataledger.text.kernel import Indexes

_SUMS = ["documents", "tokens", "bytes"]


class Rewritten(NamedTuple):
    """A file less the taken rows, which are `gone` from it and are in `taken` without their text.

    `change` is what that adds to its tally. The rows of `taken` have their own.
    """

    left: Shard | None
    gone: Indexes
    change: pa.Table
    taken: Written


def rewrite(counter: ShardCounter, shard: Shard, records: list[str], takedown_id: str) -> Rewritten:
    """Write a shard again without some records, given by takedown.sql's `record_key`."""
    is_removed, wanted = shard.split == REMOVED, pa.array(records, pa.string())
    lost, gone, taken, left = counting.Tally(shard.split), [], [], 0
    with ExitStack() as cleanup:
        writer = ShardWriter(
            counter.shard_files, shard.split, shard.counted_in or "", cleanup, shard.files
        )
        for first, rows in counter.shard_files.read(shard):
            names = rows.select(["doc_id", "input", "source_id"]).columns
            keys = pc.binary_join_element_wise(*names, " ", null_handling="replace")
            goes = pc.is_in(keys, wanted).to_numpy()
            stays = rows.filter(~goes)
            own = rows.filter(goes).select((REMOVALS if is_removed else DOCUMENTS).names)
            if is_removed:  # A cut or a rewrite keeps its row, which stands for its tokens.
                is_record = ~pc.is_in(rows["reason"], pa.array(NO_RECORDS)).to_numpy()
                has_text = rows["text"].is_valid().to_numpy()
                own = rows.filter(moves := goes & is_record & has_text)
                stays, goes = forgotten(rows, goes).filter(~moves), moves
            if len(stays):
                writer.write(stays)
                left += len(stays)
            if len(own):
                lost.add(own := counting.with_tokens(own, counter.tokenizer))
                gone.append(first + np.flatnonzero(goes))
                marks = {"reason": TAKEN_DOWN, "detail": takedown_id, "split": shard.split}
                own = own.select([*REMOVALS.names[: REMOVALS.names.index("reason")], "tokens"])
                for name, value in marks.items():
                    own = own.append_column(name, pa.repeat(value, len(own)))
                taken.append(own)
        new = replace(writer.finish(), counted_in=shard.counted_in) if left else None
    change = lost.of(shard) if taken else counting.TALLY.empty_table()
    for name in _SUMS:
        change = change.set_column(
            change.schema.get_field_index(name), name, pc.negate(change[name])
        )
    places = np.concatenate([np.empty(0, np.int64), *gone])
    return Rewritten(new, places, change, write_rows(counter.shard_files, counter.pin, taken))


def _moved_tally(tally: pa.Table, old: Shard, done: Rewritten) -> pa.Table:
    """A removed record's text may be gone, so its shard is not counted again."""
    rows = pa.concat_tables([tally.filter(pc.equal(tally["shard"], old.key)), done.change])
    sums = counting.summed(rows)
    is_left = pc.or_kleene(
        pc.not_equal(sums["documents"], 0), pc.is_in(sums["fate"], pa.array(NO_RECORDS))
    )
    sums = sums.filter(is_left)
    name = done.left.key if done.left else ""
    return sums.append_column("shard", pa.repeat(name, len(sums))).select(counting.TALLY.names)


def _in_mixture(counter: ShardCounter, shard: Shard, done: Rewritten) -> list[Shard]:
    """The mask follows the rows to their new places."""
    shown = counter.shard_files.mask(shard)
    shown = np.setdiff1d(np.arange(shard.rows) if shown is None else shown, done.gone)
    if not (done.left and len(shown)):
        return []
    return [
        replace(
            counter.shard_files.masked(done.left, shown - done.gone.searchsorted(shown)),
            part=shard.part,
        )
    ]


def contents(
    executor: Executor,
    store: Store,
    counter: ShardCounter,
    before: Manifest,
    rewritten: Mapping[str, Rewritten],
) -> Written:
    tally = counting.tally_of(executor, store, counter, Ref(before.revision, ""), before.shards)
    pieces = []
    for shard in before.shards:
        if not (done := rewritten.get(shard.sha256)):
            pieces.append(Written([shard], tally.filter(pc.equal(tally["shard"], shard.key))))
        elif before.mixture:
            pieces += [
                Written([own], counter.tally(own)) for own in _in_mixture(counter, shard, done)
            ]
        else:
            if done.left:
                own = (
                    _moved_tally(tally, shard, done)
                    if shard.split == REMOVED
                    else counter.tally(done.left)
                )
                pieces.append(Written([done.left], own))
            pieces.append(done.taken)
    return merged(pieces)


def _plan(
    plan: MixturePlan, written: Written, successors: Mapping[str, str | None]
) -> MixturePlan | None:
    """The same request on what is left. None if it can no longer be met."""
    counts = {
        name: own["tokens"]
        for name, own in counting.part_counts(written.tally, written.shards).items()
    }
    parts = [
        replace(
            part,
            revision=successors.get(part.revision) or part.revision,
            unique_tokens=counts.get(part.name) or 0,
        )
        for part in plan.parts
    ]
    for total in (plan.asked_tokens, None):
        with suppress(LedgerError):
            return planned(replace(plan, parts=parts, asked_tokens=total))
    return None


def successor(
    before: Manifest,
    written: Written,
    takedown_id: str,
    successors: Mapping[str, str | None],
    executor: Executor,
    counter: ShardCounter,
) -> Draft | None:
    """None if nothing of it can stand."""
    kept = [shard for shard in written.shards if shard.split != REMOVED]
    plan = before.mixture and _plan(before.mixture, written, successors)
    if not kept or (before.mixture and not plan):
        return None
    records, derivation = (
        inherited_records(counter.shard_files, kept),
        Derivation(takedown=takedown_id),
    )
    lineage = child_lineage(executor, counter.scratch, before, derivation, records)
    index = band_index.carried(before, kept)
    return Draft(replace(lineage, mixture=plan), written, before.tokenizer, counter.scratch, index)
