"""The errors a user can cause. Each message says what failed, where, and what to do."""

from collections.abc import Callable
from typing import NamedTuple, Self

_MARK, _APART = "\ufdd1", "\ufdd2"
"""Unicode's noncharacters, which no text holds. They set an option apart within a message."""
_KEYWORDS = {
    "--allow-license": "allow_licenses",
    "--field": "fields",
    "--from": "table",
    "--language": "languages",
    "--ledger": "path",
    "--map": "mapping",
    "--param": "params",
    "--preview": "documents",
    "--set": "config",
    "--step": "steps",
    "--text-field": "text_fields",
}
"""The flags whose keyword in Python is not their own name."""


def keyword_of(flag: str) -> str:
    return _KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_"))


def flag_of(keyword: str) -> str:
    """The flag that is spelled like a keyword."""
    return "--" + keyword.replace("_", "-")


class _Option(NamedTuple):
    """`value` is empty, True, a word, or a stand-in in capitals."""

    flag: str
    value: str

    def as_flag(self) -> str:
        return self.flag if self.value in ("", "True") else f"{self.flag} {self.value}"

    def as_keyword(self) -> str:
        if self.flag.startswith("--no-"):
            return f"{keyword_of(self.flag.removeprefix('--no-'))}=False"
        value = f'"{self.value}"' if self.value.islower() else self.value
        return f"{keyword_of(self.flag)}={value}" if value else keyword_of(self.flag)


def option(flag: str, value: str | bool = "") -> str:
    """A setting's place in an error's message.

    The command line shows it as `--on-error skip`, and Python as `on_error="skip"`.
    """
    return f"{_MARK}{flag}{_APART}{value}{_MARK}"


def _pieces(message: str) -> list[str | _Option]:
    pieces = (piece.partition(_APART) for piece in message.split(_MARK))
    return [_Option(text, value) if apart else text for text, apart, value in pieces]


def _spelled(message: str, spell: Callable[[_Option], str]) -> str:
    return "".join(piece if isinstance(piece, str) else spell(piece) for piece in _pieces(message))


def with_flags(message: str) -> str:
    """A message with each `option` as the command line spells it."""
    return _spelled(message, _Option.as_flag)


class LedgerError(Exception):
    """The command could not be carried out; the ledger is as it was.

    `settings` are the keywords that it speaks of. To quote it in another error, use `message`.
    """

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(_spelled(message, _Option.as_keyword))
        self.message = message
        named = (piece for piece in _pieces(message) if isinstance(piece, _Option))
        self.settings = tuple(keyword_of(each.flag) for each in named)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.message,)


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


class OvertakenError(LedgerError):
    """Another command committed meanwhile what this one would have had to see."""


class UnfinishedError(LedgerError):
    """The command recorded a change, and then the disk or the output failed."""

    exit_code = 4

    @classmethod
    def after(cls, error: Exception) -> "UnfinishedError":
        if isinstance(error, UnfinishedError):
            return error
        return cls(
            f"The command recorded a change, and then failed ({error}). `dataledger log` shows"
            " what was recorded. Once the cause is gone, run the command again to finish it."
        )


class InputError(LedgerError):
    """An input file cannot be read as it is."""
