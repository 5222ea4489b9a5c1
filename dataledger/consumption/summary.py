"""All that is measured of what a run read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from dataledger.consumption import replays
from dataledger.consumption.attempts import Trained
from dataledger.consumption.estimates import Read, estimate
from dataledger.consumption.reference import Group, Reference
from dataledger.consumption.replays import Replay

_BEYOND_THE_PLAN = 1.15


class Planned(NamedTuple):
    """A part as the run states it. `mixed_passes` of it may be shuffled together."""

    name: str
    weight: float
    unique_tokens: int
    mixed_passes: float


@dataclass(frozen=True)
class Part:
    """What was read of one split of a part, which has so many tokens `available`.

    `draws` is about how many independent choices its tokens amount to.
    """

    name: str
    split: str
    weight: float
    available: int
    tokens: int = 0
    unique_tokens: int = 0
    passes: float | None = None
    draws: float = 0
    first_seen: str | None = None
    is_order_checked: bool = False
    replay: Replay | None = None
    replay_began: str | None = None


@dataclass(frozen=True)
class Consumption:
    """`totals` has the tokens by some steps, and `places_a_step` a full step's with its padding.

    `copies` counts the ranks that repeat another's batches. `parts` is None, and so is
    `unique_tokens`, if nothing could be compared with the run's data.
    """

    tokens: int
    totals: dict[int, int]
    tokens_a_step: float | None
    places_a_step: float | None
    copies: int
    parts: list[Part] | None = None
    unique_tokens: int | None = None
    other_tokens: int = 0
    other_unique_tokens: int = 0


def _part(trained: Trained, group: Group, read: Read | None, plan: Planned, other: float) -> Part:
    """So many `other` tokens may share passages with the part, which then seem to repeat."""
    available = plan.unique_tokens if group.is_train else group.tokens
    if not read:
        return Part(plan.name, group.split, plan.weight, available)
    streams, sightings = trained.streams, len(read.sightings.times)
    row = sum(each.tokens for each in streams) / sum(each.rows for each in streams)
    draw = max(row, group.tokens / group.documents)
    replay, is_ordered = None, plan.mixed_passes <= 1
    is_checked = group.is_train and sightings >= replays.LEAST_SIGHTINGS
    expected = max(plan.mixed_passes, read.tokens / (available + group.duplicate_tokens))
    is_checked &= not other or read.tokens - read.unique_tokens > other / 2
    if is_checked and (is_ordered or read.passes > _BEYOND_THE_PLAN * expected):
        share = read.readable_share(max(each.widest for each in streams))
        replay = replays.replay_of(
            trained, read, min(available + group.duplicate_tokens, group.held_tokens * share)
        )
    return Part(
        name=plan.name,
        split=group.split,
        weight=plan.weight,
        available=available,
        tokens=round(read.tokens),
        unique_tokens=round(read.unique_tokens),
        passes=read.tokens / read.unique_tokens,
        draws=min(sightings, read.tokens / draw) / 2,
        first_seen=trained.moment(int(read.sightings.times[0])),
        is_order_checked=is_checked and is_ordered,
        replay=replay,
        replay_began=trained.moment(replay.time) if replay else None,
    )


def consumption(
    trained: Trained,
    context_length: int | None,
    reference: tuple[str, Reference] | None,
    planned: Mapping[str, Planned],
) -> Consumption:
    """`reference` has the sample's name too, and `planned` is by the `part` of its groups."""
    rate, batches = trained.rate or 0, int(trained.starts[-1])
    places = max(
        sum(each.most_rows * max(each.widest, context_length or 0) for each in attempt.streams)
        for attempt in trained.attempts
    )
    counted = Consumption(
        tokens=trained.tokens,
        totals=dict(trained.totals()),
        tokens_a_step=trained.tokens / batches * rate or None,
        places_a_step=places * rate or None,
        copies=max(attempt.copies for attempt in trained.attempts),
    )
    if not reference or not (found := estimate(trained, reference[1], reference[0])):
        return counted
    reads = {read.group: read for read in found.reads}
    parts = [
        _part(trained, group, reads.get(group), planned[group.part], found.other_tokens)
        for group in reference[1].groups
        if group.is_train or group in reads
    ]
    return replace(
        counted,
        parts=sorted(parts, key=lambda part: (-part.weight, part.name, part.split != "train")),
        unique_tokens=round(found.unique_tokens),
        other_tokens=round(found.other_tokens),
        other_unique_tokens=round(found.other_unique_tokens),
    )
