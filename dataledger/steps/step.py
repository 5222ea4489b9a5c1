"""The one shape of a step. A step loads with `--help`, so it imports kernels only as it runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dataledger.errors import UsageError
from dataledger.model.values import Json

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents


def strings(value: object) -> tuple[str, ...]:
    """One string or several, as a tuple."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (str(value),)
    return tuple(map(str, value))


def listed(value: object) -> tuple[str, ...]:
    """The distinct names in one string or several, each of which may have commas between names."""
    return tuple(sorted({name.strip() for each in strings(value) for name in each.split(",")}))


def _as_given(value: Json) -> Json:
    return value


@dataclass(frozen=True)
class Setting:
    """`name` is its key in a recipe. With a tuple for a `default`, its flag may be repeated.

    `parse` gives the one JSON spelling of a value, from a flag's text or from Python.
    """

    name: str
    flag: str
    help: str
    default: Json = None
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    parse: Callable[[Json], Json] = _as_given

    def parsed(self, value: Json) -> Json:
        if value == self.default:
            return self.default
        if self.choices and value not in self.choices:
            raise UsageError(f"{self.flag} must be one of: {', '.join(self.choices)}.")
        try:
            return self.parse(value)
        except (ValueError, TypeError):
            raise UsageError(f"{self.flag} cannot be {value!r}.") from None


def _same(earlier: Json, newest: Json) -> bool:
    return bool(earlier == newest)


def subset(earlier: Json, newest: Json) -> bool:
    """For a setting that lists what is kept."""
    return bool(earlier) and set(earlier) <= set(newest)


@dataclass(frozen=True)
class Step:
    """`apply` changes, labels or removes some documents, given the setting's value.

    Its answer for a document must not depend on the rest of the batch. It runs only if the setting
    is not `off`, unless it `always_runs`. Raise `version` whenever the same input could give other
    rows. `done` ends the sentence "These documents were ...", and `meets` says whether an earlier
    ingest's setting is as strict as a later one's. `check` raises before any work if the value
    cannot be used.
    """

    name: str
    version: int
    setting: Setting
    done: str
    apply: Callable[["Documents", Json], None]
    reasons: tuple[str, ...] = ()
    off: Json = None
    always_runs: bool = False
    meets: Callable[[Json, Json], bool] = _same
    check: Callable[[Json], object] = _as_given

    def is_on(self, value: Json) -> bool:
        return value not in (None, (), [], self.off)
