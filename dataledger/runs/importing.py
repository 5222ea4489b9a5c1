"""Import runs from files and folders. Importing the same again adds nothing."""

import importlib
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dataledger.errors import InputError, LedgerError, UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import Event, RunEvent, encoded
from dataledger.model.run import RunAccuracy, RunFacts, RunImport
from dataledger.model.tasks import task_of
from dataledger.model.values import Json, storable
from dataledger.readers.source import Source
from dataledger.runs import evaluations, pinning, recording
from dataledger.runs.facts import facts_of, overlaid
from dataledger.runs.importers import IMPORTERS
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.importers.log_formats import FORMATS
from dataledger.store import runs
from dataledger.store.catalogue.loss_rows import set_of_column
from dataledger.store.root import Store

log = logging.getLogger(__name__)
_GENERIC = re.compile(
    r"trainer_(?:state|log)|metrics|log|stdout|train|history|version_\d+|checkpoint-\d+|lightning_logs"
)


@dataclass(frozen=True)
class ImportSpec:
    """`name` is the run's, or a prefix for several. `mapping` gives the files' own column names."""

    name: str | None
    mapping: dict[str, str]
    encoding: str
    replace: bool
    given: Mapping[str, Json]
    execution: Execution


def _offered(path: Path, spec: ImportSpec) -> list[Imported] | None:
    """The runs that the first importer to know a file or a folder finds in it."""
    offer = LogFile(path, spec.encoding, spec.mapping)
    for name in IMPORTERS:
        importer = importlib.import_module(f"dataledger.runs.importers.{name}")
        read = getattr(importer, "read_folder" if path.is_dir() else "read", None)
        try:
            found: list[Imported] | None = read(offer) if read else None
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{path}: it is not laid out as its kind of file is ({error!r})."
            ) from None
        except InputError as error:
            raise (
                error if str(path) in str(error) else InputError(f"{path}: {error.message}.")
            ) from None
        if found is not None:
            return found
    return None


def _read(path: Path, spec: ImportSpec) -> Iterator[tuple[Path, list[Imported]]]:
    """The runs at a path, by the file or folder that holds them."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if (found := _offered(path, spec)) is not None:
        for origin, some in itertools.groupby(found, lambda run: run.origin or path):
            yield origin, list(some)
        return
    for child in sorted(path.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            yield from _read(child, spec)


def _last_checkpoints(
    found: list[tuple[Path, list[Imported]]],
) -> list[tuple[Path, list[Imported]]]:
    """Several checkpoints of one output folder, named one by one, are one run too."""
    by_run: dict[object, list[tuple[Path, list[Imported]]]] = {}
    for number, (path, some) in enumerate(found):
        is_checkpoint = re.fullmatch(r"checkpoint-\d+", path.parent.name) and len(some) == 1
        by_run.setdefault(path.parents[1] / path.name if is_checkpoint else number, []).append(
            (path, some)
        )
    return [
        (origin, max((some for _, some in group), key=lambda some: some[0].last_step))
        if isinstance(origin, Path) and len(group) > 1
        else group[0]
        for origin, group in by_run.items()
    ]


def _default_name(path: Path) -> str:
    """The file's stem, after as many of its folders as it takes to reach a telling name."""
    pieces = [path.name if path.is_dir() else path.name.split(".")[0], *reversed(path.parts[1:-1])]
    if "tfevents" in path.name or pieces[0] in ("trainer_state", "trainer_log", "metrics"):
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
            row.names_are_final = run.names_are_final or bool(row.facts or row.revision)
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


def _facts(store: Store, name: str, run: Imported, spec: ImportSpec) -> RunFacts:
    given, own = dict(spec.given), dict(run.settings)
    mixture, label = given.pop("dataset", None), own.pop("dataset", None)
    if label and not mixture and pinning.held_out(store, str(label), "train"):
        mixture = str(label)
    elif label:
        own["config"] = {**own.get("config", {}), "dataset": label}
    if run.revision and not mixture and pinning.held_out(store, run.revision, "train"):
        mixture = run.revision
        own.pop("unique_tokens", None)
    elif run.revision and not mixture:
        run.notes.append(
            "Left out: dataset and revision, where this ledger lacks them. D is declared."
        )
    if (batch := _steady_batch(run)) and not own.keys() & {"batch_tokens", "batch_sequences"}:
        own["batch_tokens"] = batch
    has_loss = run.curves or any(key.endswith(("_loss", "losses")) for key in (*own, *given))
    has_loss = has_loss or any(set_of_column(k) or task_of(k) for k in own.get("config", ()))
    stated, flags = facts_of(own), facts_of(given)
    is_short = run.stopped_short_of(stated.under(flags).planned_steps or 0)
    if is_short and stated.status in (None, "finished") and not run.facts:
        stated.status = "interrupted"
        run.notes.append("A run that stopped before its planned steps is `interrupted`.")
    base = RunFacts(status="finished" if has_loss else "planned", **run.facts).under(stated)
    if flags.batch_tokens:
        base.batch_sequences = None
    return recording.described(
        store, name, overlaid(RunFacts(), base), flags, mixture, spec.execution
    )


def _steady_batch(run: Imported) -> float | None:
    """B, if the logged totals of tokens are the same whole multiple of every step."""
    per_step = {tokens / step for step, tokens in run.curves.get("tokens", {}).items() if step}
    return next((b for b in per_step if len(per_step) == 1 and b.is_integer()), None)


def _missing(facts: RunFacts, run: Imported) -> list[str]:
    batched = facts.batch_tokens or "batch_tokens" in run.curves
    known = {
        "--params": facts.params,
        "--params-kind": facts.params_kind or not facts.params,
        "--batch-tokens": batched or facts.tokens or "tokens" in run.curves,
        "--steps": not batched or facts.steps is not None or facts.tokens or run.curves,
        "--dataset": facts.datasets or facts.unique_tokens,
        "--eval-set": facts.eval_set,
    }
    return [flag for flag, is_known in known.items() if not is_known]


def _content(event: RunEvent) -> object:
    return encoded(event.facts.but(origin=None, archived=None)), event.files


def _found_in(given: str | Source, spec: ImportSpec) -> list[tuple[Path, list[Imported]]]:
    """A program's own table is known by its name, and not by its temporary file."""
    if isinstance(given, str):
        return list(_read(Path(given).expanduser().absolute(), spec))
    return [(Path(given.uri), _offered(Path(str(given.copy)), spec) or [])]


def _scores_by_run(
    store: Store,
    scored: list[tuple[Path, Imported]],
    named: list[tuple[str, Path, Imported]],
    spec: ImportSpec,
) -> dict[str, list[RunAccuracy]]:
    """A model that is of no run yet is added to `named`, as a new one."""
    scores: dict[str, list[RunAccuracy]] = {}
    known = {*runs.latest(store), *(name for name, _, _ in named)}
    is_one_run = len(named) <= 1
    for origin, evaluation in scored:
        name = evaluations.run_of(evaluation.name or _default_name(origin), known)
        name = spec.name if spec.name and is_one_run else name
        scores.setdefault(name, []).extend(evaluation.accuracies)
        if name not in known:
            known.add(name)
            note = f"The scores are of no run that the ledger had, so {name!r} is a new one."
            named.append((name, origin, Imported(settings={"status": "finished"}, notes=[note])))
        elif spec.given and name not in (own for own, _, _ in named):
            raise UsageError(
                f"A results file only adds scores to {name!r}. Use `run amend` for the rest."
            )
    return scores


def import_runs(store: Store, paths: Sequence[str | Source], spec: ImportSpec) -> RunImport:
    """All the runs land in one record, or none does."""
    found = []
    for path in paths:
        here = _found_in(path, spec)
        if not any(
            run.curves or run.settings or run.accuracies for _, some in here for run in some
        ):
            raise InputError(
                f"{getattr(path, 'uri', path)}: no run was found in it. These are read:"
                " tables, trainer_state.json,"
                " TensorBoard, Lightning, W&B and MLflow records, lm-evaluation-harness's results,"
                " and the logs of the Trainer,"
                f" LLaMA-Factory, {', '.join(each.trainer for each in FORMATS)}."
            )
        found += here
    scored = [(path, run) for path, some in found for run in some if run.accuracies]
    found = _last_checkpoints([(path, some) for path, some in found if not some[0].accuracies])
    _join_curves(found)
    named = list(_named(found, spec.name))
    scores = _scores_by_run(store, scored, named, spec)
    missing: Counter[str] = Counter()
    with store.transaction() as store:
        events = []
        for name, origin, run in named:
            recording.check_name(name)
            run.rename_curves(spec.mapping)
            run.drop_impossible()
            try:
                facts = _facts(store, name, run, spec).but(origin=storable(origin))
            except UsageError as error:
                raise InputError(f"{origin}, run {name!r}: {error.message}") from None
            missing.update(_missing(facts, run))
            looks = len(run.curves.get("test_loss", ())) or int(facts.test_loss is not None)
            event = runs.run_event(name, facts, runs.put_curves(store, run.curves))
            events.append((event, recording.test_access(store, name, facts, looks)))
        new: list[Event] = []

        def changes() -> list[Event]:
            known = runs.latest(store)
            new.clear()
            imported = {event.run for event, _ in events}
            only_scored = [(known[name], list[Event]()) for name in scores if name not in imported]
            for own, uses in (*events, *only_scored):
                old = known.get(own.run)
                event = evaluations.with_scores(own, old, scores.get(own.run, []))
                if not old or _content(old) != _content(event):
                    _check_replaceable(store, old, event, spec)
                    new.extend([event, *uses])
            return new

        store.journal.commit(changes)
    return RunImport(
        runs=list(dict.fromkeys([*(name for name, _, _ in named), *scores])),
        added=sum(isinstance(event, RunEvent) for event in new),
        values=sum(len(curve) for _, _, run in named for curve in run.curves.values())
        + sum(map(len, scores.values())),
        missing=dict(missing),
        notes=list(dict.fromkeys(note for _, _, run in named for note in run.notes)),
    )


def _check_replaceable(store: Store, old: RunEvent | None, new: RunEvent, spec: ImportSpec) -> None:
    """A run gives way to a new import of its own file, or if it was only planned."""
    recording.refuse_if_logging(store, old)
    recording.refuse_if_archived(old)
    if not old or spec.replace or old.facts.status == "planned":
        return
    if old.facts.origin != new.facts.origin:
        raise LedgerError(
            f"There is already a run {new.run!r}, from"
            f" {old.facts.origin or 'elsewhere'}. Import under another {option('--name')}, or pass"
            f" {option('--replace', True)} to correct it."
        )
