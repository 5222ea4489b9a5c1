"""What a run's sizes show, by the rules of published papers."""

from collections.abc import Iterator, Sequence

from dataledger.findings.checked import KAPLAN, Checked
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.rows import DatasetUse
from dataledger.model.run import Finding
from dataledger.model.run_row import RunRow
from dataledger.quantities import short
from dataledger.scaling import kaplan

_FAR_ABOVE = 4
_REPEATS = "Muennighoff et al. 2023, measured on C4 and not on your data"


def repeated_data(run: Checked) -> Iterator[Finding]:
    run.need("epochs")
    uses: Sequence[DatasetUse | RunRow] = run.datasets or [run.run]
    for each in uses:
        if (epochs := each["epochs"] or 0) > USEFUL_EPOCHS:
            unique = each["unique_tokens"] or 0
            wanted = (each["processed_tokens"] or 0) / USEFUL_EPOCHS
            yield Finding(
                "repeated_data",
                f"{epochs:.3g} epochs over {each.get('name', 'the data')} (D ="
                f" {short(unique)}); past {USEFUL_EPOCHS}, repeats are worth much"
                " less than new text.",
                f"Find {short(wanted)} unique tokens, or take fewer steps.",
                _REPEATS,
            )


def too_little_data(run: Checked) -> Iterator[Finding]:
    """The bound is on overfitting, which the first few passes do not cause."""
    params, unique, epochs = run.need("params", "unique_tokens", "epochs")
    params = run.run["params_non_embedding"] or params
    if epochs > USEFUL_EPOCHS and unique < (bound := kaplan.least_unique_tokens(params)):
        which = "" if run.run["params_non_embedding"] else " (which may include embeddings)"
        yield Finding(
            "too_little_data",
            f"D = {short(unique)} is under Kaplan's overfitting bound of {short(bound)} for "
            f"N = {short(params)}{which}.",
            "Add unique data or shrink the model; else regularise, and stop early.",
            KAPLAN,
        )


def batch_too_large(run: Checked) -> Iterator[Finding]:
    batch, loss = run.need("batch_tokens", "val_loss" if run.run["val_loss"] else "train_loss")
    batch = [batch, *run.curves.get("batch_tokens", {}).values()][-1]
    if 0.01 < loss < 100 and batch > _FAR_ABOVE * (critical := kaplan.critical_batch(loss)):
        yield Finding(
            "batch_too_large",
            f"B = {short(batch)} is {batch / critical:.1f} times B_crit = {short(critical)} at a"
            f" loss of {loss:.3g}; {1 - kaplan.least_compute(1, batch, loss):.0%} of the compute"
            " only buys speed.",
            "Use a smaller batch and more steps, or measure B_crit with `fit --method batch`.",
            KAPLAN,
        )


def long_context(run: Checked) -> Iterator[Finding]:
    context, width = run.need("context_length", "d_model")
    if context >= kaplan.CONTEXT_WIDTHS * width:
        yield Finding(
            "long_context",
            f"A context of {context:,} is {context / width:.0f} times d_model, so attention adds"
            f" about {context / (kaplan.CONTEXT_WIDTHS * width):.0%} to the compute that 6NBS"
            " counts.",
            "Add 6·n_layer·context·d_model FLOPs a token before comparing compute.",
            f"the FLOP count of {kaplan.SOURCE}",
        )
