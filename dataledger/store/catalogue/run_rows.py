"""A run's record into its rows of `runs` and of the relations around that."""

import bisect
import json
import math
from collections.abc import Iterator
from typing import Literal, cast

import msgspec

from dataledger.consumption.summary import Consumption
from dataledger.findings.checked import Checked
from dataledger.findings.every import check
from dataledger.model.rows import DatasetUse, StageRow
from dataledger.model.run import Curves, RunFacts
from dataledger.model.run_row import RunRow
from dataledger.model.values import Row
from dataledger.scaling import accounting
from dataledger.store.catalogue.accuracy_rows import accuracy_rows
from dataledger.store.catalogue.loss_rows import bits_per_byte, loss_rows
from dataledger.store.catalogue.run_records import RunRecord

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


def _unique_tokens(facts: RunFacts) -> tuple[int | None, str | None]:
    """D, and its kind."""
    parts = facts.datasets or []
    if not (measured := sum(each.unique_tokens or 0 for each in parts)):
        return facts.unique_tokens, "declared" if facts.unique_tokens else None
    repeats = facts.overlap or any(each.unique_tokens_kind != "measured" for each in parts)
    return measured - (facts.overlap_tokens or 0), "not_deduplicated" if repeats else "measured"


def _datasets(record: RunRecord) -> Iterator[Row]:
    """A dataset's tokens are those that were seen of it, else its planned share."""
    tokens, parts = record.totals.tokens, record.consumption and record.consumption.parts
    measured = {part.name: part.tokens for part in parts or () if part.split == "train"}
    for each in record.facts.datasets or ():
        share = None if tokens is None or each.weight is None else round(tokens * each.weight)
        share = measured.get(each.name, share)
        processed = {"processed_tokens": share, "epochs": _over(share, each.unique_tokens)}
        yield {"run": record.name, **msgspec.structs.asdict(each), **processed}


def _consumption(name: str, measured: Consumption | None) -> Iterator[Row]:
    if not measured:
        return
    for part in measured.parts or ():
        yield {"run": name, "part": part.name, **vars(part)}
    if tokens := measured.other_tokens:
        unique = measured.other_unique_tokens
        counts = {"tokens": tokens, "unique_tokens": unique, "passes": _over(tokens, unique)}
        yield {"run": name, "split": "other", **counts}


def _stages(record: RunRecord) -> Iterator[StageRow]:
    for position, stage in enumerate(record.stages(), 1):
        facts, tokens = stage.record.facts, stage.tokens
        is_whole = tokens == stage.record.totals.tokens
        flops = facts.flops if is_whole else None
        if facts.params and tokens is not None:
            flops = accounting.flops(facts.params, tokens)
        yield {
            "run": record.name,
            "stage": stage.record.name,
            "position": position,
            "last_step": stage.step,
            "tokens": tokens,
            "flops": flops,
            "share": 1.0 if is_whole else _over(tokens, stage.record.totals.tokens),
        }


def _sum_if_known(stages: list[StageRow], column: Literal["tokens", "flops"]) -> float | None:
    known = [value for stage in stages if (value := stage[column]) is not None]
    return sum(known) if len(known) == len(stages) else None


def rows(record: RunRecord) -> dict[str, list[Row]]:
    """What a run's record states outright wins over what its log implies."""
    name, facts, log, totals = record.name, record.facts, record.log, record.totals
    curves, parts, tokens = log.curves, facts.datasets or [], totals.tokens
    seconds = log.seconds if facts.seconds is None else facts.seconds
    seen = record.consumption.unique_tokens if record.consumption else None
    stages, datasets = list(_stages(record)), list(_datasets(record))
    unique, kind = _unique_tokens(facts)
    stated = msgspec.structs.asdict(facts)
    losses = {n: _last(curves, n) if stated[n] is None else stated[n] for n in _LOSSES}
    finite = [(v, step) for step, v in curves.get("val_loss", {}).items() if math.isfinite(v)]
    best_loss, best_step = min(finite, default=(None, None))
    flops = stages[-1]["flops"]
    train_bytes = sum((each.weight or 0) * (each.bytes_per_token or 0) for each in parts)
    whole = facts.mixture or (parts[0] if len(parts) == 1 else None)
    run = {
        **stated,
        **losses,
        "run": name,
        "revision": whole.revision if whole else None,
        "dataset": whole.name if whole else " + ".join(each.name for each in parts) or None,
        "batch_tokens": totals.batch_tokens,
        "steps": totals.steps,
        "seconds": seconds,
        "processed_tokens": tokens,
        "processed_tokens_kind": totals.kind,
        "seen_unique_tokens": seen,
        "seen_epochs": _over(tokens, seen),
        "parent_step": record.earlier[-1].step if record.earlier else None,
        "lineage_tokens": _sum_if_known(stages, "tokens"),
        "lineage_flops": _sum_if_known(stages, "flops"),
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
    measured = record.consumption
    checked = check(
        Checked(
            run=cast(RunRow, run),
            architecture=facts.architecture or {},
            config=facts.config or {},
            datasets=cast(list[DatasetUse], datasets),
            curves=curves,
            last_step=totals.last_step,
            declared_tokens=totals.declared,
            consumption=measured,
            predictions=record.predictions,
        )
    )
    return {
        "runs": [run],
        "run_stages": list(map(dict, stages)),
        "run_consumption": list(_consumption(name, measured)),
        "internal.findings": [
            {"run": name, "position": position, **vars(finding)}
            for position, finding in enumerate(checked.findings)
        ],
        "internal.unchecked": [
            {"run": name, "finding": key, "needs": own} for key, own in checked.not_checked.items()
        ],
        "run_losses": list(map(dict, loss_rows(run, facts, curves))),
        "internal.accuracies": list(accuracy_rows(name, facts, curves)),
        "run_datasets": datasets,
        "epochs": list(_epochs(run, curves, totals.batches)) if tokens and unique else [],
        "checkpoints": [{"run": name, **msgspec.structs.asdict(each)} for each in checkpoints],
    }
