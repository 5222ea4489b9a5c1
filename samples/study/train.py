"""Train one planned run of the ledger: a small GPT-2 style model, on a CPU.

The run's shape and schedule come from the ledger, and its tokens from `export --format bin`.
"""

import argparse
import json
import math
import platform
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import dataledger

VALIDATION_SEQUENCES, VALIDATIONS, TRAIN_POINTS = 1024, 12, 60
WEIGHT_DECAY, FINAL_RATE = 0.01, 0.1


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        split = self.project(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*split, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Model(nn.Module):
    """Tied embeddings and learned positions, so that its N is the one that `study` plans."""

    def __init__(self, vocabulary, context, n_layer, d_model, n_head):
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(vocabulary, d_model))
        self.places = nn.Parameter(0.02 * torch.randn(context, d_model))
        blocks = (Block(d_model, n_head) for _ in range(n_layer))
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(d_model))

    def forward(self, sequences):
        """The mean loss of predicting each token of the sequences but the first."""
        hidden = self.layers(functional.embedding(sequences[:, :-1], self.tokens) + self.places)
        logits = hidden.flatten(0, 1) @ self.tokens.T
        return functional.cross_entropy(logits, sequences[:, 1:].ravel())


def sequences_at(tokens, starts, context):
    return torch.from_numpy(tokens[starts[:, None] + np.arange(context + 1)].astype(np.int64))


def batches(tokens, context, size, seed):
    """Endless batches. Each epoch predicts every token once, in a new order of sequences."""
    random, waiting = np.random.default_rng(seed), np.empty(0, np.int64)
    while True:
        while len(waiting) < size:
            waiting = np.append(waiting, random.permutation((len(tokens) - 1) // context) * context)
        yield sequences_at(tokens, waiting[:size], context)
        waiting = waiting[size:]


def rate(step, steps, warmup):
    """The share of the peak learning rate: a warm-up, then a cosine that ends at the last step."""
    if step < warmup:
        return (step + 1) / warmup
    turned = math.pi * (step - warmup) / max(steps - warmup, 1)
    return FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(turned)) / 2


def train(ledger, name, folder):
    plan, facts = ledger.show_run(name).run, json.loads((folder / "dataledger.json").read_text())
    if facts["revision"] != plan["revision"]:
        raise SystemExit(f"{folder} is not an export of the revision that {name} is planned on.")
    steps, context = plan["planned_steps"] or plan["steps"], plan["context_length"]
    tokens, held = (np.memmap(folder / f"{s}.bin", facts["dtype"], "r") for s in ("train", "val"))
    count = min(VALIDATION_SEQUENCES, len(held) // context - 1)
    starts = np.linspace(0, len(held) - context - 1, count, dtype=int)
    validation = sequences_at(held, starts, context)

    torch.manual_seed(plan["seed"])
    model = Model(facts["vocab_size"], context, **plan["architecture"])
    peak, warmup = plan["learning_rate"], plan["config"]["warmup_steps"]
    adam = {"betas": (0.9, 0.95), "weight_decay": WEIGHT_DECAY, "fused": True}
    optimizer = torch.optim.AdamW(model.parameters(), peak, **adam)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: rate(s, steps, warmup))
    settings = {
        "params": sum(each.numel() for each in model.parameters()),
        "steps": steps,
        "special_tokens_per_doc": int(facts["eod"] is not None),
        "optimizer": "AdamW",
        "regularization": f"weight decay {WEIGHT_DECAY}",
        "hardware": f"{platform.machine()} CPU, threads: {torch.get_num_threads()}",
    }
    stream, losses = batches(tokens, context, plan["batch_tokens"] // context, plan["seed"]), []
    with ledger.start_run(name, **settings) as run:
        for step in range(1, steps + 1):
            loss = model(next(stream))
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            if step * TRAIN_POINTS % steps < TRAIN_POINTS:
                run.log(step, train_loss=np.mean(losses), grad_norm=norm)
                losses = []
            if step * VALIDATIONS % steps < VALIDATIONS:
                with torch.no_grad():
                    total = sum(model(some) * len(some) for some in validation.split(64))
                run.log(step, val_loss=total / count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a planned run, from `run import` or `run add`")
    parser.add_argument("data", type=Path, help="the folder that `export --format bin` wrote")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    train(dataledger.Ledger(), given.run, given.data)
