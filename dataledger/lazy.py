"""Heavy libraries that load when first used, so that a signature or a formula can name them."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["datasketch", "duckdb", "np", "pl"]


class _Module:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self.__name__), attribute)


if TYPE_CHECKING:
    import datasketch
    import duckdb
    import numpy as np
    import polars as pl
else:
    datasketch, duckdb, np, pl = map(_Module, ("datasketch", "duckdb", "numpy", "polars"))
