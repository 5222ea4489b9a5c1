"""A batch of documents, as the steps see and change it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from dataledger.text import language
from dataledger.text.batch import Texts, mend
from dataledger.text.kernel import Floats, Indexes
from dataledger.text.words import Runs, words

Labels = dict[str, list[str | None]]
"""Columns: source_id, source, license, url, meta as JSON, input, detail and language."""


class Documents:
    """`reasons` has why each document is removed, if it is. `found` is tallied in the manifest.

    `id_fields` and `text_fields` name the fields that were read, where the user chose them.
    A score is NaN where a document has none.
    """

    def __init__(self, strings: list[str], labels: Labels, found: Counter[str]) -> None:
        self.strings, self.labels, self.found = strings, labels, found
        self.id_fields: Sequence[str | None] = ()
        self.text_fields: Sequence[tuple[str, ...]] = ()
        self.language_confidences: Floats = np.full(len(strings), np.nan)
        self.scores: dict[str, Floats] = {}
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
            self.texts = self.texts.replaced({row: text.encode() for row, text in texts.items()})
            vars(self).pop("words", None)

    def detect_languages(self) -> None:
        self.labels["language"], self.language_confidences = language.detect(self.texts)

    def left(self) -> Indexes:
        """The rows that nothing has removed."""
        return np.flatnonzero([not reason for reason in self.reasons])

    def remove(self, row: int, reason: str, detail: str | None = None) -> None:
        self.reasons[row], self.labels["detail"][row] = reason, detail

    def named(self, row: int) -> str:
        """Which document a row is, for an error."""
        if source_id := self.labels["source_id"][row]:
            return f"the document {source_id!r}"
        return f"the document that begins {self.strings[row][:60]!r}"
