"""The errors a user can cause. Each message says what failed, where, and what to do."""


class LedgerError(Exception):
    """The command could not be carried out; the ledger is as it was."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.for_command_line = message


class UsageError(LedgerError):
    """An argument makes no sense."""

    exit_code = 2


class ReadOnlyError(LedgerError):
    """A change was asked of a ledger that this user may only read."""

    @classmethod
    def at(cls, root: object) -> "ReadOnlyError":
        return cls(
            f"You may only read the ledger at {root}, and this command has to write to it. Ask "
            "for write access, or work in a copy of the folder."
        )


class UnfinishedError(LedgerError):
    """The command recorded a change, and then the disk or the output failed."""

    exit_code = 4


class InputError(LedgerError):
    """An input file cannot be read as it is."""
