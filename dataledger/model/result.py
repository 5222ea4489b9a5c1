"""What every result of the library has: a short repr, and a notebook view."""

import html
from typing import Any, ClassVar

import msgspec

_MOST_ITEMS, _MOST_CHARACTERS = 10, 200


def _brief(value: object) -> str:
    if isinstance(value, list) and value and not isinstance(value[0], str | int | float):
        return f"[{len(value)} items]"
    text = f"{value:.4g}" if isinstance(value, float) else repr(value)
    is_id = isinstance(value, str) and len(value) == 64 and value.isalnum()
    return f"{text[:13]}...'" if is_id else text if len(text) <= 60 else f"{text[:57]}..."


def shareable(value: object) -> Any:
    """A record's fields as a dictionary, less those that must not be saved. Else the value."""
    if isinstance(value, Result):
        return {name: own for name, own in vars(value).items() if name not in value._sensitive}
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value


def _as_html(value: object, depth: int = 0) -> str:
    """A table of a record or of a list of records. Users' text stays text."""
    value = shareable(value)
    if isinstance(value, dict) and value and depth < 3:
        pairs = list(value.items())[: None if depth == 0 else 2 * _MOST_ITEMS]
        cells = (f"<tr><th>{_as_html(k)}<td>{_as_html(v, depth + 1)}" for k, v in pairs)
        return f"<table>{''.join(cells)}</table>"
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], dict | Result | msgspec.Struct)
        and depth < 2
    ):
        rows = list(map(shareable, value[:_MOST_ITEMS]))
        head = "".join(f"<th>{_as_html(name)}" for name in rows[0])
        body = "".join("<tr>" + "".join(f"<td>{_as_html(v, 3)}" for v in r.values()) for r in rows)
        more = f"and {len(value) - len(rows):,} more" if len(value) > len(rows) else ""
        return f"<table><tr>{head}{body}</table>{more}"
    if type(value) is int:
        return f"{value:,}"
    return html.escape(value[:_MOST_CHARACTERS] if isinstance(value, str) else _brief(value))


class Result:
    """The base of a frozen dataclass. `_brief` names the fields of its repr.

    `_bulky` ones are left out of a notebook, and `_sensitive` ones out of JSON too.
    """

    _brief: ClassVar[tuple[str, ...]] = ()
    _bulky: ClassVar[tuple[str, ...]] = ()
    _sensitive: ClassVar[tuple[str, ...]] = ()

    def __repr__(self) -> str:
        names = self._brief or list(vars(self))[:4]
        shown = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({shown})"

    def _repr_html_(self) -> str:
        empty: tuple[object, ...] = (None, [], {})
        shown = {
            k: v for k, v in shareable(self).items() if k not in self._bulky and v not in empty
        }
        return f"<b>{type(self).__name__}</b>{_as_html(shown)}"
