"""What a form's module provides. It loads with `--help`, so it takes NumPy from `lazy`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from dataledger.model.scaling import Law

Numbers = Any
"""A float or an array of them. Constants and sizes broadcast against each other."""
Constants = Mapping[str, Numbers]
Loss = Callable[[Constants, Numbers, Numbers, Numbers], Numbers]
"""Of n parameters, t tokens processed, and the u unique tokens among them."""


@dataclass(frozen=True)
class Question:
    """What is known of the run. `tokenizer` is the revision that its tokens are counted in."""

    params: float | None = None
    tokens: float | None = None
    unique_tokens: float | None = None
    batch_tokens: float | None = None
    loss: float | None = None
    params_kind: str | None = None
    tokenizer: str | None = None


class Answer(TypedDict, total=False):
    """The fields of a Prediction that a law fills."""

    loss: float
    loss_low: float
    loss_high: float
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    best_params: float
    critical_batch: float
    least_unique_tokens: float
    learning_rate: float
    batch_tokens: float


class Centre(NamedTuple):
    """The runs' geometric means. Terms are sized there, so that the same starts suit any scale."""

    params: float
    tokens: float
    loss: float


@dataclass(frozen=True)
class Method:
    """A way to fit a form: a `fit --method`.

    `constants` gives them from the free parameters, the runs' centre and the --base law's. Each
    parameter has some `starts`, which are tried in every combination, and `bounds`.
    """

    name: str
    constants: Callable[[Numbers, Centre, Constants], Constants]
    starts: Sequence[Sequence[float]]
    bounds: Sequence[tuple[float, float]]

    @property
    def grid(self) -> list[tuple[float, ...]]:
        return list(itertools.product(*self.starts))


@dataclass(frozen=True)
class Form:
    """`sql` is the loss over n, t and u, with $name for a constant.

    `needs` are the fields of a Question without which there is no answer. A form that has no
    `loss` of those three sizes has its own `answer`.
    One with an optimum of N against tokens `plans`.
    """

    name: str
    formula: str
    loss: Loss | None = None
    sql: str | None = None
    needs: tuple[str, ...] = ("params", "tokens")
    answer: Callable[[Constants, Question], Answer] | None = None
    best_params: Callable[[Constants, Numbers], Numbers] | None = None
    plans: bool = False
    takes_tokens_as_new: bool = False
    methods: tuple[Method, ...] = ()
    published: tuple[Law, ...] = ()

    def losses(self, constants: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
        assert self.loss, f"the form {self.name} has no loss of N and tokens"
        return self.loss(constants, n, t, u)
