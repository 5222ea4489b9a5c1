"""What every result of the library has: a short repr, a notebook view, and a dataclass's ways."""

import dataclasses
import html
from typing import ClassVar

import msgspec

_MOST_ITEMS, _MOST_CHARACTERS = 10, 200


def _brief(value: object) -> str:
    if isinstance(value, list) and value and not isinstance(value[0], str | int | float):
        return f"[{len(value)} items]"
    text = f"{value:.4g}" if isinstance(value, float) else repr(value)
    is_id = isinstance(value, str) and len(value) == 64 and value.isalnum()
    return f"{text[:13]}...'" if is_id else text if len(text) <= 60 else f"{text[:57]}..."


def _as_html(value: object, depth: int = 0) -> str:
    """A table of a record or of a list of records. Users' text stays text."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict) and value and depth < 3:
        pairs = list(value.items())[: None if depth == 0 else 2 * _MOST_ITEMS]
        cells = (f"<tr><th>{_as_html(k)}<td>{_as_html(v, depth + 1)}" for k, v in pairs)
        return f"<table>{''.join(cells)}</table>"
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], dict | msgspec.Struct)
        and depth < 2
    ):
        rows = [
            v if isinstance(v, dict) else msgspec.structs.asdict(v) for v in value[:_MOST_ITEMS]
        ]
        head = "".join(f"<th>{_as_html(name)}" for name in rows[0])
        body = "".join("<tr>" + "".join(f"<td>{_as_html(v, 3)}" for v in r.values()) for r in rows)
        more = f"and {len(value) - len(rows):,} more" if len(value) > len(rows) else ""
        return f"<table><tr>{head}{body}</table>{more}"
    if type(value) is int:
        return f"{value:,}"
    return html.escape(value[:_MOST_CHARACTERS] if isinstance(value, str) else _brief(value))


class _DataclassFields:
    """Programs call `dataclasses.asdict` and `dataclasses.replace` on results."""

    def __get__(self, _: object, owner: type[msgspec.Struct]) -> object:
        twin = dataclasses.make_dataclass(owner.__name__, owner.__struct_fields__)
        return {field.name: field for field in dataclasses.fields(twin)}


class Result(msgspec.Struct, frozen=True):
    """A subclass names the fields of its repr in `_brief`, and any to leave out of a notebook."""

    _brief: ClassVar[tuple[str, ...]] = ()
    _bulky: ClassVar[tuple[str, ...]] = ()
    _sensitive: ClassVar[tuple[str, ...]] = ()
    """These fields are in neither JSON nor a notebook, which are saved and shared."""
    __dataclass_fields__ = _DataclassFields()

    @property
    def __dict__(self) -> dict[str, object]:  # type: ignore[override]
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if name not in self._sensitive}

    def __repr__(self) -> str:
        names = self._brief or self.__struct_fields__[:4]
        shown = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({shown})"

    def _repr_html_(self) -> str:
        empty: tuple[object, ...] = (None, [], {})
        shown = {k: v for k, v in vars(self).items() if k not in self._bulky and v not in empty}
        return f"<b>{type(self).__name__}</b>{_as_html(shown)}"
