"""Find personal data and secrets in every field, and redact them."""

from collections import Counter
from typing import TYPE_CHECKING

from dataledger.steps.step import Setting, Step

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents


def _apply(documents: "Documents", mode: str) -> None:
    from dataledger.text import pii, pii_fields

    counts, texts = Counter[str](), documents.texts
    redacted = {
        row: pii.redacted(texts[row], spans, counts).decode()
        for row, spans in pii.find(texts).items()
    }
    labels = {name: list(column) for name, column in documents.labels.items()}
    pii_fields.redact_labels(labels, counts)
    documents.found.update({f"pii.{kind}": count for kind, count in counts.items()})
    if mode == "redact":
        documents.rewrite(redacted)
        documents.labels = labels


STEP = Step(
    name="pii",
    version=2,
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
