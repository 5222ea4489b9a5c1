"""A training run: what its record states, and what the library returns of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import msgspec
from msgspec import Struct

from dataledger.model.manifest import Pin, Ref, RefLike
from dataledger.model.result import Result
from dataledger.model.rows import (
    AccuracyRow,
    CheckpointRow,
    ConsumptionRow,
    DatasetUse,
    EpochRow,
    ForecastRow,
    KnownAudit,
    LossRow,
    StageRow,
)
from dataledger.model.run_row import RunRow
from dataledger.model.values import Json, JsonObject

Curves = dict[str, dict[int, float]]
"""Each metric's value by step."""
Mixture = RefLike | Iterable[RefLike] | Mapping[str, float]
"""A REF, several written REF=WEIGHT, or weights by REF."""
LIVE = "running"


class RunDataset(Struct, frozen=True, omit_defaults=True):
    """A part of a run's mixture. What needs a count is None until that is made."""

    name: str
    revision: str
    weight: float | None
    unique_tokens: int | None = None
    unique_tokens_kind: str | None = None
    bytes_per_token: float | None = None


class Checkpoint(Struct, frozen=True):
    step: int | None
    path: str
    sha256: str


class RunLoss(Struct, frozen=True, omit_defaults=True):
    """A final validation loss on one more set, under the `name` that it was given."""

    name: str
    value: float
    eval_set: str | None = None
    eval_sha256: str | None = None
    bytes_per_token: float | None = None


class RunAccuracy(Struct, frozen=True, omit_defaults=True):
    """A score from an evaluation's results file: of the checkpoint at `step`, or of the last."""

    name: str
    value: float
    step: int | None = None


class Pending(Struct, frozen=True):
    """Marks facts that lack a measure. No count may have named their `tokenizer` yet."""

    tokenizer: Pin | None


class RunFacts(Struct, kw_only=True, omit_defaults=True):
    """All that one record states of a run; None is not stated. `runs` describes the fields."""

    status: str | None = None
    params: int | None = None
    params_kind: str | None = None
    params_total: int | None = None
    params_non_embedding: int | None = None
    batch_tokens: int | None = None
    batch_sequences: int | None = None
    context_length: int | None = None
    accumulation: int | None = None
    devices: int | None = None
    steps: int | None = None
    planned_steps: int | None = None
    tokens: int | None = None
    flops: float | None = None
    unique_tokens: int | None = None
    datasets: list[RunDataset] | None = None
    overlap: int | None = None
    overlap_tokens: int | None = None
    """Of the documents that several `datasets` have: the tokens of all copies but the first."""
    tokenizer: str | None = None
    tokenizer_revision: str | None = None
    special_tokens_per_doc: int | None = None
    train_loss: float | None = None
    val_loss: float | None = None
    test_loss: float | None = None
    eval_set: str | None = None
    eval_sha256: str | None = None
    eval_bytes_per_token: float | None = None
    test_set: str | None = None
    seed: int | None = None
    architecture: JsonObject | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    lr_schedule: str | None = None
    regularization: str | None = None
    model_revision: str | None = None
    code_revision: str | None = None
    config: JsonObject | None = None
    config_file_sha256: str | None = None
    config_sha256: str | None = None
    seconds: float | None = None
    hardware: str | None = None
    checkpoints: list[Checkpoint] | None = None
    origin: str | None = None
    pending: Pending | None = None
    losses: list[RunLoss] | None = None
    archived: bool | None = None
    mixture: Ref | None = None
    """The mixture that `datasets` are the parts of, if it is one that `mix` made."""
    export: str | None = None
    parent_run: str | None = None
    parent_step: int | None = None
    """The parent's step whose weights it began with; None for its last."""
    seen: str | None = None
    """The sealed file of what its ranks saw."""
    accuracies: list[RunAccuracy] | None = None

    @property
    def revisions(self) -> list[str]:
        """All that it trained on."""
        return [each.revision for each in (*(self.datasets or ()), self.mixture) if each]

    @property
    def read_revisions(self) -> list[str]:
        """Those whose shards it read: a mixture's own, and not its parts'."""
        return [self.mixture.revision] if self.mixture else sorted(self.revisions)

    def but(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def under(self, newer: "RunFacts") -> Self:
        """These facts, less whatever the newer ones state."""
        stated = msgspec.structs.asdict(newer).items()
        return self.but(**{name: value for name, value in stated if value is not None})


@dataclass(frozen=True, repr=False)
class RunDetails(Result):
    """A run's rows from `runs`, `run_datasets`, `audits`, `epochs`, `checkpoints` and so on."""

    run: RunRow
    datasets: list[DatasetUse]
    audits: list[KnownAudit]
    epochs: list[EpochRow]
    checkpoints: list[CheckpointRow]
    curves: Curves
    losses: list[LossRow] = field(default_factory=list)
    consumption: list[ConsumptionRow] = field(default_factory=list)
    stages: list[StageRow] = field(default_factory=list)
    accuracies: list[AccuracyRow] = field(default_factory=list)
    forecast: list[ForecastRow] = field(default_factory=list)
    """The newest forecast of its curve that is on record."""
    _bulky = ("curves",)

    def __repr__(self) -> str:
        shown = (f"{key}={self.run[key]!r}" for key in ("run", "status", "steps", "val_loss"))
        return f"RunDetails({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`comparable` is None when the runs do not say enough to tell."""

    runs: list[str]
    differences: dict[str, list[Json]]
    comparable: bool | None
    reason: str
    _brief = ("runs", "comparable")


@dataclass(frozen=True, repr=False)
class Finding(Result):
    """`rests_on` names the paper whose constants it depends on, if any."""

    check: str
    evidence: str
    next_step: str
    rests_on: str | None = None
    _brief = ("check", "evidence")


@dataclass(frozen=True, repr=False)
class RunCheck(Result):
    """`not_checked` says what each check that could not be made would need."""

    run: str
    findings: list[Finding]
    not_checked: dict[str, str]


@dataclass(frozen=True, repr=False)
class RunImport(Result):
    """`missing` counts the runs that lack each fact, by the flag that would supply it."""

    runs: list[str]
    added: int
    values: int
    missing: dict[str, int]
    notes: list[str]
    _brief = ("runs", "added", "values")
