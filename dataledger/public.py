"""The decorator of the library's public methods."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from dataledger.arguments import naming_arguments

P = ParamSpec("P")
R = TypeVar("R")


def _spelled_out(signature: inspect.Signature) -> inspect.Signature:
    """With each key of a `**settings: Unpack[...]` as a keyword of its own."""
    *named, last = signature.parameters.values()
    if typing.get_origin(last.annotation) is not typing.Unpack:
        return signature
    [settings] = typing.get_args(last.annotation)
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in settings.__annotations__.items()
        if name not in signature.parameters
    ]
    return signature.replace(parameters=[*named, *keywords, last.replace(annotation=object)])


def public(method: Callable[P, R]) -> Callable[P, R]:
    """Its errors name its arguments, and its signature names every setting."""
    signature = _spelled_out(inspect.signature(method))

    @functools.wraps(method)
    def called(*arguments: P.args, **keywords: P.kwargs) -> R:
        with naming_arguments(signature.parameters):
            return method(*arguments, **keywords)

    vars(called)["__signature__"] = signature
    return called
