"""What redaction finds in the records that a preview reads, for a person to check."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from xxhash import xxh3_64_intdigest

from dataledger.model.results import Match
from dataledger.staging.measure import Read, documents_of
from dataledger.steps.builtin.pii import redact
from dataledger.text.pii.span import Span

_EXAMPLES_A_KIND, _CONTEXT_BYTES = 5, 120


def _draw(match: Match) -> int:
    return xxh3_64_intdigest(match.value.encode())


def sampled(matches: Iterable[Match]) -> list[Match]:
    """A fair sample of each kind's distinct values. A sample of samples is one of the whole."""
    distinct = {(match.kind, match.value): match for match in matches}
    by_kind = itertools.groupby(sorted(distinct.items()), lambda item: item[0][0])
    return [
        match
        for _, items in by_kind
        for match in heapq.nsmallest(_EXAMPLES_A_KIND, (each for _, each in items), key=_draw)
    ]


@dataclass
class Matches:
    counts: Counter[str] = field(default_factory=Counter)
    examples: list[Match] = field(default_factory=list)
    seconds: float = 0

    def scan(self, reads: list[Read]) -> None:
        start = time.process_time()
        redact(documents_of(reads, Counter()), self._note, keep=False)
        self.examples = sampled(self.examples)
        self.seconds += time.process_time() - start

    def _note(self, text: bytes, spans: list[Span]) -> bytes:
        for start, end, kind, _ in spans:
            before = text[max(0, start - _CONTEXT_BYTES) : start]
            after = text[end : end + _CONTEXT_BYTES]
            self.counts[kind] += 1
            self.examples.append(
                Match(
                    kind=kind,
                    before=before.decode(errors="ignore"),
                    value=text[start:end].decode(),
                    after=after.decode(errors="ignore"),
                )
            )
        return text
