"""Imports that wait until their module is used, so that `--help` and the logger start quickly."""

import builtins
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from types import SimpleNamespace
from typing import Any

_redirecting = threading.Lock()


class _Module:
    """Stands for a module, which is imported when one of its names is first asked for."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self.__name__), attribute)


@contextmanager
def imports() -> Iterator[None]:
    """Within this, `import module` and `from package import module` load nothing yet.

    They are ordinary statements to a type checker. Only modules can be imported so, and no name
    within one.
    """
    thread = threading.get_ident()

    def deferred(name: str, scope: Any, local: Any, members: Sequence[str], level: int) -> object:
        if members:
            return SimpleNamespace(**{member: _Module(f"{name}.{member}") for member in members})
        return _Module(name)

    with _redirecting:
        usual: Any = builtins.__import__

        def chosen(*arguments: Any, **keywords: Any) -> Any:
            is_ours = threading.get_ident() == thread
            return (deferred if is_ours else usual)(*arguments, **keywords)

        builtins.__import__ = chosen
        try:
            yield
        finally:
            builtins.__import__ = usual


class _Absent(MetaPathFinder):
    def __init__(self, name: str) -> None:
        self._name = name

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == self._name:
            raise ModuleNotFoundError(name)


@contextmanager
def without(name: str) -> Iterator[None]:
    """Spare a library the import of a slow module that it only probes for."""
    sys.meta_path.insert(0, finder := _Absent(name))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
