"""What may be wrong with a run. Each finding has its evidence and a next step."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from statistics import fmean, median

from dataledger.inspection.coverage import audit_gaps, set_name
from dataledger.model.constants import SHORT_ID
from dataledger.model.run import Finding, RunCheck, RunDetails
from dataledger.model.values import Row
from dataledger.quantities import short
from dataledger.scaling import kaplan

MOST_EPOCHS = 4
_RISE, _FLAT = 0.01, 0.005
_SPIKE, _SPIKE_WINDOW, _SETTLING = 10, 50, 10
_FAR_ABOVE = 4
_KAPLAN = f"the constants of {kaplan.SOURCE}, fitted on WebText2 and not on your data"
_REPEATS = "Muennighoff et al. 2023, measured on C4 and not on your data"


class _Unknown(Exception):
    """The run does not record what a check needs."""


def _need(run: RunDetails, *names: str) -> list[float]:
    values = [run.run.get(name) or run.run["architecture"].get(name) for name in names]
    if absent := [n for n, v in zip(names, values, strict=True) if not isinstance(v, int | float)]:
        raise _Unknown(" and ".join(absent))
    return values


def _curve(run: RunDetails, name: str, least: int) -> dict[int, float]:
    finite = {s: v for s, v in run.curves.get(name, {}).items() if math.isfinite(v)}
    if len(finite) < least:
        raise _Unknown(f"{least} values of {name}")
    return finite


def repeated_data(run: RunDetails) -> Iterator[Finding]:
    _need(run, "epochs")
    for each in run.datasets or [{**run.run, "name": "the data"}]:
        if (each["epochs"] or 0) > MOST_EPOCHS:
            wanted = each["processed_tokens"] / MOST_EPOCHS
            yield Finding(
                "repeated_data",
                f"{each['epochs']:.3g} epochs over {each['name']} (D ="
                f" {short(each['unique_tokens'])}); past {MOST_EPOCHS}, repeats are worth much less"
                " than new text.",
                f"Find {short(wanted)} unique tokens, or take fewer steps.",
                _REPEATS,
            )


def too_little_data(run: RunDetails) -> Iterator[Finding]:
    params, unique = _need(run, "params", "unique_tokens")
    params = run.run["params_non_embedding"] or params
    if unique < (bound := kaplan.least_unique_tokens(params)):
        which = "" if run.run["params_non_embedding"] else " (which may include embeddings)"
        yield Finding(
            "too_little_data",
            f"D = {short(unique)} is under Kaplan's overfitting bound of {short(bound)} for "
            f"N = {short(params)}{which}.",
            "Add unique data or shrink the model; else regularise, and stop early.",
            _KAPLAN,
        )


def _level(curve: dict[int, float], start: float, end: float) -> float:
    """The mean between two steps, or the value nearest to them."""
    inside = [value for step, value in curve.items() if start <= step <= end]
    return fmean(inside or [curve[min(curve, key=lambda step: abs(step - end))]])


def overfitting(run: RunDetails) -> Iterator[Finding]:
    val, train = _curve(run, "val_loss", 3), _curve(run, "train_loss", 3)
    best, last = min(val, key=val.__getitem__), max(val)
    after = [value for step, value in val.items() if step > best][-3:]
    jumps = sorted(
        abs(a - 2 * b + c)
        for a, b, c in zip(*([*val.values()][i:] for i in range(3)), strict=False)
    )
    margin = max(_RISE * abs(val[best]), 2 * median(jumps) if len(jumps) > 4 else 0)
    then, now = (_level(train, step - last / 20, step) for step in (best, last))
    if after and val[last] > val[best] + margin and min(after) > val[best] and now < then:
        yield Finding(
            "overfitting",
            f"Validation loss rose from {val[best]:.4g} at step {best:,}, its best, to"
            f" {val[last]:.4g} at step {last:,}, while train loss fell from {then:.4g} to"
            f" {now:.4g}.",
            f"Use the checkpoint of step {best:,}. To go further, add data or regularisation.",
        )


def plateau(run: RunDetails) -> Iterator[Finding]:
    curves = [_curve(run, name, 5) for name in ("train_loss", "val_loss")]
    last = max(max(curve) for curve in curves)
    levels = [(_level(c, 0.5 * last, 0.65 * last), _level(c, 0.85 * last, last)) for c in curves]
    if all(abs(now - then) <= _FLAT * abs(then) for then, now in levels):
        (a, b), (c, d) = levels
        yield Finding(
            "plateau",
            f"Both losses are flat since step {last // 2:,}: train {a:.4g} to {b:.4g}, "
            f"validation {c:.4g} to {d:.4g}.",
            "More steps will not help. Check the learning rate, or grow the model.",
        )


def non_finite(run: RunDetails) -> Iterator[Finding]:
    watched = {n: c for n, c in run.curves.items() if "loss" in n.lower() or n == "grad_norm"}
    bad = [(s, n) for n, curve in watched.items() for s, v in curve.items() if not math.isfinite(v)]
    final = [n for n in ("train_loss", "val_loss") if not math.isfinite(run.run[n] or 0)]
    if bad or final:
        first = f"{min(bad)[1]} at step {min(bad)[0]:,}" if bad else f"the final {final[0]}"
        yield Finding(
            "non_finite",
            f"NaN or infinite values: {len(bad or final):,}. The first is {first}.",
            "Go back to a checkpoint before it; lower the learning rate or check the precision.",
        )


def gradient_spikes(run: RunDetails) -> Iterator[Finding]:
    steps, norms = zip(*_curve(run, "grad_norm", _SETTLING + 1).items(), strict=True)
    usual = (
        (i, median(norms[max(0, i - _SPIKE_WINDOW) : i])) for i in range(_SETTLING, len(norms))
    )
    if spikes := [(norms[i] / m, steps[i]) for i, m in usual if norms[i] > _SPIKE * m > 0]:
        yield Finding(
            "gradient_spikes",
            f"Gradient norm spikes: {len(spikes):,}. The worst, at step {max(spikes)[1]:,}, is "
            f"{max(spikes)[0]:.0f} times the median before it.",
            "Look at the batches of those steps; clip gradients or lengthen the warm-up.",
        )


def batch_too_large(run: RunDetails) -> Iterator[Finding]:
    batch, loss = _need(run, "batch_tokens", "val_loss" if run.run["val_loss"] else "train_loss")
    batch = [batch, *run.curves.get("batch_tokens", {}).values()][-1]
    if 0.01 < loss < 100 and batch > _FAR_ABOVE * (critical := kaplan.critical_batch(loss)):
        yield Finding(
            "batch_too_large",
            f"B = {short(batch)} is {batch / critical:.1f} times B_crit = {short(critical)} at a"
            f" loss of {loss:.3g}; {1 - kaplan.least_compute(1, batch, loss):.0%} of the compute"
            " only buys speed.",
            "Use a smaller batch and more steps, or measure B_crit with `fit --method batch`.",
            _KAPLAN,
        )


def long_context(run: RunDetails) -> Iterator[Finding]:
    context, width = _need(run, "context_length", "d_model")
    if context >= kaplan.CONTEXT_WIDTHS * width:
        yield Finding(
            "long_context",
            f"A context of {context:,} is {context / width:.0f} times d_model, so attention adds"
            f" about {context / (kaplan.CONTEXT_WIDTHS * width):.0%} to the compute that 6NBS"
            " counts.",
            "Add 6·n_layer·context·d_model FLOPs a token before comparing compute.",
            f"the FLOP count of {kaplan.SOURCE}",
        )


def leaked_items(audits: list[Row]) -> str:
    """What some audits found leaked, in words; empty if nothing."""
    leaking = (audit for audit in audits if audit["leaked"])
    return ", ".join(f"{a['leaked']:,} of {a['items']:,} items of {set_name(a)}" for a in leaking)


def _audited(run: RunDetails) -> list[Row]:
    """The revisions that its audits are of: a mixture that `mix` made is one."""
    revision = run.run["revision"]
    if revision and all(each["revision"] != revision for each in run.datasets):
        return [{"name": run.run["dataset"], "revision": revision, "dedup": "near"}]
    return run.datasets


def dataset(run: RunDetails) -> Iterator[Finding]:
    if not run.datasets:
        raise _Unknown("a dataset in the ledger")
    for each in _audited(run):
        ref = f"{each['name']}@{each['revision'][:12]}"
        audits = [audit for audit in run.audits if audit["revision"] == each["revision"]]
        if all(audit["found_in"] for audit in audits):
            yield Finding(
                "unaudited_dataset",
                f"{ref} was never audited for leakage, not even against the run's evaluation set.",
                f"Run `dataledger audit {ref}`.",
            )
        if leaks := leaked_items(audits):
            advice = f"Train on the revision that `dataledger audit {ref} --drop-to NAME` makes."
            yield Finding("leaking_dataset", f"{ref} has leaked {leaks}.", advice)
        if each["dedup"] == "off":
            evidence = f"{ref} was not deduplicated, so D may be too high and the epochs too few."
            yield Finding("undeduplicated_dataset", evidence, "Ingest it with --dedup near.")


def _is_of(audit: Row, label: str, sha256: str | None) -> bool:
    """A set outside the ledger is known by its file's path, name or stem."""
    if sha256:
        is_own = label.endswith(f"@{audit['revision'][:SHORT_ID]}:{audit['own_split']}")
        return bool(is_own or audit["eval_sha256"] == sha256 or audit["eval_set"] == label)
    name = PurePosixPath(audit["eval_set"])
    return label in (str(name), name.name, name.name.partition(".")[0]) or label.endswith(
        f"/{name}"
    )


def evaluation_set(run: RunDetails) -> Iterator[Finding]:
    sets = {
        row["eval_set"]: row["eval_sha256"] for row in run.losses if row["metric"] == "val_loss"
    }
    sets = {label: own for label, own in sets.items() if label}
    if label := run.run["eval_set"]:
        sets[label] = run.run["eval_sha256"]
    if not (sets and run.datasets):
        raise _Unknown("an evaluation set, and a dataset in the ledger")
    for each, (label, sha256) in itertools.product(_audited(run), sets.items()):
        ref = f"{each['name']}@{each['revision'][:12]}"
        audits = [audit for audit in run.audits if audit["revision"] == each["revision"]]
        if audits and not any(_is_of(audit, label, sha256) for audit in audits):
            yield Finding(
                "unaudited_eval_set",
                f"Its loss is measured on {label}, which was never audited against {ref}.",
                f"Run `dataledger audit {ref} --against {label if sha256 else 'FILE'}`.",
            )


def test_watched(run: RunDetails) -> Iterator[Finding]:
    steps = list(run.curves.get("test_loss", {}))
    if len(steps) > 1 or (steps and steps[0] < run.run["steps"]):
        yield Finding(
            "test_watched",
            f"The test loss was watched during training, from step {steps[0]:,} (values:"
            f" {len(steps):,}).",
            "Choose checkpoints by validation loss, and report on a test set that was not watched.",
        )


_CHECKS: tuple[Callable[[RunDetails], Iterator[Finding]], ...] = (
    *(non_finite, overfitting, repeated_data, too_little_data, dataset, evaluation_set),
    *(test_watched, gradient_spikes, plateau, batch_too_large, long_context),
)


def check(run: RunDetails) -> RunCheck:
    findings: list[Finding] = []
    not_checked = {}
    for each in _CHECKS:
        try:
            findings += each(run)
        except _Unknown as needs:
            not_checked[each.__name__] = str(needs)
    if gaps := audit_gaps(run.audits):
        not_checked["leaking_dataset"] = f"a fuller audit. {' '.join(gaps)}"
    return RunCheck(run.run["run"], findings, not_checked)
