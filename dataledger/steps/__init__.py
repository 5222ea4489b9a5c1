"""What is done to each document before deduplication.

A step is a function: the user's, marked with `keep`, `score` or `rewrite`, or one of `builtin`.
Flags such as --language are short ways to name built-in ones: see `flags`.
"""

from dataledger.steps.step import Step, keep, rewrite, score

__all__ = ["Step", "keep", "rewrite", "score"]
