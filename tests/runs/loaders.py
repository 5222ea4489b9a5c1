"""Real PyTorch loaders, sound and faulty, on each process of a gloo group.

    python tests/runs/loaders.py FOLDER RANK

FOLDER has a `ledger` with the datasets `web` and `blend`, and their exports. Every token carries
its place in the data, so that the distinct ones can be counted exactly.
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    WeightedRandomSampler,
    get_worker_info,
)

from dataledger import Ledger

BATCH = 16
FAULTS = {
    "no DistributedSampler": "ranks_overlap",
    "no DistributedSampler, and other seeds": "ranks_overlap",
    "every worker reads all": "replayed_data",
    "a resume restarts the loader": "replayed_data",
    "a resume reshuffles": "replayed_data",
    "a resume restarts the second epoch": "replayed_data",
    "with replacement": "replayed_data",
    "random offsets": "replayed_data",
    "validation in the glob": "held_out_seen",
    "other weights": "weights_differ",
    "another corpus": "other_data",
    "a wrong B": "batch_differs",
}
SOUND = 22


class Data:
    """Each of its arrays has two columns: a token's id, and its place."""

    def __init__(self, folder):
        self.folder, self._places = folder, 0
        self.end = json.loads((folder / "web/dataledger.json").read_text())["eod"]

    def tokens(self, file):
        ids = np.fromfile(self.folder / file, np.uint16).astype(np.int64)
        self._places += len(ids)
        return torch.from_numpy(np.column_stack([ids, self._places - np.arange(len(ids))]))

    def documents(self, tokens):
        ends = (tokens[:, 0] == self.end).nonzero().flatten() + 1
        return list(tokens.tensor_split(ends[:-1]))


def rows(tokens, length, stride=None):
    return list(tokens.unfold(0, length, stride or length).transpose(1, 2))


def stacked(batch):
    both = torch.stack(batch)
    return {"input_ids": both[..., 0], "places": both[..., 1]}


def padded(by="attention_mask", side="right", width=None):
    def collate(batch):
        both = pad_sequence([each[:width] for each in batch], True, 0, side)
        is_token = both[..., 1] > 0
        shown = is_token if by == "attention_mask" else both[..., 0].where(is_token, -100)
        return {"input_ids": both[..., 0], "places": both[..., 1], by: shown}

    return collate


def flattened(batch):
    return stacked([torch.cat(batch)])


class Stream(IterableDataset):
    def __init__(self, items, *, by_worker):
        self.items, self.by_worker = items[dist.get_rank() :: 2], by_worker

    def __iter__(self):
        worker = get_worker_info()
        return iter(self.items[worker.id :: worker.num_workers] if self.by_worker else self.items)


def sharded(items, epoch=0, collate=stacked, shuffle=True, **more):
    sampler = DistributedSampler(items, shuffle=shuffle)
    sampler.set_epoch(epoch)
    return DataLoader(items, BATCH, sampler=sampler, collate_fn=collate, **more)


def epochs(items, count, **more):
    return itertools.chain.from_iterable(sharded(items, n, **more) for n in range(count))


def sampled(items, sampler):
    return DataLoader(items, BATCH, sampler=sampler, collate_fn=stacked)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def set_ups(data):
    """Each has its attempts, as the step that it resumes from and its batches; and its settings."""
    rank, train = dist.get_rank(), data.tokens("web/train.bin")
    packed, documents = rows(train, 256), data.documents(train)
    steps, cut = len(sharded(packed)), itertools.islice
    half, most = steps // 2, steps * 3 // 5

    def repacked(epoch, length):
        order = torch.randperm(len(documents), generator=seeded(epoch))
        return sharded(rows(torch.cat([documents[n] for n in order]), length), shuffle=False)

    def mixed(weights):
        sizes = torch.tensor([len(part) for part in parts], dtype=torch.float64)
        counts = (torch.tensor(weights) * (sizes / torch.tensor(weights)).min()).long()
        return sharded([row for part, n in zip(parts, counts, strict=True) for row in part[:n]])

    def once(loader, **settings):
        return [(0, loader)], settings

    def resumed(first, crash, checkpoint, rest):
        return [(0, cut(first, crash)), (checkpoint, rest)], {}

    parts = [rows(data.tokens(f"parts/{name}/train.bin"), 256) for name in ("1-web", "2-books")]
    of_blend = {"export": data.folder / "parts"}
    starts = torch.randint(len(train) - 128, (len(train) // 256,), generator=seeded(rank))
    replacing = WeightedRandomSampler([1] * len(packed), len(packed) // 2, generator=seeded(rank))
    whole, validation = 2 * BATCH * 256, rows(data.tokens("web/val.bin"), 256)
    three = [(0, cut(sharded(packed), half)), (half - 3, cut(sharded(packed), half - 3, most + 2))]
    return {
        "no DistributedSampler": once(DataLoader(packed, BATCH, collate_fn=stacked)),
        "no DistributedSampler, and other seeds": once(sampled(packed, RandomSampler(packed, generator=seeded(rank)))),
        "every worker reads all": once(DataLoader(Stream(packed, by_worker=False), BATCH, num_workers=2, collate_fn=stacked)),
        "a resume restarts the loader": resumed(sharded(packed), most, half, cut(sharded(packed), steps - half)),
        "a resume reshuffles": resumed(sharded(packed), most, half, cut(sharded(packed, 1), steps - half)),
        "a resume restarts the second epoch": resumed(epochs(packed, 2), steps + most, steps + half, sharded(packed, 1)),
        "with replacement": once(sampled(packed, replacing)),
        "random offsets": once(DataLoader([train[n : n + 128] for n in starts], BATCH, collate_fn=stacked)),
        "validation in the glob": once(sharded(packed + validation)),
        "other weights": once(mixed([0.5, 0.5]), **of_blend),
        "another corpus": once(sharded(packed + parts[1][: len(packed) // 5])),
        "a wrong B": once(sharded(packed), batch_tokens=whole // 2),
        "packed": once(sharded(packed), batch_tokens=whole),
        "in order": once(sharded(packed, shuffle=False)),
        "short rows": once(sharded(rows(train, 48))),
        "long rows, and the last dropped": once(sharded(rows(train, 2048), drop_last=True)),
        "rows that share a token": once(sharded(rows(train, 257, 256)), batch_tokens=whole),
        "a third of a pass": once(cut(sharded(packed), steps // 3)),
        "three epochs": once(epochs(packed, 3)),
        "two and a half in one order": once(cut(epochs(packed, 3, shuffle=False), 2 * steps + half)),
        "packed anew each epoch": once(itertools.chain(*(repacked(n, 128) for n in range(3)))),
        "padded": once(sharded(documents, collate=padded())),
        "padded on the left": once(sharded(documents, collate=padded(side="left"))),
        "padded, by labels": once(sharded(documents, collate=padded("labels"))),
        "cut short, for two epochs": once(epochs(documents, 2, collate=padded(width=200)), batch_tokens=2 * BATCH * 200),
        "flattened": once(sharded(documents, collate=flattened)),
        "no separators": once(sharded(rows(train[train[:, 0] != data.end], 256))),
        "a shard a worker": once(DataLoader(Stream(packed, by_worker=True), BATCH, num_workers=2, collate_fn=stacked)),
        "a resume": resumed(sharded(packed), most, half, cut(sharded(packed), half, None)),
        "a resume between epochs": resumed(epochs(packed, 2), steps + 5, steps, sharded(packed, 1)),
        "two resumes": ([*three, (most, cut(sharded(packed), most, None))], {}),
        "tensor parallel": once(DataLoader(packed, BATCH, collate_fn=stacked), devices=1),
        "tensor parallel, by B": once(DataLoader(packed, BATCH, collate_fn=stacked), batch_tokens=whole // 2),
        "a mixture": once(mixed([0.75, 0.25]), **of_blend),
    }  # fmt: skip


def train(ledger, name, attempts, settings):
    """The places of the tokens that the final model was trained on."""
    kept = []
    for number, (step, loader) in enumerate(attempts, 1):
        run, kept = ledger.start_run(name, **settings), kept[:step]
        for batch in run.watch(loader):
            kept.append(batch["places"][batch["places"] > 0])
            run.log(len(kept), train_loss=1 / len(kept))
        run.finish("finished" if number == len(attempts) else "failed")
        dist.barrier()
    return torch.cat(kept)


def main(folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/group", rank=int(sys.argv[2]), world_size=2)
    ledger, exact = Ledger(folder / "ledger"), {}
    for name, (attempts, settings) in set_ups(Data(folder)).items():
        own, both = train(ledger, name, attempts, {"export": folder / "web"} | settings), [0, 0]
        dist.all_gather_object(both, own.numpy())
        places = np.concatenate(both[:1] if name.startswith("tensor parallel") else both)
        exact[name] = len(places), int(np.count_nonzero(np.bincount(places)))
    if dist.get_rank() == 0:
        (folder / "exact.json").write_text(json.dumps(exact))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
