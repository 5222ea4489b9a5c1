"""Find and redact personal data and secrets. Names and postal addresses are not found.

Patterns run only around candidates, and each has a bounded length or consumes what it reads, so
the time is linear in the text.
"""

import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from dataledger.text.batch import Texts
from dataledger.text.pii import (
    addresses,
    candidates,
    labelled,
    numbers,
    ordinary_numbers,
    percent_encoding,
    secrets,
)
from dataledger.text.pii.programs import Code
from dataledger.text.pii.span import Span

_FINDERS = {
    candidates.NUMBER: (numbers.numbers,),
    candidates.AT_SIGN: (addresses.email,),
    candidates.HEX_COLONS: (addresses.ipv6,),
    candidates.TOKEN: (secrets.keys,),
    candidates.LABELLED: (labelled.identity_numbers, labelled.secret),
}


def _spans(texts: Texts) -> dict[int, list[Span]]:
    found: defaultdict[int, list[Span]] = defaultdict(list)
    every = candidates.candidates(texts)
    rows = every[~ordinary_numbers.among(every, texts)].tolist()
    for index, places in itertools.groupby(rows, operator.itemgetter(0)):
        text = texts[index]
        for _, kind, start, end in places:
            for finder in _FINDERS[kind]:
                found[index] += finder(text, start, end)
    if encoded := list(percent_encoding.decoded_runs(texts)):
        for run, spans in _spans(Texts.of_bytes([each.text for each in encoded])).items():
            found[encoded[run].row] += encoded[run].placed(spans)
    return found


def _without_code(text: bytes, spans: list[Span]) -> list[Span]:
    if any(span.may_be_code for span in spans) and (code := Code.of(text)):
        return [span for span in spans if not (span.may_be_code and code.holds(span.start))]
    return spans


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order. Those that overlap become one, of the first one's kind."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if kept and span.start < kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(span.end, kept[-1].end))
        else:
            kept.append(span)
    return kept


def find(texts: Texts) -> dict[int, list[Span]]:
    """The spans of each text that has any, in order and apart."""
    found = {row: spans for row, spans in _spans(texts).items() if spans}
    outside_code = {row: _without_code(texts[row], spans) for row, spans in found.items()}
    return {row: merged(spans) for row, spans in outside_code.items() if spans}


def redacted(text: bytes, spans: Sequence[Span], counts: Counter[str]) -> bytes:
    """The text with a mark such as <EMAIL> for each span, which is counted by its kind."""
    pieces, at = [], 0
    for span in spans:
        pieces += [text[at : span.start], f"<{span.kind.upper()}>".encode()]
        counts[span.kind] += 1
        at = span.end
    return b"".join([*pieces, text[at:]])


def without_personal_data(texts: Sequence[str | None]) -> list[str | None]:
    """Each text with its marks, for the few that are redacted outside an ingest."""
    encoded, marked = Texts.of([text or "" for text in texts]), list(texts)
    for row, spans in find(encoded).items():
        marked[row] = redacted(encoded[row], spans, Counter()).decode()
    return marked
