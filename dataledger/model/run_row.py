"""A row of `runs`. `sql/schema` describes its columns."""

from typing import TypedDict

from dataledger.model.values import Json


class RunRow(TypedDict):
    """`config` and `architecture` are JSON text in a query's row, and objects in a result's."""

    run: str
    revision: str | None
    tokenizer_revision: str | None
    params: int | None
    params_kind: str | None
    batch_tokens: int | None
    steps: int | None
    processed_tokens: int | None
    unique_tokens: int | None
    unique_tokens_kind: str | None
    epochs: float | None
    flops: float | None
    pf_days: float | None
    train_loss: float | None
    val_loss: float | None
    test_loss: float | None
    eval_set: str | None
    seed: int | None
    status: str
    config: Json
    dataset: str | None
    tokenizer: str | None
    special_tokens_per_doc: int | None
    params_total: int | None
    params_non_embedding: int | None
    planned_steps: int | None
    context_length: int | None
    architecture: Json
    optimizer: str | None
    learning_rate: float | None
    lr_schedule: str | None
    regularization: str | None
    model_revision: str | None
    code_revision: str | None
    config_sha256: str | None
    eval_sha256: str | None
    test_set: str | None
    best_val_loss: float | None
    best_step: int | None
    bits_per_byte: float | None
    train_bits_per_byte: float | None
    tokens_per_param: float | None
    tokens_per_second: float | None
    seconds: float | None
    hardware: str | None
    origin: str | None
    novel_tokens: int | None
    novel_epochs: float | None
    export: str | None
    processed_tokens_kind: str | None
    seen_unique_tokens: int | None
    seen_epochs: float | None
    parent_run: str | None
    parent_step: int | None
    lineage_tokens: int | None
    lineage_flops: float | None


class ScoredRun(RunRow):
    """A run with the loss that a fit, or a chart, is of."""

    fitted_loss: float | None
