"""Measured facts about pre-training data, joined to runs and scaling laws in SQL."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataledger.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The library loads when it is first used, so that `--help` need not wait for it."""
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        if importlib.util.find_spec(f"{__name__}.{name}"):
            return importlib.import_module(f"{__name__}.{name}")
        return getattr(importlib.import_module(f"{__name__}.api"), name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
