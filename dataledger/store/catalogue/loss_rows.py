"""A run's rows of `run_losses`: those that it states, and those that its metrics' names imply."""

import math
import re
from collections.abc import Iterator

from dataledger.model.rows import LossRow
from dataledger.model.run import Curves, RunFacts, RunLoss
from dataledger.model.values import Row

_OF_A_SET = re.compile(
    r"(?:val|valid|validation|eval)[_/](?:loss[_/](?P<after>.+)|(?P<before>.+?)[_/]"
    r"(?:loss|CrossEntropyLoss|CE loss))"
    r"|loss[_/](?:val|valid|validation|eval)[_/](?P<last>.+)",
    re.IGNORECASE,
)
"""As in `val_loss/wiki`, or the Hugging Face Trainer's `eval_wiki_loss`."""
_OF_A_COLUMN = re.compile(
    r"loss[_ ](?!(?:scale|scaling|weight|coeff?|std|mean|avg|min|max|train|test|val)(?:[_ ]|$))"
    r"(.+)",
    re.IGNORECASE,
)
"""As in a table's `loss_wiki`."""


def set_of_column(name: str) -> str | None:
    match = _OF_A_COLUMN.fullmatch(name)
    return match[1] if match else None


def bits_per_byte(loss: float | None, bytes_per_token: float | None) -> float | None:
    return loss / bytes_per_token / math.log(2) if loss is not None and bytes_per_token else None


def _named_sets(facts: RunFacts, curves: Curves) -> Iterator[RunLoss]:
    finals = {name: next(reversed(curve.values())) for name, curve in curves.items()}
    for name, value in ((facts.config or {}) | finals).items():
        if (found := _OF_A_SET.fullmatch(name)) and type(value) in (int, float):
            yield RunLoss(name, value, found[found.lastindex or 0])
        elif name not in finals and (label := set_of_column(name)) and type(value) in (int, float):
            yield RunLoss(name, value, label)


def loss_rows(run: Row, facts: RunFacts, curves: Curves) -> Iterator[LossRow]:
    """`run` is the row of `runs`."""

    rows: dict[str, LossRow] = {}

    def add(
        name: str, metric: str, value: float | None, label: str | None, sha256: str | None = None
    ) -> None:
        if value is not None:
            rows[name] = LossRow(
                run=run["run"],
                eval_set=label,
                metric=metric,
                value=value,
                name=name,
                eval_sha256=sha256,
            )

    add("train_loss", "train_loss", run["train_loss"], None)
    add("test_loss", "test_loss", run["test_loss"], facts.test_set)
    for name in ("val_loss", "bits_per_byte"):
        add(name, name, run[name], facts.eval_set, facts.eval_sha256)
    for each in (*_named_sets(facts, curves), *(facts.losses or ())):
        known = (each.eval_set or each.name, each.eval_sha256)
        bits = bits_per_byte(each.value, each.bytes_per_token)
        add(each.name, "val_loss", each.value, *known)
        add(f"bits_per_byte:{each.name}", "bits_per_byte", bits, *known)
    return iter(rows.values())
