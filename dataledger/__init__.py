"""Measured facts about pre-training data, joined to runs and scaling laws in SQL."""

from dataledger.errors import InputError, LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.ledger import Ledger
from dataledger.recipe import Recipe

__version__ = "0.1.0"
__all__ = ["Execution", "InputError", "Ledger", "LedgerError", "Recipe", "UsageError"]
