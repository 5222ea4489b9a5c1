"""Redaction of personal data and secrets, in the text and in every other field."""

from collections import Counter
from dataclasses import replace
from functools import partial

from dataledger.settings.recipe import RULES
from dataledger.steps.documents import Documents
from dataledger.steps.step import rewrite
from dataledger.text.pii import fields, redacted

VERSION = RULES["pii"]


def redact(documents: Documents, marked: fields.Redact, keep: bool) -> None:
    """Give each text and field that holds personal data to `marked`, and `keep` what it returns."""
    texts = fields.redacted_texts(documents.texts, documents.text_fields, marked)
    labels = {name: list(column) for name, column in documents.labels.items()}
    fields.redact_labels(labels, documents.id_fields, marked)
    if keep:
        documents.rewrite(texts)
        documents.labels = labels


@rewrite(forget=True)
def pii(documents: Documents, report: bool = False) -> None:
    """Put marks in place of personal data and secrets or, with `report`, only count them."""
    counts: Counter[str] = Counter()
    redact(documents, partial(redacted, counts=counts), keep=not report)
    documents.found.update({f"pii.{kind}": count for kind, count in counts.items()})


def counts_in(found: Counter[str]) -> dict[str, int]:
    """What the step added to a tally, by kind."""
    return {key.removeprefix("pii."): n for key, n in found.items() if key.startswith("pii.")}


STEP = replace(pii, in_place=True)
