"""What ingest does to each document before deduplication, a module a step."""

import importlib

from dataledger.steps.step import Step

_IN_ORDER = ("pii", "licenses", "language", "quality")
STEPS: tuple[Step, ...] = tuple(importlib.import_module(f"{__name__}.{n}").STEP for n in _IN_ORDER)
