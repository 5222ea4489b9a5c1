"""Which fields of a record are its text, its id and its provenance."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from dataledger.errors import option
from dataledger.model.values import Json
from dataledger.readers.delimited import key
from dataledger.readers.source import Record

TEXT_NAMES = ("text", "content", "document", "raw_content", "body", "contents", "article")
_SHAPES = (
    ("messages",),
    ("conversations",),
    ("conversation",),
    ("instruction", "input", "output"),
    ("instruction", "context", "response"),
    ("instruction", "output"),
    ("instruction", "response"),
    ("prompt", "completion"),
    ("prompt", "response"),
    ("prompt", "completions"),
    ("prompt", "chosen", "rejected"),
    ("chosen", "rejected"),
    ("prompt",),
)
"""Chat, instruction and preference records: these are the text, with no template around them."""
_TURN_TEXTS = ("content", "value", "text")
_LONGEST_LABEL = 40
HEADER_NAMES = (*TEXT_NAMES, "instruction", "prompt")
ID_NAMES = ("id", "doc_id", "_id")
_LABEL_NAMES = {"source": ("source",), "license": ("license", "licence"), "url": ("url",)}
_NESTS = ("metadata", "meta", "warc_headers", "headers")
_OTHER_URL_NAMES = ("url", "warc-target-uri", "uri", "source_url", "page_url")


class MissingField(Exception):
    """A record lacks a field that it needs. The message lists those that it has."""


def _child(value: Json, name: str) -> Json:
    """Raises KeyError if there is no such field, in any letter case."""
    if name in value:
        return value[name]
    for own, child in value.items():
        if key(own) == key(name):
            return child
    raise KeyError(name)


def unpacked(value: Json) -> Json:
    """What a string holds if it is a JSON object or array, as a table's cell may be."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def lookup(value: Json, path: str) -> list[Json]:
    """The values at a path such as `a.b`, `a[].b` or `a.0`. Raises KeyError if there are none."""
    if isinstance(value := unpacked(value), dict):
        try:
            return [_child(value, path)]
        except KeyError:
            name, _, rest = path.replace("[]", "").partition(".")
            child = _child(value, name)
            return lookup(child, rest) if rest else [child]
    if isinstance(value, list):
        name, _, rest = path.partition(".")
        if name.isdecimal():
            items, path = value[int(name) : int(name) + 1], rest
            return [v for item in items for v in (lookup(item, path) if path else [item])]
        found = [optional(item, path) for item in value]
        if any(found) or not value:
            return [each for values in found for each in values]
    raise KeyError(path)


def optional(value: Json, path: str) -> list[Json]:
    try:
        return lookup(value, path)
    except KeyError:
        return []


def strings_in(value: Json, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string within a value, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from strings_in(child, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for child in value:
            yield from strings_in(child, f"{path}[]")


def listed(record: Record) -> str:
    paths = list(dict.fromkeys([*record, *(path for path, _ in strings_in(record))]))
    return ", ".join(path[:60] for path in paths[:40]) or "none"


def required(record: Record, path: str, flag: str) -> list[Json]:
    try:
        return lookup(record, path)
    except KeyError:
        raise MissingField(
            f"there is no field {path!r} ({flag}); the fields found are: {listed(record)}"
        ) from None


def label(value: Json) -> str | None:
    """An id or a label as text. 12.0 is 12, as a spreadsheet or a float column writes it."""
    if type(value) is str:
        return value.strip() or None
    if value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return str(value).strip() or None


def as_text(value: Json, path: str) -> str:
    """A field's value as text: a list of strings is a string a line, and a null is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        return "\n".join(as_text(item, path) for item in value)
    if isinstance(value, dict) and "type" in value:  # One part of a chat message.
        return as_text(value.get("text"), path)
    if isinstance(value, dict) and "role" in value:
        return as_text(value.get("content"), path)
    if isinstance(value, dict):
        raise MissingField(
            f"field {path!r} is not text; with {option('--text-field')}, name one inside it:"
            f" {listed(value)}"
        )
    return label(value) or ""


@dataclass(frozen=True)
class _Plan:
    """What the names of a record's fields say, worked out once for each set of names."""

    text: tuple[str, ...]
    id: str | None
    source: str | None
    license: str | None
    url: str | None
    nests: tuple[str, ...]
    other_url: str | None
    is_shape: bool


@lru_cache(maxsize=1024)
def _plan(names: tuple[str, ...], text_fields: tuple[str, ...], id_field: str | None) -> _Plan:
    own = {key(name): name for name in reversed(names)}

    def first(wanted: tuple[str, ...]) -> str | None:
        return next((name if name in names else own[name] for name in wanted if name in own), None)

    def spelled(path: str) -> str:
        if path.isdecimal() and path not in names and int(path) < len(names):
            return names[int(path)]
        return path if path in names else own.get(key(path), path)

    found = first(TEXT_NAMES)
    shapes = (shape for shape in _SHAPES if all(name in own for name in shape))
    text = tuple(map(spelled, text_fields or ((found,) if found else next(shapes, ()))))
    labels = (first(wanted) for wanted in _LABEL_NAMES.values())
    source, license, url = (None if name in text else name for name in labels)
    return _Plan(
        text=text,
        id=spelled(id_field) if id_field else first(ID_NAMES),
        source=source,
        license=license,
        url=url,
        nests=tuple(own[name] for name in _NESTS if name in own),
        other_url=first(_OTHER_URL_NAMES[1:]),
        is_shape=not text_fields and not found,
    )


def _path_to_text(name: str, value: Json) -> str:
    """The field itself or, if it is a list of turns, the field of each that holds its text."""
    if isinstance(turns := unpacked(value), list):
        for turn in map(unpacked, turns):
            if isinstance(turn, dict) and (own := [each for each in _TURN_TEXTS if each in turn]):
                return f"{name}[].{own[0]}"
    return name


def _text_paths(record: Record, plan: _Plan) -> tuple[str, ...]:
    """A prompt alone is the text only if no other field could be its answer."""
    if not plan.is_shape:
        return plan.text
    if list(map(key, plan.text)) == ["prompt"]:
        others = (text for path, text in strings_in(record) if not path.startswith(plan.text[0]))
        if any(len(text) > _LONGEST_LABEL and " " in text for text in others):
            return ()
    return tuple(_path_to_text(name, record[name]) for name in plan.text)


def _nested_label(nest: Record, names: tuple[str, ...]) -> str | None:
    own = {key(name): name for name in nest}
    return next(filter(None, (label(nest[own[n]]) for n in names if n in own)), None)


class Document(Struct):
    """A record taken apart. `meta` is whatever no other attribute holds."""

    text: str
    text_fields: tuple[str, ...]
    id: str | None
    source: str | None
    license: str | None
    url: str | None
    meta: Record
    id_field: str | None = None


def _without(value: Json, path: str) -> Json:
    """A copy of a value that lacks what is at a nested path."""
    if isinstance(value := unpacked(value), list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    name, _, rest = path.replace("[]", "").partition(".")
    return {
        own: _without(child, rest) if key(own) == key(name) else child
        for own, child in value.items()
        if rest or key(own) != key(name)
    }


def document(
    record: Record, text_fields: tuple[str, ...], id_field: str | None, url_field: str | None = None
) -> Document:
    """Several text fields are joined by an empty line. Raises MissingField."""
    plan = _plan(tuple(record), text_fields, id_field)
    if not (paths := _text_paths(record, plan)):
        raise MissingField(
            f"there is no text field; name it with {option('--text-field')}. The fields found are: "
            f"{listed(record)}"
        )
    meta = record.copy()
    if len(paths) > 1 or type(text := meta.pop(paths[0], None)) is not str:
        pieces = []
        for path in paths:
            pieces += [
                as_text(value, path) for value in required(record, path, option("--text-field"))
            ]
            meta.pop(path, None)
            meta = meta if path in record else _without(meta, path)
        text = "\n\n".join(filter(None, pieces))
    own_id = None
    if plan.id:
        own_id = (
            meta.pop(plan.id)
            if plan.id in meta
            else required(record, plan.id, option("--id-field"))[0]
        )
    source = label(meta.pop(plan.source, None)) if plan.source else None
    license = label(meta.pop(plan.license, None)) if plan.license else None
    url = label(meta.pop(plan.url, None)) if plan.url else None
    for outer in plan.nests:
        if isinstance(nest := unpacked(record[outer]), dict):
            source = source or _nested_label(nest, _LABEL_NAMES["source"])
            license = license or _nested_label(nest, _LABEL_NAMES["license"])
            url = url or _nested_label(nest, _OTHER_URL_NAMES)
    if url_field:
        url = label(next(iter(required(record, url_field, option("--url-field"))), None))
    elif plan.other_url and not url:
        url = label(record[plan.other_url])
    return Document(text, paths, label(own_id), source, license, url, meta, id_field)


def split_key(record: Record, found: Document, path: str) -> str | None:
    """The value that `--split-by` names; a record whose value is null is split by its own text."""
    if path == "domain" and found.url and not optional(record, path):
        return domain_of(found.url)
    if path in _LABEL_NAMES and (known := getattr(found, path)):
        return str(known)
    return label(next(iter(required(record, path, option("--split-by"))), None))


def domain_of(url: str) -> str | None:
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.") or None
    except ValueError:
        return None
