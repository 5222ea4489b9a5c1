"""What a run's curves show."""

import math
from collections.abc import Iterator
from statistics import fmean, median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dataledger.findings.checked import Checked
from dataledger.model.run import Finding

_RISE, _FLAT = 0.01, 0.005
_SPIKE, _SPIKE_WINDOW, _SETTLING = 10, 50, 10


def _level(curve: dict[int, float], start: float, end: float) -> float:
    """The mean between two steps, or the value nearest to them."""
    inside = [value for step, value in curve.items() if start <= step <= end]
    return fmean(inside or [curve[min(curve, key=lambda step: abs(step - end))]])


def overfitting(run: Checked) -> Iterator[Finding]:
    val, train = run.curve("val_loss", 3), run.curve("train_loss", 3)
    best, last = min(val, key=val.__getitem__), max(val)
    after = [value for step, value in val.items() if step > best][-3:]
    bends = np.abs(np.diff(list(val.values()), 2))
    noise = float(np.median(bends)) if len(bends) > 4 else 0
    margin = max(_RISE * abs(val[best]), 2 * noise)
    then, now = (_level(train, step - last / 20, step) for step in (best, last))
    if after and val[last] > val[best] + margin and min(after) > val[best] and now < then:
        yield Finding(
            "overfitting",
            f"Validation loss rose from {val[best]:.4g} at step {best:,}, its best, to"
            f" {val[last]:.4g} at step {last:,}, while train loss fell from {then:.4g} to"
            f" {now:.4g}.",
            f"Use the checkpoint of step {best:,}. To go further, add data or regularisation.",
        )


def plateau(run: Checked) -> Iterator[Finding]:
    curves = [run.curve(name, 5) for name in ("train_loss", "val_loss")]
    last = max(max(curve) for curve in curves)
    levels = [(_level(c, 0.5 * last, 0.65 * last), _level(c, 0.85 * last, last)) for c in curves]
    if all(abs(now - then) <= _FLAT * abs(then) for then, now in levels):
        (train_then, train_now), (val_then, val_now) = levels
        yield Finding(
            "plateau",
            f"Both losses are flat since step {last // 2:,}: train {train_then:.4g} to"
            f" {train_now:.4g}, validation {val_then:.4g} to {val_now:.4g}.",
            "More steps will not help. Check the learning rate, or grow the model.",
        )


def non_finite(run: Checked) -> Iterator[Finding]:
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


def gradient_spikes(run: Checked) -> Iterator[Finding]:
    steps, norms = zip(*run.curve("grad_norm", _SETTLING + 1).items(), strict=True)
    early = [median(norms[:i]) for i in range(_SETTLING, min(len(norms), _SPIKE_WINDOW))]
    windows = sliding_window_view(norms, min(len(norms), _SPIKE_WINDOW))[:-1]
    usual = enumerate([*early, *np.median(windows, axis=1).tolist()], _SETTLING)
    if spikes := [(norms[i] / m, steps[i]) for i, m in usual if norms[i] > _SPIKE * m > 0]:
        yield Finding(
            "gradient_spikes",
            f"Gradient norm spikes: {len(spikes):,}. The worst, at step {max(spikes)[1]:,}, is "
            f"{max(spikes)[0]:.0f} times the median before it.",
            "Look at the batches of those steps; clip gradients or lengthen the warm-up.",
        )


def test_watched(run: Checked) -> Iterator[Finding]:
    steps = list(run.curves.get("test_loss", {}))
    if len(steps) > 1 or (steps and steps[0] < (run.last_step or 0)):
        yield Finding(
            "test_watched",
            f"The test loss was watched during training, from step {steps[0]:,} (values:"
            f" {len(steps):,}).",
            "Choose checkpoints by validation loss, and report on a test set that was not watched.",
        )
