"""A batch of documents, as the steps see and change it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from dataledger.text.batch import Texts, mend
from dataledger.text.kernel import Floats
from dataledger.text.words import Runs, words

Labels = dict[str, list[str | None]]
"""Columns: source_id, source, license, url, meta as JSON, input, detail and language."""


class Documents:
    """`reasons` has why each document is removed, if it is. `found` is tallied in the manifest.

    `id_fields` and `text_fields` name the fields that were read, where the user chose them.
    """

    def __init__(self, strings: list[str], labels: Labels, found: Counter[str]) -> None:
        self.strings, self.labels, self.found = strings, labels, found
        self.id_fields: Sequence[str | None] = ()
        self.text_fields: Sequence[tuple[str, ...]] = ()
        self.language_confidences: Floats = np.full(len(strings), np.nan)
        try:
            self.texts = Texts.of(strings)
            for column in labels.values():
                "".join(filter(None, column)).encode()
        except UnicodeEncodeError:
            found["replaced_surrogates"] += mend(strings) + sum(map(mend, labels.values()))
            self.texts = Texts.of(strings)
        self.reasons: list[str | None] = [
            "unreadable" if fault else "empty" if not text or text.isspace() else None
            for text, fault in zip(strings, labels["detail"], strict=True)
        ]

    @cached_property
    def words(self) -> Runs:
        return words(self.texts)

    def rewrite(self, texts: Mapping[int, str]) -> None:
        """Give some documents, by their places, new texts."""
        for row, text in texts.items():
            self.strings[row] = text
        if texts:
            self.texts = Texts.of(self.strings)
            vars(self).pop("words", None)

    def remove(self, failures: Iterable[object], reason: str) -> None:
        """Remove each document whose failure is true. A text names the rule that failed."""
        for row, failure in enumerate(failures):
            if failure and not self.reasons[row]:
                self.reasons[row] = reason
                self.labels["detail"][row] = failure if isinstance(failure, str) else None
