"""Redact the fields beside a text: its labels, and the JSON of all the rest."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from dataledger.model.values import Json, meta_json
from dataledger.text import pii
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.pii import candidates, labelled, percent_encoding
from dataledger.text.pii.span import Span

Redact = Callable[[bytes, list[Span]], bytes]
"""Gives a text with marks in place of its spans."""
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
    "secret access key: ": r"secret ?(?:access ?)?key|aws ?secret",
    "secret: ": r"(?:api|access|private) ?key|secret|(?<!page )(?<!next )token|passw(?:or)?d",
    "bank account: ": rf"\w*(?:{labelled.LABELS['bank_account']})",
    "passport: ": labelled.LABELS["passport"],
    "driving licence: ": rf"\w*(?:{labelled.LABELS['driving_license']})|driver s licen[cs]e",
    "national id: ": labelled.LABELS["national_id"],
}
"""What a text would say before such a value, by the words that end its field's name."""


@lru_cache(maxsize=4096)
def cue_of(name: str, outer: str = "") -> str:
    """The words that a field's name stands for, to put before its value.

    A name such as `home` or `number` keeps the cue of the field around it.
    """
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
            changed[free] = _mapped(inner, change, cue_of(key, cue))
        return changed
    if isinstance(value, list):
        return [_mapped(inner, change, cue) for inner in value]
    is_whole = type(value) is int or (cue and type(value) is float and value.is_integer())
    if isinstance(value, str) or is_whole:
        before = str(int(value)) if is_whole else value
        after = change(cue + before).removeprefix(cue)
        return value if after == before else after
    return value


def _replacements(strings: Sequence[str | None], redact: Redact) -> dict[int, str]:
    """The new strings, by their rows. Each distinct one is searched once."""
    distinct = list(filter(None, dict.fromkeys(strings)))
    found = {distinct[place]: spans for place, spans in pii.find(Texts.of(distinct)).items()}
    return {
        row: redact(text.encode(), found[text]).decode()
        for row, text in enumerate(strings if found else ())
        if text and text in found
    }


def redacted_texts(
    texts: Texts, text_fields: Sequence[tuple[str, ...]], redact: Redact
) -> dict[int, str]:
    """The new texts, by their rows. A text is read after the cues of the fields that it is from."""
    found = pii.find(texts)
    cues = {names: {cue_of(name) for name in names} - {""} for names in set(text_fields)}
    for row, names in enumerate(text_fields if any(cues.values()) else ()):
        for cue in cues[names]:
            found[row] = pii.merged([*found.get(row, []), *_after_cue(texts[row], cue.encode())])
    return {row: redact(texts[row], spans).decode() for row, spans in found.items() if spans}


def _after_cue(text: bytes, cue: bytes) -> Iterator[Span]:
    """The spans that fields hold, which an empty line parts, if each is read after a cue."""
    values = text.split(b"\n\n")
    starts = offsets_of([len(value) + 2 for value in values]).tolist()
    for place, spans in pii.find(Texts.of_bytes([cue + value for value in values])).items():
        shift = starts[place] - len(cue)
        yield from (Span(span.start + shift, span.end + shift, span.kind) for span in spans)


def redact_labels(
    labels: dict[str, list[str | None]], id_fields: Sequence[str | None], redact: Redact
) -> None:
    """Change the columns in place. An id that holds personal data gives way to <input>:<row>."""
    ids = labels["source_id"]
    if any(id_fields):
        ids = [own and cue_of(name or "") + own for name, own in zip(id_fields, ids, strict=True)]
    for row in _replacements(ids, redact):
        labels["source_id"][row] = None
    for name in ("source", "license", "url", "detail"):
        if any(labels[name]):
            for row, text in _replacements(labels[name], redact).items():
                labels[name][row] = text
    metas = Texts.of([meta or "" for meta in labels["meta"]])
    suspects = set(candidates.candidates(metas)[:, 0].tolist())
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
    found = _replacements(leaves, redact)
    changes = {leaves[place]: text for place, text in found.items()}
    for row in {owners[place] for place in found}:
        labels["meta"][row] = meta_json(_mapped(parsed[row], lambda text: changes.get(text, text)))
