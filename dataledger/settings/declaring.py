"""How a setting is declared.

A setting is a field of a `Settings` class. Its flag, its keyword in Python, its key in a recipe,
its line in the manual and the error for a bad value all come from that field.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from dataledger import quantities
from dataledger.errors import UsageError, flag_of, option
from dataledger.model.values import Json, JsonObject

Convert = Callable[[Json, str], Json]
"""Takes a value as a user gave it, and the setting's `option` for an error. Gives one spelling."""
REQUIRED: Any = MISSING


def as_given(value: Json, what: str) -> Json:
    return value


def text(value: Json, what: str) -> str:
    """A number or a path serves as its spelling."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise UsageError(f"{what} must be text, not {value!r}.")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def lower_case(value: Json, what: str) -> str:
    return text(value, what).strip().lower()


def texts(value: Json, what: str) -> tuple[str, ...]:
    """One text or several."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(text(each, what) for each in (value if is_several else [value]))


def names(value: Json, what: str) -> tuple[str, ...]:
    """The distinct names in one text or several, each of which may have commas between names."""
    return tuple(sorted({name.strip() for each in texts(value, what) for name in each.split(",")}))


def path(value: Json, what: str) -> Path:
    return Path(text(value, what)).expanduser().absolute()


def whole(least: int = 1, most: int = 2**63 - 1) -> Convert:
    """A whole number within bounds, which may be written as a quantity, like 10M."""

    def convert(value: Json, what: str) -> int:
        number = quantities.exact(value, what)
        if number % 1 or not least <= number <= most:
            bounds = f"from {least}" + (f" to {most:,}" if most < 2**62 else "")
            raise UsageError(f"{what} must be a whole number {bounds}, not {value}.")
        return int(number)

    return convert


def one_of(*allowed: str) -> Convert:
    def convert(value: Json, what: str) -> str:
        if (word := str(value).strip().lower().replace("_", "-")) not in allowed:
            raise UsageError(f"{what} must be one of: {', '.join(allowed)}; not {value!r}.")
        return word

    return convert


def _true_or_false(value: Json, what: str) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise UsageError(f"{what} must be true or false, not {value!r}.")
    return bool(value)


@dataclass(frozen=True)
class Setting:
    """With no `help` it is not a flag: an argument if it has a `metavar`, and else Python's alone.

    `flag` is given only where it is not the field's name. A setting whose default is a tuple may be
    repeated.
    """

    convert: Convert
    metavar: str | None
    help: str | None
    default: Json = None
    flag: str | None = None
    choices: Sequence[str] = ()

    @property
    def is_switch(self) -> bool:
        return self.convert is _true_or_false


def setting(
    convert: Convert,
    metavar: str | None,
    help: str | None,
    default: Json = None,
    *,
    flag: str | None = None,
    choices: Sequence[str] = (),
    positional: bool = False,
) -> Any:
    """Declare a field. In Python it is a keyword, and may also be `positional`."""
    declared = Setting(convert, metavar, help, default, flag, choices)
    return field(default=default, kw_only=not positional, metadata={Setting: declared})


def switch(help: str | None, default: bool = False) -> Any:
    return setting(_true_or_false, None, help, default)


def choice(choices: Sequence[str], help: str, default: Json = None, **more: Any) -> Any:
    return setting(one_of(*choices), None, help, default, choices=choices, **more)


def as_in(other: "type[Settings]", name: str) -> Any:
    """The setting of this name, as another command declares it."""
    [own] = (each for each in fields(other) if each.name == name)
    return field(default=own.default, kw_only=own.kw_only, metadata=own.metadata)


def argument(metavar: str, default: Json = REQUIRED) -> Any:
    """What a command takes with no flag."""
    return setting(as_given, metavar, None, default, positional=True)


@dataclass(frozen=True)
class Settings:
    """The base of a command's settings. None stands for a value that was not given."""

    _given: ClassVar[frozenset[str]]

    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        known = {each.name: each.kw_only for each in fields(cls)}
        if unknown := keywords.keys() - known.keys():
            raise UsageError(f"{min(unknown)!r} is no setting here. These are: {', '.join(known)}.")
        positional = (name for name, is_keyword in known.items() if not is_keyword)
        given = dict(zip(positional, arguments, strict=False)) | keywords
        if given.keys() == known.keys():  # As from `dataclasses.replace`, which gives every field.
            usual = {each.name: each.default for each in fields(cls)}
            given = {name: value for name, value in given.items() if value is not usual[name]}
        made = super().__new__(cls)
        vars(made)["_given"] = frozenset(name for name in given if given[name] is not None)
        return made

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            if (value := getattr(self, name)) is None and declared.default is not REQUIRED:
                vars(self)[name] = declared.default
            elif value is not declared.default:
                vars(self)[name] = declared.convert(value, option(declared.flag or flag_of(name)))
        self.check()

    def check(self) -> None:
        """Raise if some settings cannot go together."""

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {each.name: each.metadata[Setting] for each in fields(cls)}

    def given(self) -> JsonObject:
        """The settings that were given, even those that equal their defaults."""
        return {name: getattr(self, name) for name in self._given}
