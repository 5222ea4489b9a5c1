"""Take from validation and test what an audit would find in train, or what shares a window with it.

Such a document is removed as `contaminated`. One that is the proof of some duplicates must stay
kept, so it moves to train. If the corpus or --split-by fixed its split, its duplicates go with it.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor, grouped
from dataledger.model.constants import CONTAMINATED, HELD_OUT, SPLITS
from dataledger.model.manifest import Shard
from dataledger.splits.search import Reader, Search
from dataledger.splits.slices import Indexed, Slice, indexed, split_sizes
from dataledger.staging.parts import Job, Part, of_shards
from dataledger.staging.verdicts import RULINGS, kept_documents
from dataledger.text.held_out.boilerplate import Covered
from dataledger.text.kernel import Flags, Indexes

log = logging.getLogger(__name__)
_STAGE = "clean held-out splits"
_TASK_BYTES = 16 << 20
_NOTHING = Covered(np.zeros(1, np.int64), np.zeros(1, np.int64))


@dataclass(frozen=True)
class Cleaned:
    """The uids that leave the held-out splits, sorted.

    `unchecked` counts, for each split that has documents left, those too short to look for.
    `emptied` names the splits that had documents and have none left.
    """

    removed: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    moved: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    unchecked: dict[str, int] = field(default_factory=dict)
    emptied: tuple[str, ...] = ()

    def rulings(self) -> pa.Table:
        counts = [len(self.removed), len(self.moved)]
        splits = pa.array([None, SPLITS[0]]).take(np.repeat([0, 1], counts))
        reasons = pa.array([CONTAMINATED, None]).take(np.repeat([0, 1], counts))
        uids, details = np.append(self.removed, self.moved), pa.nulls(len(reasons), pa.string())
        return pa.table([uids, splits, reasons, details], schema=RULINGS)

    def warn(self) -> None:
        for split in self.emptied:
            log.warning("All of the %s split leaks, so it is now empty.", split)


def _train(job: Job, parts: Sequence[Part]) -> Iterator[pa.Table]:
    for part in parts:
        yield from kept_documents(job, part, ["text"], splits=SPLITS[:1])


def _some_of(own: Slice, which: Flags) -> Iterator[pa.Table]:
    yield own.table().select(["uid", "text"]).filter(which)


def _judge(own: Slice, best: Covered, common_then: Flags, common_now: Flags) -> Flags:
    return own.sharing().flagged(best, common_then, common_now)


def _keys_held(own: Slice, remaining: Flags) -> Indexes:
    return own.sharing().keys_held(remaining)


class _Verdicts:
    """What the train that was searched so far means for each held-out document."""

    def __init__(self, executor: Executor, job: Job, held: Indexed) -> None:
        self._executor, self._held = executor, held
        self._search = Search(executor, job.scratch, held.slices)
        self._splits = pa.concat_tables(held.documents)["split"].to_numpy()
        self._ends = np.cumsum([len(each) for each in held.documents])
        self._common = held.shared.common(split_sizes(self._splits))
        self._best: dict[int, Covered] = {}
        self.leaking = np.zeros(len(self._splits), bool)

    def _by_slice(self, flags: Flags) -> list[tuple[Slice, Flags]]:
        return list(zip(self._held.slices, np.split(flags, self._ends[:-1]), strict=True))

    def readers_of(self, which: Flags) -> list[Reader]:
        return [partial(_some_of, own, some) for own, some in self._by_slice(which) if some.any()]

    def _common_now(self) -> Flags:
        shared, remaining = self._held.shared, ~self.leaking
        held = self._executor.map(
            _STAGE, [partial(_keys_held, own, some) for own, some in self._by_slice(remaining)]
        )
        sharers = np.bincount(np.concatenate(held), minlength=len(shared.keys))
        return shared._replace(sharers=sharers).common(split_sizes(self._splits[remaining]))

    def add_train(self, readers: Sequence[Reader]) -> None:
        """Search more of train, and judge until taking out the leaking documents flags no other."""
        views, slices = self._by_slice(self.leaking), self._held.slices
        for number, best, sharing_a_window in self._search.finds(readers):
            before = self._best.get(number, best)
            self._best[number] = Covered(*map(np.maximum, before, best))
            views[number][1][sharing_a_window] = True
        while True:
            now, known = self._common_now(), self.leaking.sum()
            tasks = [
                partial(_judge, own, self._best.get(number, _NOTHING), self._common, now)
                for number, own in enumerate(slices)
            ]
            self.leaking |= np.concatenate(self._executor.map(_STAGE, tasks))
            if self.leaking.sum() == known:
                return


def _proofs_in(job: Job, shard: Shard, doc_ids: pa.Array) -> list[str]:
    """The ids, of those given, that a shard of removed records names as a duplicate's proof."""
    found: set[str] = set()
    for _, rows in job.shard_files.read(shard, ["kept_doc_id", "similarity"]):
        named = rows.drop_null()["kept_doc_id"]
        found.update(named.filter(pc.is_in(named, doc_ids)).to_pylist())
    return sorted(found)


def cleaned(
    executor: Executor, job: Job, parts: Sequence[Part], removed_before: Sequence[Shard] = ()
) -> Cleaned:
    """Judge every held-out document. `removed_before` has the parent's removed records."""
    if not (held := indexed(executor, job, parts)):
        return Cleaned()
    verdicts, documents = _Verdicts(executor, job, held), pa.concat_tables(held.documents)
    may_move = ~job.is_held_out(documents["input"]).to_numpy() & (not job.recipe.split_by)
    is_proof = documents["is_proof"].to_numpy()
    if removed_before:
        tasks = [
            partial(_proofs_in, job, shard, documents["doc_id"].combine_chunks())
            for shard in removed_before
        ]
        proofs = [each for some in executor.map(_STAGE, tasks) for each in some]
        is_proof = (
            is_proof | pc.is_in(documents["doc_id"], pa.array(proofs, pa.string())).to_numpy()
        )
    train = [part for part in parts if not part.shard or part.shard.split == SPLITS[0]]
    groups = grouped(train, lambda part: part.text_bytes, _TASK_BYTES)
    verdicts.add_train([partial(_train, job, group) for group in groups])
    moved = np.zeros(len(documents), bool)
    while (moving := verdicts.leaking & is_proof & may_move & ~moved).any():
        moved |= moving
        verdicts.add_train(verdicts.readers_of(moving))
    uids, splits = documents["uid"].to_numpy(), documents["split"].to_numpy()
    before, left = split_sizes(splits), split_sizes(splits[~verdicts.leaking])
    unchecked = split_sizes(splits[~verdicts.leaking & documents["is_unchecked"].to_numpy()])
    return Cleaned(
        removed=np.sort(uids[verdicts.leaking & ~moved]),
        moved=np.sort(uids[moved]),
        unchecked={split: int(unchecked[n]) for n, split in enumerate(HELD_OUT) if left[n]},
        emptied=tuple(split for n, split in enumerate(HELD_OUT) if before[n] and not left[n]),
    )


def leaking_rows(executor: Executor, job: Job, shards: Sequence[Shard]) -> dict[str, Indexes]:
    """The held-out rows that the train of some stored shards leaks, by each shard's key."""
    found = cleaned(executor, job, parts := of_shards(shards))
    found.warn()
    return {
        part.shard.key: found.removed[part.holds(found.removed)] - part.first
        for part in parts
        if part.shard
    }
