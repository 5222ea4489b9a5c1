"""A run's facts and its log into the rows of `runs`, `run_datasets` and `epochs`."""

import bisect
import json
import math
from collections.abc import Iterator
from typing import Any

from dataledger.scaling import accounting
from dataledger.store.runs import Curves, Facts, Log

Row = dict[str, Any]
_LOSSES = ("train_loss", "val_loss", "test_loss")


def _last(curves: Curves, name: str) -> float | None:
    return next(reversed(curves.get(name, {}).values()), None)


def _over(a: float | None, b: float | None) -> float | None:
    return a / b if a is not None and b else None


def _bits_per_byte(loss: float | None, bytes_per_token: float | None) -> float | None:
    return _over(_over(loss, bytes_per_token), math.log(2))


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
    facts: Facts, curves: Curves, steps: int | None
) -> tuple[int | None, accounting.Batches | None]:
    """B×S where both are known, else the tokens that were stated or logged."""
    changes = curves.get("batch_tokens", {})
    first = facts.get("batch_tokens") or next((b for b in changes.values() if 1 <= b < 2**53), None)
    batches = accounting.Batches(round(first), changes) if first else None
    logged = _last(curves, "tokens")
    if batches and steps is not None:
        tokens: float = batches.tokens_after(steps)
    else:
        tokens = facts.get("tokens") or logged or 0
    known = (tokens or (batches and steps == 0)) and 0 <= tokens < 2**63
    return round(tokens) if known else None, batches


def rows(name: str, stated: Facts, log: Log) -> dict[str, list[Row]]:
    """What a run's record states outright wins over what its log implies."""
    facts, curves = {**log.facts, **stated}, log.curves
    steps = facts.get("steps", max((max(curve) for curve in curves.values()), default=None))
    tokens, batches = _processed(facts, curves, steps)
    datasets, params = facts.get("datasets", []), facts.get("params")
    counted = [each for each in datasets if "unique_tokens" in each]
    unique = sum(each["unique_tokens"] for each in counted) or facts.get("unique_tokens")
    kinds = [each["unique_tokens_kind"] for each in counted] or ["declared" if unique else None]
    losses = {n: float(facts[n]) if n in facts else _last(curves, n) for n in _LOSSES}
    finite = [
        (loss, step) for step, loss in curves.get("val_loss", {}).items() if math.isfinite(loss)
    ]
    best = min(finite, default=(None, None))
    flops = (
        accounting.flops(params, tokens) if params and tokens is not None else facts.get("flops")
    )
    train_bytes = sum(each["weight"] * each["bytes_per_token"] for each in counted)
    run = {
        **facts,
        **losses,
        "run": name,
        "revision": datasets[0]["revision"] if len(datasets) == 1 else None,
        "dataset": " + ".join(each["name"] for each in datasets) or None,
        "batch_tokens": batches.tokens_after(1) if batches else None,
        "steps": steps,
        "processed_tokens": tokens,
        "unique_tokens": unique,
        "unique_tokens_kind": "not_deduplicated"
        if facts.get("overlap") or "not_deduplicated" in kinds
        else kinds[0],
        "epochs": _over(tokens, unique),
        "flops": flops,
        "pf_days": _over(flops, accounting.FLOPS_A_PF_DAY),
        "tokens_per_param": _over(tokens, params),
        "tokens_per_second": _over(tokens, facts.get("seconds")),
        "best_val_loss": best[0],
        "best_step": best[1],
        "bits_per_byte": _bits_per_byte(losses["val_loss"], facts.get("eval_bytes_per_token")),
        "train_bits_per_byte": _bits_per_byte(losses["train_loss"], train_bytes),
        "architecture": json.dumps(facts["architecture"]) if "architecture" in facts else None,
        "config": json.dumps(facts.get("config", {})),
    }
    mixture = []
    for each in datasets:
        share = None if None in (tokens, each["weight"]) else round(tokens * each["weight"])
        epochs = _over(share, each.get("unique_tokens"))
        mixture.append({**each, "run": name, "processed_tokens": share, "epochs": epochs})
    return {
        "runs": [run],
        "run_datasets": mixture,
        "epochs": list(_epochs(run, curves, batches)) if tokens and unique else [],
        "checkpoints": [{"run": name, **c} for c in log.checkpoints + facts.get("checkpoints", [])],
    }
