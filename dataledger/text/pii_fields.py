"""Redact the fields beside a text: its labels, and the JSON of all the rest."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from dataledger.model.values import Json, meta_json
from dataledger.text import percent_encoding, pii, pii_candidates
from dataledger.text.batch import Texts

_QUALIFIERS = (
    r"(?: ?(?:numbers?|no|nr|num|id|value|home|work|office|main|primary|e|\d++|번호)){0,4}"
)
_CUES = {
    "phone: ": r"(?:tele|cell|mobile|home|work)?phones?|tel|telefon[eo]?|mobile|cell(?! id)|fax"
    r"|msisdn|whatsapp|\w*전화|연락처|휴대폰|핸드폰",
    "ssn: ": r"ssns?|social ?security",
    "card: ": r"(?:credit|debit)?cards?|cc|pan|\w*카드",
    "주민: ": r"rrn|주민(?:등록)?|resident(?: registration)?",
    "ip: ": r"ips?(?: ?addr(?:ess)?)?",
}
"""What a text would say before such a value, by the words that end its field's name."""


@lru_cache(maxsize=4096)
def _cue(name: str, outer: str) -> str:
    """A name such as `home` or `number` keeps the cue of the field around it."""
    spaced = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name[-100:]).lower().split())
    for cue, names in _CUES.items():
        if re.search(rf"\b(?:{names}){_QUALIFIERS}$", spaced):
            return cue
    return outer if re.fullmatch(_QUALIFIERS, spaced) else ""


def _mapped(value: Json, change: Callable[[str], str], cue: str = "") -> Json:
    """A JSON value with `change` applied to its keys, and to its values after their cues."""
    if isinstance(value, dict):
        changed: dict[str, Json] = {}
        for key, inner in value.items():
            name = change(key)
            free = f"{name}{len(changed)}" if name in changed else name
            changed[free] = _mapped(inner, change, _cue(key, cue))
        return changed
    if isinstance(value, list):
        return [_mapped(inner, change, cue) for inner in value]
    is_whole = type(value) is int or (cue and type(value) is float and value.is_integer())
    if isinstance(value, str) or is_whole:
        before = str(int(value)) if is_whole else value
        after = change(cue + before).removeprefix(cue)
        return value if after == before else after
    return value


def _replacements(strings: Sequence[str | None], counts: Counter[str]) -> dict[int, str]:
    texts = Texts.of([text or "" for text in strings])
    found = pii.find(texts).items()
    return {row: pii.redacted(texts[row], spans, counts).decode() for row, spans in found}


def redact_labels(labels: dict[str, list[str | None]], counts: Counter[str]) -> None:
    """Change the columns in place. An id that holds personal data gives way to <input>:<row>."""
    for name in ("source_id", "source", "license", "url", "detail"):
        if not any(labels[name]):
            continue
        for row, text in _replacements(labels[name], counts).items():
            labels[name][row] = None if name == "source_id" else text
    metas = Texts.of([meta or "" for meta in labels["meta"]])
    suspects = set(pii_candidates.candidates(metas)[:, 0].tolist())
    suspects |= {run.row for run in percent_encoding.decoded_runs(metas)}
    parsed = {row: json.loads(metas[row]) for row in suspects}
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
        labels["meta"][row] = meta_json(_mapped(parsed[row], lambda text: changes.get(text, text)))
