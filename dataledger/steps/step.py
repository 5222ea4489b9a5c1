"""Steps as plain functions over a polars frame of documents: `keep`, `score` and `rewrite`."""

import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, overload

from dataledger.model.constants import BY_STEP
from dataledger.model.values import Json, JsonObject

Function = Callable[..., Any]
MODEL = "model"
"""The parameter that gets what `load` returned."""


@dataclass(frozen=True, repr=False)
class Step:
    """Call it with settings alone for a step that has those, or with a frame to try it out.

    The rest is for built-in steps. `version` stands for their code, `reason` marks their removals,
    and `pin` checks the settings and fixes whatever they leave open. One that works `in_place` is
    given the batch itself, and may change its fields too. One that a flag named is `flagged`.
    """

    kind: str
    function: Function
    name: str
    settings: JsonObject = field(default_factory=dict)
    load: Function | None = None
    files: tuple[str, ...] = ()
    forget: bool = False
    reference: str | None = None
    version: int | None = None
    reason: str = BY_STEP
    pin: Callable[[JsonObject], JsonObject] | None = None
    needs_url: bool = False
    in_place: bool = False
    flagged: bool = False

    def __repr__(self) -> str:
        return f"<{self.kind} step {self.name}>"

    def __call__(self, *documents: object, **settings: Json) -> Any:
        step = replace(self, settings=self.settings | settings)
        return step.bound()(*documents) if documents else step

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Its settings: those of the function after the frame, and those of `load`."""
        own = list(inspect.signature(self.function).parameters.values())[1:]
        if self.load:
            own = [each for each in own if each.name != MODEL]
            own += inspect.signature(self.load).parameters.values()
        return {each.name: each for each in own}

    def _for(self, function: Function) -> JsonObject:
        wanted = inspect.signature(function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        return {key: value for key, value in self.settings.items() if takes_all or key in wanted}

    def bound(self) -> Function:
        """The function of a frame alone. This loads the model."""
        model = {MODEL: self.load(**self._for(self.load))} if self.load else {}
        return partial(self.function, **self._for(self.function) | model)


class _Decorator:
    """`load` makes the function's `model` once a worker, from the settings that it names.

    `files` are those that the code opens itself, beside its own file: they enter the revision's id.
    With `forget`, the ledger keeps no text from before a rewrite, and none of a removed record.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: Function, /) -> Step: ...

    @overload
    def __call__(
        self,
        /,
        *,
        name: str | None = None,
        load: Function | None = None,
        files: Iterable[str | os.PathLike[str]] = (),
        forget: bool = False,
    ) -> Callable[[Function], Step]: ...

    def __call__(
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        load: Function | None = None,
        files: Iterable[str | os.PathLike[str]] = (),
        forget: bool = False,
    ) -> Step | Callable[[Function], Step]:
        paths = tuple(map(str, [files] if isinstance(files, str | os.PathLike) else files))

        def decorate(function: Function) -> Step:
            own = name or getattr(function, "__name__", type(function).__name__)
            return Step(self._kind, function, own, load=load, files=paths, forget=forget)

        return decorate(function) if function else decorate


keep = _Decorator("keep")
"""True keeps a document. Or return text: null keeps, and anything else says why it goes."""
score = _Decorator("score")
"""A number for each document, which later steps see as a column of the function's name."""
rewrite = _Decorator("rewrite")
"""The new text. Or return a frame of `text` and `reason`, where a reason removes the document."""
