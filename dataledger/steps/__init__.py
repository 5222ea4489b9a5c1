"""What ingest does to each document before deduplication.

The steps that have a flag of their own are a module each, and run first. Those that --step names
are functions: the user's, marked with `keep`, `score` or `rewrite`, and those of `builtin`.
"""

import importlib

from dataledger.steps.functions import FunctionStep, keep, rewrite, score
from dataledger.steps.step import Step

__all__ = ["STEPS", "FunctionStep", "keep", "rewrite", "score"]

_IN_ORDER = ("pii", "licenses", "language", "quality")

STEPS: tuple[Step, ...] = tuple(importlib.import_module(f"{__name__}.{n}").STEP for n in _IN_ORDER)
