"""Take the sample of the token windows of a run's data, in one pass that tokenizes it."""

from collections import defaultdict
from functools import partial

import msgspec
import numpy as np

from dataledger.consumption import reference
from dataledger.consumption.reference import Group, Known, Reference
from dataledger.consumption.windows import WatchList
from dataledger.execution import Execution
from dataledger.model.events import WindowsEvent
from dataledger.model.manifest import Pin, Ref, Shard
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.storage import files
from dataledger.store import revisions, runs, seen, tallies, tokenizers
from dataledger.store.root import Store

_MOST_PIECES = 64


def _groups(
    store: Store, refs: list[Ref], pin: Pin, execution: Execution
) -> dict[Group, list[Shard]]:
    """A held-out shard that several datasets share belongs to the first."""
    groups, held_out = {}, set[str]()
    for ref in refs:
        tally = tallies.read(store, counting.ensure_count(store, ref, pin, execution))
        by_place = defaultdict(list)
        for shard in revisions.shards(store, ref):
            if shard.key not in held_out:
                by_place[shard.part or ref.revision, shard.split].append(shard)
            held_out |= {shard.key} if shard.split != "train" else set()
        for (part, split), shards in by_place.items():
            counts = counting.stages(tallies.of_shards(tally, shards))[split]
            groups[Group(part, split, counts["documents"], counts["tokens"] or 0)] = shards
    return groups


def _of_shard(counter: ShardCounter, shard: Shard, number: int, bound: int) -> Known:
    denser = WatchList(np.frombuffer(counter.scratch.read(f"denser-{number}"), np.uint64))
    return reference.distinct(
        [
            reference.sampled(
                counter.tokenizer.ids(rows["text"].to_pylist()), number, bound, denser
            )
            for _, rows in counter.shard_files.read(shard, ["text"])
        ]
    )


def _sample(store: Store, refs: list[Ref], pin: Pin, execution: Execution) -> Reference:
    """Denser samples come first, so that the later groups can look for their windows too."""
    unbounded = _groups(store, refs, pin, execution)
    shards = {(group.part, group.split): own for group, own in unbounded.items()}
    groups, windows = reference.bounded(list(unbounded)), reference.distinct([])
    every = [shard for own in shards.values() for shard in own]
    with counting.counting_pass(store, every, pin, execution, __name__) as (executor, counter):
        for number, group in enumerate(groups):
            denser = windows["hash"][windows["hash"] >= np.uint64(group.bound)]
            counter.scratch.write(f"denser-{number}", denser.tobytes())
            own = shards[group.part, group.split]
            tasks = [partial(_of_shard, counter, shard, number, group.bound) for shard in own]
            pieces = [windows]
            with executor.stage("sample token windows", len(tasks)):
                for _, piece in executor.flow("sample token windows", tasks):
                    pieces.append(piece)
                    if len(pieces) > _MOST_PIECES:
                        pieces = [reference.distinct(pieces)]
            windows = reference.distinct(pieces)
        return Reference(groups, counter.tokenizer.special_ids, windows.tobytes())


def ensure(store: Store, name: str, execution: Execution) -> None:
    """Take the sample for a run that is measured, unless it is taken or its data is gone."""
    event = runs.find(store, name)
    facts, pin = event.facts, tokenizers.known(store, event.facts.tokenizer_revision or "")
    wanted = facts.read_revisions
    is_measured = facts.seen or runs.seen_folder(store, name).exists()
    if not (is_measured and wanted and pin and store.writable) or seen.reference_file(store, facts):
        return
    if not all(revisions.holds(store, each) for each in wanted):
        return
    lock = store.lock_path(f"windows-{files.sha256(files.canonical([wanted, pin.revision]))[:32]}")
    with files.locked(lock), store.writing():
        if not seen.reference_file(store, facts):
            sample = _sample(store, [Ref(each, "") for each in wanted], pin, execution)
            file = store.put("tables", msgspec.msgpack.encode(sample), "windows")
            store.journal.commit(lambda: [WindowsEvent(wanted, pin.revision, files=[file])])
    seen.share_watch_list(store, name, facts)
