"""The rows that commands list, and those within their results. Each is a plain dictionary."""

from datetime import datetime
from typing import NotRequired, TypedDict

from dataledger.model.values import JsonObject


class DatasetRow(TypedDict):
    name: str
    revision: str
    parent: str | None
    is_latest: bool
    retired: bool
    created_at: datetime
    documents: int
    duplicate_rate: float | None
    unique_tokens: int
    tokenizer: str
    tokenizer_revision: str


class Removal(TypedDict):
    reason: str
    rule: str | None
    documents: int
    tokens: int | None


class DepletedSource(TypedDict):
    """The losses are shares of what the source had."""

    source: str | None
    records: int
    lost_documents: float
    lost_tokens: float | None
    main_reason: str | None


class FacetValue(TypedDict):
    """How much of a revision has one source, language, licence or domain."""

    value: str | None
    documents: int
    tokens: int
    bytes_per_token: float | None


class StepCounts(TypedDict):
    name: str
    kind: str
    documents_in: int
    documents_out: int
    tokens_in: int
    tokens_out: int


class BuiltinStep(TypedDict):
    """`settings` has each one's default."""

    name: str
    kind: str
    description: str
    settings: JsonObject


class RepeatedSlice(TypedDict):
    """How much of one source's documents in one split is repeated passages."""

    split: str
    source: str | None
    words: int
    repeated_words: int
    repeated_tokens: int
    tokens: int


class ScoreSpread(TypedDict):
    name: str
    documents: int
    least: float | None
    median: float | None
    most: float | None


class Hit(TypedDict):
    """A flagged item's best row of `leaks`, and how many `documents` hold the item."""

    item: int
    item_id: str | None
    field: str
    verdict: str
    coverage: float
    matched_words: int
    doc_id: str
    source_id: str
    evidence: str
    item_text: str
    answer_leaked: bool | None
    score: float | None
    documents: int


class CutPassage(TypedDict):
    words: int
    kept_doc_id: str | None
    kept_source_id: str | None
    text: str | None


class StoredFate(TypedDict):
    """`fate` is `kept`, or the reason for which a record was removed."""

    revision: str
    fate: str
    doc_id: str | None
    source_id: str | None
    source: str | None
    split: str | None
    text: str | None
    detail: str | None
    kept_doc_id: str | None
    kept_source_id: str | None
    similarity: float | None


class Fate(StoredFate):
    """What became of a record: what was cut or rewritten, and how its kept duplicate differs."""

    is_in_files: bool
    cuts: list[CutPassage]
    rewritten_by: list[str]
    rewrite: list[dict[str, str]] | None
    kept_text: str | None
    difference: list[dict[str, str]] | None


class PreviewExample(TypedDict):
    """A rewritten document has its text from `before` too."""

    source_id: str | None
    text: str
    before: NotRequired[str]


class TakedownExample(TypedDict):
    """One that has not `matched` the condition is a duplicate of one that has."""

    doc_id: str | None
    source_id: str | None
    url: str | None
    text: str | None
    matched: bool | None


class TouchedRevision(TypedDict):
    revision: str
    names: list[str]
    records: int
    successor: str | None


class BatchPiece(TypedDict):
    """The `tokens` of a document that a step read, and the step's `sequence` where they begin."""

    doc_id: str
    source_id: str
    part: str | None
    tokens: int
    from_token: int
    sequence: int


class BatchDocument(BatchPiece):
    source: str | None
    text: str | None


class JournalRow(TypedDict):
    number: int
    time: datetime
    user: str | None
    kind: str
    summary: str | None
    sha256: str
    pulled_from: str | None


class NamedQuery(TypedDict):
    name: str
    parameters: list[str]
    description: str
