"""Values whose shape is the user's: their JSON, and the rows of their SQL."""

import base64
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Json = Any
JsonObject = dict[str, Json]
Row = dict[str, Any]
"""A row with no declared columns. Where they are known, use a TypedDict."""


def value_in(row: Mapping[str, Json], column: str) -> Json:
    """A typed row's value in a column that is chosen while the program runs."""
    return row[column]


def storable(value: object) -> Json:
    """A value in strict JSON's types; whatever has none becomes its text."""
    if isinstance(value, Mapping):
        return {str(key): storable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [storable(inner) for inner in value]
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if value is None or type(value) in (bool, int):
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return storable(value.item())
    return str(value).encode(errors="replace").decode()


def _as_text(value: object) -> str:
    """Bytes that are text are kept as text, where redaction can read them; others as base64."""
    if not isinstance(value, bytes):
        return str(value)
    with suppress(UnicodeDecodeError):
        if b"\0" not in value:
            return value.decode()
    return base64.b64encode(value).decode()


meta_json = json.JSONEncoder(
    ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=_as_text
).encode
"""A record's other fields, as a shard holds them."""
