"""The rows of fixed shape that the library's queries give. `sql/schema` describes their columns."""

from typing import TypedDict


class KnownAudit(TypedDict):
    """An audit of a revision, or one `found_in` a revision whose documents it holds."""

    revision: str
    eval_set: str
    eval_sha256: str
    items: int
    leaked: int
    partial: int
    paraphrase: int | None
    unchecked: int
    clean: int
    unchecked_fields: list[str] | None
    rule: int
    own_split: str | None
    found_in: str | None


class DatasetUse(TypedDict):
    run: str
    name: str
    revision: str
    weight: float | None
    processed_tokens: int | None
    unique_tokens: int | None
    epochs: float | None
    dedup: str
    duplicate_rate: float | None


class EpochRow(TypedDict):
    run: str
    epoch: int
    first_step: int | None
    last_step: int | None
    tokens: int
    complete: bool
    train_loss: float | None
    val_loss: float | None


class CheckpointRow(TypedDict):
    run: str
    step: int | None
    path: str
    sha256: str


class LossRow(TypedDict):
    run: str
    eval_set: str | None
    metric: str
    value: float
    name: str
    eval_sha256: str | None


class AccuracyRow(TypedDict):
    run: str
    name: str
    task: str
    value: float
    step: int | None
    chance: float | None
    leakage: str
    leaked_share: float | None


class OptOutRow(TypedDict):
    signal: str
    documents: int | None
    tokens: int | None
    kept_documents: int | None
    checked_documents: int


class ForecastRow(TypedDict):
    run: str
    law: str
    metric: str
    step: int
    loss: float
    low: float
    high: float


class ConsumptionRow(TypedDict):
    run: str
    part: str | None
    split: str
    tokens: int
    unique_tokens: int
    passes: float | None


class StageRow(TypedDict):
    run: str
    stage: str
    position: int
    last_step: int | None
    tokens: int | None
    flops: float | None
    share: float | None


class ListedAudit(KnownAudit):
    """With what a page needs to link to its items."""

    audit_id: str
    inherited_from: str | None


class LeakRow(TypedDict):
    """An unchecked item has no document, and a takedown leaves no text."""

    item: int
    field: str | None
    verdict: str
    coverage: float | None
    score: float | None
    doc_id: str | None
    source_id: str | None
    evidence: str | None
    item_text: str | None


class RecordedPrediction(TypedDict):
    run: str | None
    law: str
    predicted_loss: float | None
    loss_low: float | None
    loss_high: float | None
    observed_loss: float | None
    residual: float | None
    before_run: bool | None
