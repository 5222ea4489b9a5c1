"""Within an ingest: size the held-out splits, clean them, and tell each part what follows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.model.manifest import Shard
from dataledger.splits import sizing
from dataledger.splits.cleaning import Cleaned, cleaned
from dataledger.staging.parts import Homes, Job, Part, at_home
from dataledger.staging.verdicts import RULINGS, duplicates_of
from dataledger.store.shards import conformed, with_columns

_TRIES, _NEAR_ENOUGH = 3, 0.05
"""The splits are chosen again, larger by what leaked, until they are this near their size."""


def _send(part: Part, rulings: pa.Table, homes: Homes) -> Iterator[pa.Table]:
    """Send a part's rulings. The duplicates of a removed record lose their proof, and go too."""
    removed = rulings.filter(rulings["reason"].is_valid())
    claims = duplicates_of(part, removed["uid"].to_numpy())
    yield homes.bound(rulings)
    followers = removed.take(pc.index_in(claims["kept"], removed["uid"]))
    yield homes.bound(with_columns(followers, {"uid": claims["uid"]}))


def ruled(executor: Executor, job: Job, parts: Sequence[Part], rulings: pa.Table) -> list[Part]:
    """The parts with these rulings in place of any others."""
    rulings, homes = conformed(rulings, RULINGS).sort_by("uid"), Homes(parts)
    cuts = rulings["uid"].to_numpy().searchsorted([part.first for part in parts])
    ends = [*cuts[1:], len(rulings)]
    tasks = [
        partial(_send, part, rulings.take(np.arange(start, end)), homes)
        for part, start, end in zip(parts, cuts, ends, strict=True)
        if start < end
    ]
    sent = executor.shuffle("give verdicts", tasks, job.scratch, len(parts))
    return [replace(p, rulings=own) for p, own in zip(parts, at_home(parts, sent), strict=True)]


def _sized(
    executor: Executor, job: Job, parts: Sequence[Part], splits: Sequence[str]
) -> tuple[pa.Table, Cleaned | None]:
    """The documents that are held out and stay so, and what cleaning made of the others."""
    size = job.recipe.held_out_tokens or 0
    candidates = sizing.candidates(executor, job, parts, size * len(splits))
    targets = dict.fromkeys(splits, size)
    if not job.recipe.clean_splits:
        return sizing.chosen(candidates, targets), None
    for _ in range(_TRIES):
        chosen = sizing.chosen(candidates, targets)
        found = cleaned(executor, job, ruled(executor, job, parts, chosen))
        left = chosen.filter(~np.isin(chosen["uid"].to_numpy(), found.rulings()["uid"].to_numpy()))
        tokens = {s: sum(left.filter(pc.field("split") == s)["tokens"].to_pylist()) for s in splits}
        if all(abs(own - size) <= _NEAR_ENOUGH * size for own in tokens.values()):
            break
        targets = {s: targets[s] * size // max(tokens[s], size // 2, 1) for s in splits}
    return left, found


def settled(
    executor: Executor,
    job: Job,
    parts: Sequence[Part],
    sized_splits: Sequence[str],
    removed_before: Sequence[Shard],
    decided: pa.Table | None = None,
) -> tuple[list[Part], dict[str, int] | None]:
    """The parts with their rulings and, if the splits were cleaned, `Cleaned.unchecked`.

    `sized_splits` are those that --held-out-tokens is to fill. The rulings that are `decided`
    stand, whatever cleaning finds.
    """
    rulings, found = [RULINGS.empty_table()], None
    if sized_splits:
        held_out, found = _sized(executor, job, parts, sized_splits)
        rulings.append(conformed(held_out, RULINGS))
    elif job.recipe.clean_splits:
        found = cleaned(executor, job, parts, removed_before)
    if found:
        found.warn()
        rulings.append(found.rulings())
    every = pa.concat_tables(rulings)
    if decided:
        every = pa.concat_tables(
            [decided, every.filter(pc.invert(pc.is_in(every["uid"], decided["uid"])))]
        )
    return ruled(executor, job, parts, every), found.unchecked if found else None
