"""A chain of steps, made ready on the driver: checked, recorded, and packed for the workers."""

import functools
import hashlib
import io
import json
import marshal
import os
import pickle
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from dataledger.errors import InputError, UsageError, option
from dataledger.model.manifest import StepRecord
from dataledger.model.values import JsonObject, storable
from dataledger.steps import builtin
from dataledger.steps.fingerprint import Fingerprint, is_installed
from dataledger.steps.naming import NONE, Modules, StepLike
from dataledger.steps.step import Step

FRAME_COLUMNS = ("text", "source_id", "source", "url", "license", "language", "meta")
_TAKEN = (
    *FRAME_COLUMNS,
    *("revision", "doc_id", "split", "domain", "words", "input", "tokens", "minhash", "part"),
    *("collected_at", "permission", "uri", "filename", "file_row_number", "language_confidence"),
)


def check_score_name(name: str) -> None:
    if name.lower() in _TAKEN or not name.isprintable():
        raise UsageError(f"A score cannot be called {name!r}, since documents have that column.")


def path_sha256(path: Path) -> str:
    """A file's hash, or for a folder that of its files' names and hashes."""
    if path.is_dir():
        inside = {
            str(each.relative_to(path)): path_sha256(each)
            for each in sorted(path.rglob("*"))
            if each.is_file()
        }
        return hashlib.sha256(json.dumps(inside).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_literal(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_literal(inner) for key, inner in value.items())
    return value is None or isinstance(value, str | int | float | Path)


def _complete_settings(step: Step) -> JsonObject:
    parameters = step.parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if len(named) == len(parameters) and (unknown := step.settings.keys() - named.keys()):
        raise UsageError(
            f"The step {step.name} has no setting {min(unknown)!r}. It has:"
            f" {', '.join(named) or 'none'}."
        )
    given = {
        k: sorted(v) if isinstance(v, set | frozenset) else v for k, v in step.settings.items()
    }
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given:
            raise UsageError(f"The step {step.name} needs a setting: {step.name}({name}=...).")
        usual, value = parameter.default, given.get(name)
        if step.version and isinstance(usual, int | float) and isinstance(value, str | list):
            raise UsageError(f"The setting {name} of {step.name} is like {usual!r}, not {value!r}.")
    if odd := [name for name, value in given.items() if not _is_literal(value)]:
        raise UsageError(
            f"The setting {odd[0]} of {step.name} is no number, text, path or list of them. Make"
            " such an object with load=."
        )
    settings = {n: p.default for n, p in named.items() if _is_literal(p.default)} | given
    return step.pin(settings) if step.pin else settings


def _files(step: Step, settings: JsonObject, folder: Path) -> dict[str, Path]:
    """The settings that are paths: by their type, or as text with a dot or a slash that is one."""
    found = {}
    for name, value in settings.items():
        if value and isinstance(value, str | Path):
            path = (
                (folder / Path(value).expanduser()).absolute() if "\0" not in str(value) else folder
            )
            parameter = step.parameters.get(name)
            is_typed = isinstance(value, Path) or (
                parameter and "Path" in str(parameter.annotation)
            )
            is_spelled = re.search(r"\w[./]|[./]\w", str(value)) and os.path.exists(path)  # noqa: PTH110
            if is_typed or (is_spelled and (path.is_file() or step.version)):
                found[name] = path
    code = getattr(step.function, "__code__", None)
    home = Path(code.co_filename).parent if code and Path(code.co_filename).is_file() else folder
    found |= {Path(name).name: home / Path(name).expanduser() for name in step.files}
    if missing := [path for path in found.values() if not path.exists()]:
        raise InputError(f"The step {step.name} reads {missing[0]}, which is not there.")
    return found


def _reference(step: Step) -> str | None:
    if step.version or step.reference:
        return step.reference
    file = getattr(step.function, "__globals__", {}).get("__file__")
    return f"{Path(file).absolute()}:{step.function.__name__}" if file else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Code keeps its file's name. A function under `functools.cache` goes by its code too."""
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        inner = getattr(value, "__wrapped__", None) if type(value) is _CACHED else None
        if inner and not is_installed(inner.__code__.co_filename):
            return _cached, (inner, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: JsonObject) -> object:
    return functools.lru_cache(**parameters)(function)


_CACHED = type(functools.cache(int))


def _packed(steps: list[Step], modules: Iterable[ModuleType]) -> bytes:
    """The user's code goes by value, so that workers need not have their files."""
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(packed := io.BytesIO()).dump(steps)
        except Exception as error:  # An object's own __reduce__ may raise anything.
            raise UsageError(
                f"A step uses an object that cannot be sent to a worker ({error}). Make it in a"
                " function, and give that as load=."
            ) from None
    folders = [entry for entry in sys.path if entry and not is_installed(entry)]
    return pickle.dumps((folders, packed.getvalue()))


@dataclass(frozen=True)
class Chain:
    """`key` also covers the code as it is loaded, so that no stale work is taken for its own."""

    records: tuple[StepRecord, ...] = ()
    packed: bytes = b""
    key: str = ""

    def __bool__(self) -> bool:
        return bool(self.records)

    @property
    def identity(self) -> list[JsonObject]:
        return [record.identity for record in self.records]

    def has(self, kind: str) -> bool:
        return any(record.kind == kind for record in self.records)

    @property
    def forgets(self) -> bool:
        return any(record.forgets for record in self.records)


def _fingerprint(step: Step) -> Fingerprint:
    module = step.function.__module__ or "__main__"
    found = Fingerprint(module.partition(".")[0].replace("dataledger", ""))
    if not step.version:
        for function in filter(None, (step.function, step.load)):
            found.add(getattr(function, "__name__", step.name), function)
    return found


def code_sha256(step: Step) -> str:
    return hashlib.sha256(_fingerprint(step).text.encode()).hexdigest()


def offered_steps(given: StepLike) -> list[Step]:
    """For a replay, where FILE.py alone offers all its steps."""
    modules, found = Modules(), []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        is_file = isinstance(each, str | Path) and str(each).endswith(".py")
        found += modules.steps_in(str(each)) if is_file else [modules.step(each)]
    return found


def named_steps(
    given: StepLike | Iterable[StepLike], preset: str | None, modules: Modules
) -> list[Step]:
    """A preset's steps come first."""
    listed = (
        list(given)
        if isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        else [given]
    )
    every = [*(builtin.preset(preset) if preset else ()), *listed]
    return [modules.step(each) for each in every if each != NONE]


def chain_of(
    given: StepLike | Iterable[StepLike], preset: str | None = None, folder: Path = Path()
) -> Chain:
    """Relative paths are taken from `folder`."""
    steps, records, prints, seen = [], [], [], Counter[str]()
    for step in named_steps(given, preset, Modules(folder)):
        if not re.fullmatch(r"[^\s:,]+", step.name):
            raise UsageError(f"{step.name!r} cannot name a step: leave out spaces, : and commas.")
        seen[step.name] += 1
        name = step.name + (f"_{seen[step.name]}" if seen[step.name] > 1 else "")
        if step.kind == "score":
            check_score_name(name)
        settings = _complete_settings(step)
        files = _files(step, settings, folder)
        for key in files.keys() & settings.keys():
            is_path = isinstance(settings[key], Path) or "Path" in str(
                getattr(step.parameters.get(key), "annotation", "")
            )
            settings[key] = files[key] if is_path else str(files[key])
        prints.append(found := _fingerprint(step))
        steps.append(replace(step, name=name, settings=settings))
        records.append(
            StepRecord(
                name=name,
                kind=step.kind,
                reference=_reference(step),
                version=step.version,
                source=found.text or None,
                sha256=hashlib.sha256(found.text.encode()).hexdigest() if found.text else None,
                settings=storable(settings),
                files={key: path_sha256(path) for key, path in files.items()},
                forgets=step.forget,
            )
        )
    if not steps:
        return Chain()
    modules = {name: module for found in prints for name, module in found.modules.items()}
    key = json.dumps(
        [[r.identity, f.compiled.hexdigest()] for r, f in zip(records, prints, strict=True)]
    )
    return Chain(
        tuple(records), _packed(steps, modules.values()), hashlib.sha256(key.encode()).hexdigest()
    )


def with_counts(records: Sequence[StepRecord], found: Mapping[str, int]) -> list[StepRecord]:
    """The records with what `run_chain` counted added to them.

    Raises if a step could do nothing, since no document had the URL that it judges.
    """
    for number, record in enumerate(records):
        if 0 < found.get(f"step.{number}.without_url", 0) == found[f"step.{number}.documents_in"]:
            raise InputError(
                f"The step {record.name} needs a URL, and no document has one. Name its field with"
                f" {option('--url-field')} when you ingest."
            )
    names = ("documents_in", "documents_out", "tokens_in", "tokens_out")
    return [
        msgspec.structs.replace(
            record, **{n: getattr(record, n) + found.get(f"step.{number}.{n}", 0) for n in names}
        )
        for number, record in enumerate(records)
    ]
