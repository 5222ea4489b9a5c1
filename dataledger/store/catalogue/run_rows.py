"""A run's facts and its log into the rows of `runs`, `run_datasets` and `epochs`."""

import bisect
import json
import math
from collections.abc import Iterator

import msgspec

from dataledger.model.run import Curves, RunDataset, RunFacts
from dataledger.model.values import Row
from dataledger.scaling import accounting
from dataledger.store.catalogue.loss_rows import bits_per_byte, loss_rows
from dataledger.store.runs import Log

_LOSSES = ("train_loss", "val_loss", "test_loss")


def _last(curves: Curves, name: str) -> float | None:
    return next(reversed(curves.get(name, {}).values()), None)


def _over(a: float | None, b: float | None) -> float | None:
    return a / b if a is not None and b else None


def _epochs(run: Row, curves: Curves, batches: accounting.Batches | None) -> Iterator[Row]:
    steps = {name: list(curves.get(name, {})) for name in _LOSSES}

    def within(name: str, epoch: accounting.Epoch) -> list[float]:
        if epoch.first_step is None or epoch.last_step is None:
            return []
        start = bisect.bisect_left(steps[name], epoch.first_step)
        stop = bisect.bisect_right(steps[name], epoch.last_step)
        return [curves[name][step] for step in steps[name][start:stop]]

    passes = list(accounting.epochs(run["processed_tokens"], run["unique_tokens"], batches))
    for epoch in passes:
        train, val = within("train_loss", epoch), within("val_loss", epoch)
        mean = sum(train) / len(train) if train else None
        losses = {"train_loss": mean, "val_loss": val[-1] if val else None}
        final = {n: run[n] for n in losses if not steps[n]} if epoch is passes[-1] else {}
        yield {"run": run["run"], **vars(epoch), **losses, **final}


def _processed(
    facts: RunFacts, curves: Curves, steps: int | None
) -> tuple[int | None, accounting.Batches | None]:
    """B×S where both are known, else the tokens that were stated or logged."""
    changes = curves.get("batch_tokens", {})
    first = facts.batch_tokens or next((b for b in changes.values() if 1 <= b < 2**53), None)
    batches = accounting.Batches(round(first), changes) if first else None
    logged = _last(curves, "tokens")
    if batches and steps is not None:
        tokens: float = batches.tokens_after(steps)
    else:
        tokens = facts.tokens or logged or 0
    known = (tokens or (batches and steps == 0)) and 0 <= tokens < 2**63
    return round(tokens) if known else None, batches


def _unique_tokens(facts: RunFacts) -> tuple[int | None, str | None]:
    """D, and its kind."""
    parts = facts.datasets or []
    if not (measured := sum(each.unique_tokens or 0 for each in parts)):
        return facts.unique_tokens, "declared" if facts.unique_tokens else None
    repeats = facts.overlap or any(each.unique_tokens_kind != "measured" for each in parts)
    return measured - (facts.overlap_tokens or 0), "not_deduplicated" if repeats else "measured"


def _mixture(name: str, parts: list[RunDataset], tokens: int | None) -> Iterator[Row]:
    for each in parts:
        share = None if tokens is None or each.weight is None else round(tokens * each.weight)
        processed = {"processed_tokens": share, "epochs": _over(share, each.unique_tokens)}
        yield {"run": name, **msgspec.structs.asdict(each), **processed}


def rows(name: str, facts: RunFacts, log: Log) -> dict[str, list[Row]]:
    """What a run's record states outright wins over what its log implies."""
    curves, parts = log.curves, facts.datasets or []
    logged_steps = max((max(curve) for curve in curves.values()), default=None)
    steps = logged_steps if facts.steps is None else facts.steps
    seconds = log.seconds if facts.seconds is None else facts.seconds
    tokens, batches = _processed(facts, curves, steps)
    unique, kind = _unique_tokens(facts)
    stated = msgspec.structs.asdict(facts)
    losses = {n: _last(curves, n) if stated[n] is None else stated[n] for n in _LOSSES}
    finite = [(v, step) for step, v in curves.get("val_loss", {}).items() if math.isfinite(v)]
    best_loss, best_step = min(finite, default=(None, None))
    flops = (
        accounting.flops(facts.params, tokens)
        if facts.params and tokens is not None
        else facts.flops
    )
    train_bytes = sum((each.weight or 0) * (each.bytes_per_token or 0) for each in parts)
    whole = facts.mixture or (parts[0] if len(parts) == 1 else None)
    run = {
        **stated,
        **losses,
        "run": name,
        "revision": whole.revision if whole else None,
        "dataset": whole.name if whole else " + ".join(each.name for each in parts) or None,
        "batch_tokens": batches.tokens_after(1) if batches else None,
        "steps": steps,
        "seconds": seconds,
        "processed_tokens": tokens,
        "unique_tokens": unique,
        "unique_tokens_kind": kind,
        "epochs": _over(tokens, unique),
        "flops": flops,
        "pf_days": _over(flops, accounting.FLOPS_A_PF_DAY),
        "tokens_per_param": _over(tokens, facts.params),
        "tokens_per_second": _over(tokens, seconds),
        "best_val_loss": best_loss,
        "best_step": best_step,
        "bits_per_byte": bits_per_byte(losses["val_loss"], facts.eval_bytes_per_token),
        "train_bits_per_byte": bits_per_byte(losses["train_loss"], train_bytes),
        "architecture": None if facts.architecture is None else json.dumps(facts.architecture),
        "config": json.dumps(facts.config or {}),
    }
    checkpoints = [*log.checkpoints, *(facts.checkpoints or ())]
    return {
        "runs": [run],
        "run_losses": list(loss_rows(run, facts, curves)),
        "run_datasets": list(_mixture(name, parts, tokens)),
        "epochs": list(_epochs(run, curves, batches)) if tokens and unique else [],
        "checkpoints": [{"run": name, **msgspec.structs.asdict(each)} for each in checkpoints],
    }
