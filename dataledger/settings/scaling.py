"""The settings of the commands on scaling laws. Quantities may be numbers, or text like "70B"."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dataledger.errors import UsageError, option
from dataledger.model.manifest import RefLike
from dataledger.model.scaling import Fit
from dataledger.model.values import Json
from dataledger.quantities import amount, share
from dataledger.settings import defaults
from dataledger.settings.declaring import (
    REQUIRED,
    Settings,
    as_given,
    choice,
    lower_case,
    path,
    setting,
    switch,
    text,
    whole,
)
from dataledger.settings.runs import PARAMS_KINDS

_TOKENIZER = "What D is counted with; by default, the dataset's first."
_NOVEL = "Take the novel tokens that `spans` measured as D."
_CONTEXT = "Tokens in a sequence."
_SECONDS_A_DAY = 86_400


def _law(value: Json, what: str) -> str:
    """A fit serves as its name."""
    return value.name if isinstance(value, Fit) else text(value, what)


def _laws(value: Json, what: str) -> tuple[str, ...]:
    return tuple(_law(each, what) for each in ([value] if isinstance(value, str | Fit) else value))


@dataclass(frozen=True)
class OnData(Settings):
    """The data that a forecast is for."""

    dataset: RefLike | None = setting(as_given, "REF", "The dataset, whose measured D is used.")
    unique_tokens: float | None = setting(amount, "D", "Or: a declared D.")
    tokenizer: str | None = setting(text, "T", _TOKENIZER)

    def check(self) -> None:
        if self.dataset and self.unique_tokens:
            raise UsageError(
                f"Give {option('--dataset')} or {option('--unique-tokens')}, not both."
            )


@dataclass(frozen=True)
class PredictSettings(OnData):
    law: str = setting(_law, "L", "A published law, or a fit's name.", REQUIRED, positional=True)
    params: float | None = setting(amount, "N", "The model's parameters.", positional=True)
    tokens: float | None = setting(amount, "T", "Tokens processed.", positional=True)
    params_kind: str | None = choice(PARAMS_KINDS, "Which N that is.")
    batch_tokens: float | None = setting(amount, "B", "Tokens a step, for kaplan-steps.")
    loss: float | None = setting(amount, "X", "The loss, for kaplan-batch.")
    record: str | None = setting(
        text, "RUN", "Put the prediction on record for a run, best before it starts."
    )


@dataclass(frozen=True)
class FitSettings(Settings):
    name: str = setting(
        text, "NAME", "The fit's name, which then serves as a --law.", REQUIRED, positional=True
    )
    method: str = setting(
        lower_case,
        "M",
        "The law's form. auto blends five fits that are built to extrapolate.",
        "auto",
        positional=True,
    )
    where: str | None = setting(
        text,
        "SQL",
        "A condition on `runs`; keys of `config` may stand as columns.",
        positional=True,
    )
    pool: bool = switch("Fit runs of different tokenizers, evaluation sets or kinds of N together.")
    base: str = setting(
        _law, "L", "For `repeated`: the law whose other constants stay fixed.", "muennighoff"
    )
    bootstraps: int = setting(whole(10), "N", "Resamples for the intervals.", defaults.BOOTSTRAPS)
    seed: int = setting(whole(0), "N", "The resampling's seed.", defaults.SEED)
    flops: float | None = setting(
        amount, "C", "Your budget: says which further run would narrow its forecast most."
    )
    metric: str | None = setting(
        text,
        "M",
        "A name or an evaluation set in `run_losses`, or bits_per_byte.  [default: val_loss]",
    )
    by: str | None = setting(
        text, "COLUMN", "Compare the arms that this column or key of `config` tells apart."
    )
    baseline: str | None = setting(
        lambda value, _: str(value), "VALUE", "The arm that the others are compared with."
    )
    novel: bool = switch(_NOVEL)

    def check(self) -> None:
        if self.flops and self.method != "auto":
            raise UsageError(
                f"{option('--flops')} advises on the default forecast:"
                f" leave out {option('--method')}."
            )
        if self.by and (self.method != "auto" or self.flops or self.pool):
            raise UsageError(
                f"{option('--by')} fits its arms in one way, on one scale: no {option('--method')},"
                f" {option('--flops')} or {option('--pool', True)}."
            )
        if self.baseline is not None and not self.by:
            raise UsageError(
                f"{option('--baseline')} names an arm of {option('--by')}. Give that too."
            )


@dataclass(frozen=True)
class PlanSettings(OnData):
    flops: float | None = setting(amount, "C", "The budget.", positional=True)
    gpus: float | None = setting(
        amount, "N", "Or: this many GPUs, for --days. Without those, it gives the time."
    )
    days: float | None = setting(amount, "X", "Days of training.")
    gpu_flops: float = setting(
        amount, "X", "A GPU's peak FLOP/s; by default, an H100's.", defaults.GPU_FLOPS
    )
    utilization: float = setting(
        share, "SHARE", "The share of the peak that is reached.", defaults.UTILIZATION
    )
    price: float | None = setting(amount, "X", "The price of a GPU-hour.")
    loss: float | None = setting(amount, "X", "Or: a loss to reach as cheaply as may be.")
    laws: tuple[str, ...] = setting(_laws, "L", "Only this law; repeat for more.", (), flag="--law")
    inference_tokens: float | None = setting(
        amount, "T", "Tokens to serve, paid for from the same budget."
    )
    batch_tokens: float | None = setting(
        amount, "B", "Tokens a step; by default, as a law of the batch size advises."
    )
    max_params: float | None = setting(
        amount, "N", "The largest model that you can train or serve."
    )
    context_length: int = setting(whole(), "N", _CONTEXT, defaults.CONTEXT_LENGTH)
    vocab_size: int | None = setting(
        whole(), "N", "By default the dataset's; else 50,304, or bytes for a tiny model."
    )
    out: Path | None = setting(
        path, "FILE", "Write the run's settings for a trainer, as .json, .yaml or .toml."
    )
    record: str | None = setting(
        text, "RUN", "Put the recommended run's prediction on record under this name."
    )
    novel: bool = switch(_NOVEL)

    def check(self) -> None:
        super().check()
        budgets = [each for each in (self.flops, self.loss, self.days) if each]
        if len(budgets) != 1 or (self.days and not self.gpus) or not self.utilization:
            raise UsageError(
                f"Give one budget: {option('--flops')}, or {option('--gpus')} with"
                f" {option('--days')}, or a target {option('--loss')}."
            )

    @property
    def speed(self) -> float:
        """The FLOP/s that a GPU reaches."""
        return self.gpu_flops * self.utilization

    @property
    def compute(self) -> float | None:
        """The budget in FLOPs, however it was given."""
        if self.gpus and self.days:
            return self.gpus * self.days * _SECONDS_A_DAY * self.speed
        return self.flops


@dataclass(frozen=True)
class StudySettings(Settings):
    dataset: RefLike | Iterable[RefLike] = setting(
        as_given,
        "REF",
        "The dataset to train on; repeat for the arms of an ablation.",
        (),
        positional=True,
    )
    flops: float | None = setting(
        amount,
        "C",
        "The budget for all the runs; by default, only the data limits them.",
        positional=True,
    )
    tokenizer: str | None = setting(text, "T", _TOKENIZER)
    context_length: int = setting(whole(), "N", _CONTEXT, defaults.CONTEXT_LENGTH)
    seeds: int = setting(whole(), "N", "Runs of each size and horizon.", 2)


@dataclass(frozen=True)
class ReportSettings(Settings):
    out: Path = setting(path, "FILE", "The HTML file.", REQUIRED, positional=True)
    dataset: RefLike | None = setting(
        as_given, "REF", "The dataset to judge.  [default: the newest]"
    )
    fit: str | None = setting(
        _law, "NAME", "The fit to draw.  [default: the dataset's, of most runs]"
    )
    flops: float | None = setting(amount, "C", "The run's budget, to judge if the data is enough.")
