"""Take the sample of the token windows of some revisions, in one pass."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from dataledger.consumption import reference
from dataledger.consumption.reference import Group, Known, Reference
from dataledger.consumption.windows import WatchList
from dataledger.engine.executor import Executor
from dataledger.execution import Execution
from dataledger.model.events import WindowsEvent
from dataledger.model.manifest import Pin, Ref, Shard
from dataledger.readers.tokens.documents import IDS
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.store import revisions, sources, tallies
from dataledger.store.root import Store
from dataledger.text.encoders.encoder import Ids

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
            is_whole = split == "train" and part == ref.revision
            copies = sources.of(store, ref).duplicates() if is_whole else []
            repeated = counting.stages(tallies.of_shards(tally, copies))["filtered"]["tokens"] or 0
            group = Group(part, split, counts["documents"], counts["tokens"] or 0)
            groups[msgspec.structs.replace(group, duplicate_tokens=repeated)] = shards + copies
    return groups


def _documents(counter: ShardCounter, shard: Shard) -> Iterator[list[Ids]]:
    """The ids of some documents at a time. Those in token files need no tokenizing."""
    layouts = [file.layout for file in shard.files]
    if layouts and all(each and each.tokenizer == counter.pin.file for each in layouts):
        for _, rows in counter.shard_files.read(shard, [IDS]):
            yield [np.asarray(each.values) for each in rows[IDS].drop_null()]
    else:
        for _, rows in counter.shard_files.read(shard, ["text"]):
            yield counter.tokenizer.ids(rows["text"].drop_null().to_pylist())


def _of_shard(counter: ShardCounter, shard: Shard, number: int, bound: int) -> Known:
    denser = WatchList(np.frombuffer(counter.scratch.read(f"denser-{number}"), np.uint64))
    return reference.distinct(
        [reference.sampled(ids, number, bound, denser) for ids in _documents(counter, shard)]
    )


def _sample(store: Store, refs: list[Ref], executor: Executor, counter: ShardCounter) -> Reference:
    """Denser samples come first, so that the later groups can look for their windows too."""
    unbounded = _groups(store, refs, counter.pin, executor.execution)
    shards = {(group.part, group.split): own for group, own in unbounded.items()}
    groups, windows = reference.bounded(list(unbounded)), reference.distinct([])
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
    return Reference(groups, counter.tokenizer.special_ids, reference.packed(windows))


def take(store: Store, refs: list[Ref], executor: Executor, counter: ShardCounter) -> None:
    """Add the sample of some revisions, taken together, unless the ledger has it."""
    wanted, tokenizer = [ref.revision for ref in refs], counter.pin.revision
    if not store.journal.events(WindowsEvent, revisions=wanted, tokenizer_revision=tokenizer):
        sample = _sample(store, refs, executor, counter)
        file = store.put("tables", msgspec.msgpack.encode(sample), "windows")
        store.journal.commit(lambda: [WindowsEvent(wanted, tokenizer, files=[file])])
