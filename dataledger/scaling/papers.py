"""What the laws of one paper share. A constant belongs to its equation: none is shared."""

from dataledger.model.scaling import Law
from dataledger.scaling import kaplan

HOFFMANN = "Hoffmann et al. 2022, arXiv 2203.15556"


def by_kaplan(name: str, form: str, note: str, *companions: str, **constants: float) -> Law:
    return Law(
        name=name,
        form=form,
        constants=constants,
        source=kaplan.SOURCE,
        params_kind="non-embedding",
        ranges={"params": [768, 1.5e9], "tokens": [22e6, 23e9]},
        basis={"tokenizer": "GPT-2's", "evaluation set": "WebText2"},
        note=note,
        companions=("critical_batch", "least_unique_tokens", *companions),
    )


def on_chinchilla_runs(
    name: str, form: str, note: str, source: str = HOFFMANN, **constants: float
) -> Law:
    return Law(
        name=name,
        form=form,
        constants=constants,
        source=source,
        params_kind="total",
        ranges={"params": [70e6, 16e9], "flops": [6e18, 3e21]},
        basis={"tokenizer": "Chinchilla's", "evaluation set": "MassiveText"},
        note=note,
    )
