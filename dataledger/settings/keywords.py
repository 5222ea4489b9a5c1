"""Give a method the keywords that some settings declare, so that `help` and editors show them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from dataledger.settings.declaring import Settings
from dataledger.settings.runs import KEYWORDS

R = TypeVar("R")
S = TypeVar("S", bound=Settings)
F = TypeVar("F", bound=Callable[..., object])


def takes(kind: type[S]) -> Callable[[Callable[[Any, S], R]], Callable[..., R]]:
    """Callers give the settings one by one, and the method gets them checked, as one record."""

    def decorate(method: Callable[[Any, S], R]) -> Callable[..., R]:
        @functools.wraps(method)
        def called(self: object, *arguments: object, **keywords: object) -> R:
            return method(self, kind(*arguments, **keywords))

        own = inspect.signature(method)
        declared = list(inspect.signature(kind.__init__).parameters.values())
        vars(called)["__signature__"] = own.replace(parameters=declared)
        return called

    return decorate


def takes_run_settings(method: F) -> F:
    """Its `**settings` are those of a run. Any other name goes into the run's `config`."""
    signature = inspect.signature(method)
    *named, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in KEYWORDS
        if name not in signature.parameters
    ]
    vars(method)["__signature__"] = signature.replace(parameters=[*named, *keywords, rest])
    return method
