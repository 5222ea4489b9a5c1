"""Accounting, laws, fits and plans: mathematics with no I/O."""
