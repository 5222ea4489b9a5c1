"""Laws, and what fitting, predicting and planning return."""

from dataclasses import dataclass, field
from typing import TypedDict

from msgspec import Struct

from dataledger.model.result import Result
from dataledger.model.values import Row

Interval = tuple[float, float]
Ranges = dict[str, list[float]]
"""The least and the most of params, tokens and flops that a law was fitted on."""


@dataclass(frozen=True, kw_only=True, repr=False)
class AccuracyCurve(Result):
    """How the mean accuracy on some `tasks` follows the loss called `loss_metric`.

    `lead` is how far the best three runs exceed chance, and `correlation` that of the runs' ranks.
    `noise` is a run's deviation from the curve, and `leaks` names the tasks that their data leaks.
    """

    tasks: list[str]
    loss_metric: str
    runs: int
    chance: float
    lead: float
    correlation: float
    has_signal: bool
    best_loss: float
    noise: float
    leaks: list[str]

    _brief = ("tasks", "has_signal")


@dataclass(frozen=True, kw_only=True, repr=False)
class SetLaw(Result):
    """One evaluation set's loss by a mixture's weights. `values` has each part's worth to it.

    `rank_correlation` and the mean relative `error` are cross-validated.
    """

    name: str
    level: float
    scale: float
    alpha: float
    gamma: float
    base: float
    values: list[float]
    rank_correlation: float
    error: float

    _brief = ("name", "rank_correlation")


@dataclass(frozen=True, kw_only=True, repr=False)
class MixtureLaw(Result):
    """The mean loss on some `sets`, by the weights of the `parts`, at the size of the fitted runs.

    `rank_correlation` is cross-validated, as is `half_width`, that of a 90% interval over the loss.
    """

    parts: list[str]
    sets: list[SetLaw]
    rank_correlation: float
    half_width: float
    most_tried: list[float]

    _brief = ("parts", "rank_correlation")


class Law(Struct, frozen=True):
    """`basis` says what its losses were measured with, and `samples` are a fit's bootstrap draws.

    `companions` names the equations that hold only beside this law's own constants.
    `residuals` has, for each fitted run, its N, its tokens and its log loss above the law.
    """

    name: str
    form: str
    constants: dict[str, float]
    source: str
    params_kind: str | None
    ranges: Ranges
    basis: dict[str, str | None]
    note: str = ""
    samples: dict[str, list[float]] = {}
    companions: tuple[str, ...] = ()
    residuals: list[list[float]] = []
    datasets: dict[str, str] = {}
    """For a fit, the name of each revision that its runs trained on."""
    metric: str = "val_loss"
    accuracy: AccuracyCurve | None = None
    mixture: MixtureLaw | None = None
    referee: "Law | None" = None
    """For a fit of one fixed form: the default fit of its runs, which shows that form's error."""


class LawRow(TypedDict):
    """A `Law` as `laws` lists it: with its formula, and without its draws."""

    name: str
    form: str
    constants: dict[str, float]
    source: str
    params_kind: str | None
    ranges: Ranges
    basis: dict[str, str | None]
    note: str
    companions: tuple[str, ...]
    datasets: dict[str, str]
    metric: str
    accuracy: AccuracyCurve | None
    mixture: MixtureLaw | None
    formula: str


class Residual(TypedDict):
    """`error` is predicted over observed, less 1."""

    run: str
    predicted: float
    observed: float
    error: float


@dataclass(frozen=True, repr=False)
class Reach(Result):
    """A backtest: a fit of the runs `reach` times smaller in compute predicts the largest.

    `error` is their mean relative one, `coverage` the share inside the 90% interval, and `width`
    that interval's over the loss.
    """

    reach: int
    fitted: int
    predicted: int
    error: float
    coverage: float
    width: float


@dataclass(frozen=True, repr=False)
class NextRun(Result):
    """The run that would most narrow the interval at `for_flops`, and its width over the loss."""

    for_flops: float
    params: float
    tokens: float
    flops: float
    width_now: float
    width_after: float


@dataclass(frozen=True, repr=False)
class Crossing(Result):
    """The budget past which repeats of the smaller D undo an arm's lead or lag.

    An end of its interval is None if the arms may never cross.
    """

    flops: float
    flops_low: float | None
    flops_high: float | None
    epochs: float
    baseline_epochs: float


@dataclass(frozen=True, kw_only=True, repr=False)
class ArmComparison(Result):
    """`multiplier` is the baseline's compute over the arm's at equal loss, at the budget `flops`.

    `verdict` is better, worse or undecided. `trend` is shrinks or grows if the runs show that the
    gap changes from the smallest budget to the largest, at which `by_scale` has the multipliers.
    """

    arm: str
    baseline: str
    multiplier: float
    multiplier_low: float
    multiplier_high: float
    verdict: str
    flops: float
    trend: str | None
    by_scale: list[list[float]]
    runs: int
    unique_tokens: int | None
    baseline_unique_tokens: int | None
    crossing: Crossing | None
    statement: str = ""

    _brief = ("arm", "baseline", "multiplier", "verdict")


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit(Result):
    """`intervals` are 90% ones; `scatter` is how far a run typically lies from the law, as a share.

    `unidentified` says what these runs cannot tell, and is empty if they identify the constants.
    A default fit forecasts by the constants in `blend`; its `constants` describe the runs.
    """

    name: str
    method: str
    form: str
    constants: dict[str, float]
    intervals: dict[str, Interval]
    standard_errors: dict[str, float]
    runs: list[str]
    params_kind: str | None
    ranges: Ranges
    basis: dict[str, str | None]
    objective: float | None
    scatter: float | None
    backtest: list[Residual]
    backtest_error: float | None
    outliers: list[Residual]
    unidentified: list[str]
    warnings: list[str]
    where: str | None
    optima: list[list[float]] = field(default_factory=list)
    blend: dict[str, float] = field(default_factory=dict)
    reaches: list[Reach] = field(default_factory=list)
    next_run: NextRun | None = None
    metric: str = "val_loss"
    datasets: dict[str, str] | None = None
    """The name of each revision that its runs trained on; None in a fit of the first release."""
    by: str | None = None
    comparisons: list[ArmComparison] = field(default_factory=list)
    """With `by`. The law is then the baseline's, and each arm's own is the fit NAME/ARM."""
    accuracy: AccuracyCurve | None = None
    mixture: MixtureLaw | None = None
    rank_correlation: float | None = None
    """Of a mixture's law: between the runs' losses, and its predictions of them when left out."""
    _brief = ("name", "method", "backtest_error")

    @property
    def loss_metric(self) -> str:
        return self.accuracy.loss_metric if self.accuracy else self.metric


class CurvePoint(TypedDict):
    """A forecast loss, with its 90% interval."""

    step: int
    loss: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Prediction(Result):
    """`loss_low` and `loss_high` are the ends of a 90% interval; published laws have none.

    `outside` gives, for each quantity, how many times beyond the fitted range it is.
    """

    law: str
    source: str
    params_kind: str | None
    loss: float | None = None
    loss_low: float | None = None
    loss_high: float | None = None
    params: float | None = None
    tokens: float | None = None
    unique_tokens: float | None = None
    epochs: float | None = None
    flops: float | None = None
    pf_days: float | None = None
    best_params: float | None = None
    critical_batch: float | None = None
    least_unique_tokens: float | None = None
    fitted_range: Ranges = field(default_factory=dict)
    outside: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    learning_rate: float | None = None
    batch_tokens: float | None = None
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    run: str | None = None
    metric: str | None = None
    schedule: str | None = None
    curve: list[CurvePoint] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)
    """The finished runs that corrected the forecast of a `run`'s `curve`."""
    set_losses: dict[str, float] = field(default_factory=dict)
    """By a mixture's law: the losses of which `loss` is the mean."""
    _brief = ("law", "loss", "loss_low", "loss_high")


@dataclass(frozen=True, kw_only=True, repr=False)
class Choice(Result):
    """One law's best run. `intervals` has those of params, tokens and loss, for a fit."""

    law: str
    params_kind: str | None
    params: float
    tokens: float
    loss: float | None
    tokens_per_param: float
    batch_tokens: float
    steps: float
    flops: float
    epochs: float | None
    outside: dict[str, float]
    intervals: dict[str, Interval] = field(default_factory=dict)
    _brief = ("law", "params", "tokens", "loss")


@dataclass(frozen=True, repr=False)
class DataLimit(Result):
    """The best run on only the data at hand, by a repeated-data law.

    `loss_cost` is the share by which its loss exceeds that with unlimited data, and
    `worthwhile_unique_tokens` the D past which more would gain under 0.5%.
    """

    choice: Choice
    loss_cost: float
    worthwhile_unique_tokens: float
    more_unique_tokens: float


@dataclass(frozen=True, repr=False)
class PartRepeats(Result):
    """A mixture's part. In a plan, `epochs` are those of the recommended run."""

    name: str
    weight: float
    unique_tokens: int | None
    epochs: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class MeasuredData(Result):
    """A revision's D under one tokenizer, and what is known of its leakage."""

    name: str
    revision: str
    tokenizer: str
    tokenizer_revision: str
    unique_tokens: int
    unique_tokens_kind: str
    audit: str
    novel_tokens: int | None
    parts: list[PartRepeats] = field(default_factory=list)
    _brief = ("name", "revision", "unique_tokens")

    @property
    def unrepeated_tokens(self) -> float:
        """The most tokens that repeat nothing."""
        totals = (part.unique_tokens / part.weight for part in self.parts if part.unique_tokens)
        return min(totals, default=self.unique_tokens)

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.revision}"


@dataclass(frozen=True, repr=False)
class Shape(Result):
    """A GPT-2 style model. `params` is the total, with tied embeddings."""

    params: int
    params_non_embedding: int
    n_layer: int
    d_model: int
    n_head: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Schedule(Result):
    context_length: int
    batch_tokens: int
    steps: int
    learning_rate: float
    lr_schedule: str
    warmup_steps: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Recommendation(Result):
    """A run that can be launched. `loss` is None if it lies too far outside the law's range.

    `schedule_by` names the laws of the learning rate and B, and is None for rules of thumb.
    """

    law: str
    params: int
    params_kind: str | None
    shape: Shape
    vocab_size: int
    tokens: int
    schedule: Schedule
    schedule_by: str | None
    schedule_outside: dict[str, float]
    epochs: float | None
    loss: float | None
    loss_low: float | None
    loss_high: float | None
    outside: dict[str, float]
    flops: float
    gpu_hours: float
    days: float | None
    cost: float | None
    serving_flops: float = 0
    serving_cost: float | None = None
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    _brief = ("law", "params", "tokens", "loss")


@dataclass(frozen=True, repr=False)
class Tradeoff(Result):
    """What a chosen run gives up against the `best` one for its compute, by the same law.

    `loss_cost` is the share by which its loss is higher, and `compute_share` the share of its
    compute with which a best run would reach its loss.
    """

    best: Choice
    loss_cost: float
    compute_share: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Result):
    """`spread` is the largest N over the smallest; `limit` is model, data or compute."""

    flops: float | None
    pf_days: float | None
    cost: float | None
    laws: list[Choice]
    spread: float
    dataset: MeasuredData | None
    data_limit: DataLimit | None
    notes: list[str]
    limit: str
    verdict: str
    recommendation: Recommendation | None = None
    parts: list[PartRepeats] = field(default_factory=list)
    tradeoff: Tradeoff | None = None
    weights: dict[str, float] = field(default_factory=dict)
    """By a mixture's law: the best weight of each part. `command` makes that mixture."""
    command: str | None = None
    _brief = ("flops", "laws", "limit")


@dataclass(frozen=True, repr=False)
class Study(Result):
    """`runs` are the rows of a table that `run import` reads; its losses are to be filled in."""

    runs: list[Row]
    flops: float
    notes: list[str]
    _brief = ("runs", "flops")
