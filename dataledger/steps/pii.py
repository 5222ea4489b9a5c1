"""Find personal data and secrets in every field, and redact them."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from dataledger.steps.step import Setting, Step

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents
    from dataledger.text.pii.fields import Redact


def redact(documents: "Documents", marked: "Redact", keep: bool = True) -> None:
    """Give each text and field that holds personal data to `marked`, and `keep` what it returns."""
    from dataledger.text.pii import fields

    texts = fields.redacted_texts(documents.texts, documents.text_fields, marked)
    labels = {name: list(column) for name, column in documents.labels.items()}
    fields.redact_labels(labels, documents.id_fields, marked)
    if keep:
        documents.rewrite(texts)
        documents.labels = labels


def _apply(documents: "Documents", mode: str) -> None:
    from dataledger.text import pii

    counts = Counter[str]()
    redact(documents, partial(pii.redacted, counts=counts), keep=mode == "redact")
    documents.found.update({f"pii.{kind}": count for kind, count in counts.items()})


STEP = Step(
    name="pii",
    version=3,
    setting=Setting(
        "pii",
        "--pii",
        "What to do with personal data and secrets.",
        default="redact",
        choices=("redact", "report", "off"),
    ),
    done="scanned for personal data",
    apply=_apply,
    off="off",
    meets=lambda earlier, _: earlier != "off",
)
