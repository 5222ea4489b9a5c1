"""Import runs from files and folders. Importing the same again adds nothing."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataledger import readers
from dataledger.errors import InputError, LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.readers.discovery import kind_of, local_source
from dataledger.runs import pinning, recording, settings
from dataledger.runs.importers import tables, text_logs, trackers, trainer_state
from dataledger.runs.importers.imported import Imported
from dataledger.store import runs
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.runs import Facts

log = logging.getLogger(__name__)
_GENERIC = re.compile(
    r"trainer_state|metrics|log|stdout|train|history|version_\d+|checkpoint-\d+|lightning_logs"
)
_FOUND_IN_FOLDERS = ("trainer_state.json", "metrics.csv", "mlflow.db")


@dataclass(frozen=True)
class Request:
    """`name` is the run's, or a prefix for several. `mapping` gives the files' own column names."""

    name: str | None
    mapping: dict[str, str]
    encoding: str
    replace: bool
    given: Mapping[str, Any]
    execution: Execution


@dataclass(frozen=True)
class Outcome:
    """`missing` counts the runs that lack each fact, by the flag that would supply it."""

    runs: list[str]
    added: int
    values: int
    missing: dict[str, int]
    notes: list[str]


def _read_file(path: Path, request: Request) -> list[Imported]:
    with path.open("rb") as file:
        magic = file.read(16)
    if trackers.is_event_file(path):
        return [trackers.read_events([path])]
    if magic.startswith(b"SQLite format 3"):
        return trackers.read_mlflow_database(path)
    source = local_source(path, "parquet")
    if not magic.startswith(b"PAR1"):
        source.refuse_pointer()
        options = readers.Options(request.encoding)
        with source.text(options) as stream:
            head = stream.read(1 << 20).lstrip()
        if head.startswith("{") and '"log_history"' in head:
            [state] = readers.records(local_source(path, "json"), options)
            return [trainer_state.read(state)]
        is_json = bool(re.match(r'\[\s*[{\]]|\{\s*"', head))
        with source.text(options) as stream:
            if not is_json and kind_of(path.name)[0] not in ("csv", "tsv"):
                printed = text_logs.read(stream)
                if printed.curves or not re.search("[,;\t]", head):
                    return [printed] if printed.curves else []
        source = local_source(path, "json" if is_json else "csv")
    return tables.read(source, request.mapping, request.encoding)


def _read(path: Path, request: Request) -> Iterator[tuple[Path, list[Imported]]]:
    """The runs at a path, by the file or folder that holds them."""
    if path.is_file():
        try:
            yield path, _read_file(path, request)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{path}: it is not laid out as its kind of file is ({error!r})."
            ) from None
        except InputError as error:
            raise error if str(path) in str(error) else InputError(f"{path}: {error}.") from None
    elif not path.is_dir():
        raise InputError(f"{path}: there is no such file or folder.")
    elif trackers.is_mlflow_run(path):
        yield path, trackers.read_mlflow_folder(path)
    else:
        children = sorted(path.iterdir())
        named = [child for child in children if child.name in _FOUND_IN_FOLDERS]
        if not named and (events := [child for child in children if "tfevents" in child.name]):
            yield path, [trackers.read_events(events)]
        for child in named or (c for c in children if c.is_dir() and not c.name.startswith(".")):
            yield from _read(child, request)


def _default_name(path: Path) -> str:
    """The file's stem, after as many of its folders as it takes to reach a telling name."""
    pieces = [path.name.split(".")[0] if path.is_file() else path.name, *reversed(path.parts[1:-1])]
    if "tfevents" in path.name or pieces[0] in ("trainer_state", "metrics"):
        pieces = pieces[1:] or pieces
    telling = next((i for i, piece in enumerate(pieces) if not _GENERIC.fullmatch(piece)), 0)
    return "/".join(reversed(pieces[: telling + 1]))


def _join_curves(found: list[tuple[Path, list[Imported]]]) -> None:
    """Give each run of a table the curves that another file has under its name."""
    rows = {run.name: run for _, some in found for run in some if run.name and not run.curves}
    for _, some in found:
        for run in [run for run in some if run.curves and run.name in rows]:
            row = rows.pop(str(run.name))
            config = run.settings.get("config", {}) | row.settings.get("config", {})
            row.settings = run.settings | row.settings | {"config": config}
            row.curves, row.notes = run.curves, row.notes + run.notes
            some[:] = [other for other in some if other is not run]


def _named(
    found: list[tuple[Path, list[Imported]]], name: str | None
) -> Iterator[tuple[str, Path, Imported]]:
    total, seen = sum(len(some) for _, some in found), Counter[str]()
    for path, some in found:
        for number, run in enumerate(some, 1):
            suffix = f"-{number}" if len(some) > 1 else ""
            own = " ".join((run.name or "").split()) or _default_name(path) + suffix
            seen[own] += 1
            own += f"#{seen[own]}" * (seen[own] > 1)
            yield (name if total == 1 else f"{name}/{own}") if name else own, path, run


def _facts(store: Store, run: Imported, request: Request) -> Facts:
    given, own = dict(request.given), dict(run.settings)
    mixture, label = given.pop("dataset", None), own.pop("dataset", None)
    if label and not mixture and pinning.held_out(store, str(label), "train"):
        mixture = str(label)
    elif label:
        own["config"] = {**own.get("config", {}), "dataset": label}
    has_loss = run.curves or any(key.endswith("_loss") for key in (*own, *given))
    base = {"status": "finished" if has_loss else "planned", **settings.stated(own)}
    flags = settings.stated(given)
    if "batch_tokens" in flags:
        base.pop("batch_sequences", None)
    return recording.described(
        store, settings.overlaid({}, base), flags, mixture, request.execution
    )


def _missing(facts: Facts, run: Imported) -> list[str]:
    batched = "batch_tokens" in facts or "batch_tokens" in run.curves
    known = {
        "--params": "params" in facts,
        "--params-kind": "params_kind" in facts or "params" not in facts,
        "--batch-tokens": batched or "tokens" in facts or "tokens" in run.curves,
        "--steps": not batched or "steps" in facts or "tokens" in facts or bool(run.curves),
        "--dataset": "datasets" in facts or "unique_tokens" in facts,
        "--eval-set": "eval_set" in facts,
    }
    return [flag for flag, is_known in known.items() if not is_known]


def _content(event: Event) -> Any:
    return {**event["facts"], "origin": None}, event["files"]


def import_runs(store: Store, paths: Sequence[str], request: Request) -> Outcome:
    """All the runs land in one record, or none does."""
    found = []
    for path in paths:
        here = list(_read(Path(path).expanduser().absolute(), request))
        if not any(run.curves or run.settings for _, some in here for run in some):
            raise InputError(
                f"{path}: no run was found in it. These are read: tables, trainer_state.json,"
                " TensorBoard, Lightning, W&B and MLflow records, and Megatron, nanoGPT and llm.c"
                " logs."
            )
        found += here
    _join_curves(found)
    named = list(_named(found, request.name))
    missing: Counter[str] = Counter()
    with store.writing():
        events = []
        for name, origin, run in named:
            recording.check_name(name)
            run.rename_curves(request.mapping)
            try:
                facts = {**_facts(store, run, request), "origin": settings.storable(origin)}
            except UsageError as error:
                raise InputError(f"{origin}, run {name!r}: {error}") from None
            missing.update(_missing(facts, run))
            looks = len(run.curves.get("test_loss", ())) or int("test_loss" in facts)
            event = runs.run_event(name, facts, runs.put_curves(store, run.curves))
            events.append((event, recording.test_access(store, name, facts, looks)))
        new: list[Event] = []

        def changes() -> list[Event]:
            known = runs.latest(store)
            new.clear()
            for event, uses in events:
                old = known.get(event["run"])
                if not old or _content(old) != _content(event):
                    _check_replaceable(store, old, event, request)
                    new.extend([event, *uses])
            return new

        store.journal.commit(changes)
    return Outcome(
        runs=[name for name, _, _ in named],
        added=sum(event["kind"] == "run" for event in new),
        values=sum(len(curve) for _, _, run in named for curve in run.curves.values()),
        missing=dict(missing),
        notes=list(dict.fromkeys(note for _, _, run in named for note in run.notes)),
    )


def _check_replaceable(store: Store, old: Event | None, new: Event, request: Request) -> None:
    """A run gives way to a new import of its own file, or if it was only planned."""
    recording.refuse_if_logging(store, old)
    if not old or request.replace or old["facts"]["status"] == "planned":
        return
    if old["facts"].get("origin") != new["facts"]["origin"]:
        raise LedgerError(
            f"There is already a run {new['run']!r}, from"
            f" {old['facts'].get('origin', 'elsewhere')}. Import under another --name, or pass"
            " --replace to correct it."
        )
