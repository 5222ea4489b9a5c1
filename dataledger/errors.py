"""The errors a user can cause. Each message says what failed, where, and what to do."""


class LedgerError(Exception):
    """The command could not be carried out; the ledger is as it was."""

    exit_code = 1


class UsageError(LedgerError):
    """An argument makes no sense."""

    exit_code = 2


class InputError(LedgerError):
    """An input file cannot be read as it is."""
