"""Redact a batch of documents: their texts, and every other field that the ledger would keep."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from dataledger.text import pii, pii_candidates
from dataledger.text.batch import Texts


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with `change` applied to its keys, its strings and its whole numbers."""
    if isinstance(value, dict):
        changed: dict[str, Any] = {}
        for key, inner in value.items():
            name = change(key)
            changed[f"{name}{len(changed)}" if name in changed else name] = _mapped(inner, change)
        return changed
    if isinstance(value, list):
        return [_mapped(inner, change) for inner in value]
    if isinstance(value, str) or type(value) is int:
        return value if (text := change(str(value))) == str(value) else text
    return value


def _replacements(strings: list[Any], counts: Counter[str]) -> dict[int, str]:
    texts = Texts.of([text or "" for text in strings])
    found = pii.find(texts).items()
    return {row: pii.redacted(texts[row], spans, counts).decode() for row, spans in found}


def redact_labels(
    labels: dict[str, list[Any]], encode: Callable[[Any], str], counts: Counter[str]
) -> None:
    """Change the columns in place. An id that holds personal data gives way to <input>:<row>."""
    for name in ("source_id", "source", "license", "url", "detail"):
        for row, text in _replacements(labels[name], counts).items() if any(labels[name]) else ():
            labels[name][row] = None if name == "source_id" else text
    suspects = set(pii_candidates.candidates(Texts.of(labels["meta"]))[:, 0].tolist())
    parsed = {row: json.loads(labels["meta"][row]) for row in suspects}
    leaves: list[str] = []
    owners: list[int] = []

    def note(text: str) -> str:
        leaves.append(text)
        return text

    for row, value in parsed.items():
        _mapped(value, note)
        owners += [row] * (len(leaves) - len(owners))
    found = _replacements(leaves, counts)
    changes = {leaves[place]: text for place, text in found.items()}
    for row in {owners[place] for place in found}:
        labels["meta"][row] = encode(_mapped(parsed[row], lambda text: changes.get(text, text)))
