"""All the checks, in the order in which their findings are shown."""

from collections.abc import Callable, Iterator

from dataledger.findings import curves, forecasts, loading, sizes
from dataledger.findings.checked import Checked, Unknown
from dataledger.model.run import Finding, RunCheck

_CHECKS: tuple[Callable[[Checked], Iterator[Finding]], ...] = (
    curves.non_finite,
    loading.held_out_seen,
    loading.other_data,
    loading.ranks_overlap,
    loading.replayed_data,
    loading.weights_differ,
    loading.batch_differs,
    forecasts.left_prediction,
    curves.overfitting,
    sizes.repeated_data,
    sizes.too_little_data,
    curves.test_watched,
    curves.gradient_spikes,
    curves.plateau,
    sizes.batch_too_large,
    sizes.long_context,
)


def check(run: Checked) -> RunCheck:
    findings, not_checked = [], {}
    for each in _CHECKS:
        try:
            findings += list(each(run))
        except Unknown as needs:
            not_checked[each.__name__] = str(needs)
    return RunCheck(run.run["run"], findings, not_checked)
