"""The settings of the commands on scaling laws. Quantities may be numbers, or text like "70B"."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dataledger.errors import UsageError, flag_of, option
from dataledger.model.manifest import RefLike
from dataledger.model.scaling import Fit
from dataledger.model.values import Json
from dataledger.quantities import amount, exact, share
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
_OF_A_RUN = {"schedule", "steps", "metric"}
_SECONDS_A_DAY = 86_400


def _law(value: Json, what: str) -> str:
    """A fit serves as its name."""
    return value.name if isinstance(value, Fit) else text(value, what)


def _run(value: Json, what: str) -> str:
    """A run that is being logged serves as its name."""
    return text(value if isinstance(value, os.PathLike) else getattr(value, "name", value), what)


def _weights(value: Json, what: str) -> dict[str, float]:
    """A mapping, or text like `web=0.7,code=30%`."""
    if isinstance(value, str):
        value = dict(pair.rpartition("=")[::2] for pair in value.split(",") if pair.strip())
    if not isinstance(value, Mapping) or not all(str(part).strip() for part in value):
        raise UsageError(f"{what} are written like web=0.7,code=0.3.")
    return {
        str(part).strip(): share(own, what) if "%" in str(own) else float(exact(own, what))
        for part, own in value.items()
    }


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
    law: str | None = setting(_law, "L", "A published law, or a fit's name.", positional=True)
    params: float | None = setting(amount, "N", "The model's parameters.", positional=True)
    tokens: float | None = setting(amount, "T", "Tokens processed.", positional=True)
    params_kind: str | None = choice(PARAMS_KINDS, "Which N that is.")
    batch_tokens: float | None = setting(amount, "B", "Tokens a step, for kaplan-steps.")
    loss: float | None = setting(amount, "X", "The loss, for kaplan-batch.")
    record: str | None = setting(
        text, "RUN", "Put the prediction on record for a run, best before it starts."
    )
    weights: Mapping[str, float] | None = setting(
        _weights, "PART=W,...", "The parts' shares, for a law of mixtures."
    )
    run: str | None = setting(
        _run, "RUN", "In place of a law: forecast the rest of this run from its curve."
    )
    schedule: object = setting(
        as_given,
        "NAME|TABLE",
        "Its learning rates from here on: cosine, linear, wsd, constant, steps, cooldown, or a"
        " table of step and learning_rate.  [default: its own]",
    )
    steps: int | None = setting(whole(), "S", "The step at which it ends.  [default: as planned]")
    metric: str | None = setting(text, "M", "The curve to forecast.  [default: val_loss]")

    def check(self) -> None:
        super().check()
        if bool(self.law) == bool(self.run):
            raise UsageError(f"Give either a {option('--law')} or a {option('--run')}.")
        given = self.given().keys() - {"law", "run", "record"}
        if misplaced := given - _OF_A_RUN if self.run else given & _OF_A_RUN:
            other = option("--law" if self.run else "--run")
            raise UsageError(f"{option(flag_of(min(misplaced)))} goes with {other}.")
        if self.run and self.record not in (None, self.run):
            raise UsageError(f"A forecast of {self.run!r} can be put on record only for that run.")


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
        "A name or an evaluation set in `run_losses`, bits_per_byte, or TASK_acc. Accuracies, and a"
        " mixture's sets, may be several with commas between, for their mean.  [default: val_loss]",
    )
    chance: float | None = setting(
        share, "X", "What a guess scores, if the task is not a known one."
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
    params: float | None = setting(amount, "N", "Or: the N of a run that you have chosen.")
    tokens: float | None = setting(
        amount, "T", "Its tokens. With a law of mixtures, the tokens to choose weights for."
    )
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
        budgets = [each for each in (self.flops, self.loss, self.days, self.tokens) if each]
        is_partial = (self.days and not self.gpus) or (self.params and not self.tokens)
        if len(budgets) != 1 or is_partial or not self.utilization:
            raise UsageError(
                f"Give one budget: {option('--flops')}, or {option('--gpus')} with"
                f" {option('--days')}, or a target {option('--loss')}, or"
                f" {option('--params')} with {option('--tokens')}."
            )

    @property
    def speed(self) -> float:
        """The FLOP/s that a GPU reaches."""
        return self.gpu_flops * self.utilization

    @property
    def chosen(self) -> tuple[float, float] | None:
        return (self.params, self.tokens) if self.params and self.tokens else None

    @property
    def compute(self) -> float | None:
        """The budget in FLOPs, however it was given."""
        if self.params and self.tokens:
            return self.params * (6 * self.tokens + 2 * (self.inference_tokens or 0))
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
    mixtures: int | None = setting(
        whole(1, 10_000), "N", "Design so many runs of one size that mix the datasets differently."
    )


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
