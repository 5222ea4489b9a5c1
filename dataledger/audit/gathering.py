"""From what `--against` and a suite file name to evaluation sets."""

import logging
import re
import tomllib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import Struct

from dataledger.audit.sets import FIELDS, EvalSet, from_files
from dataledger.audit.splits import Splits
from dataledger.errors import InputError, LedgerError
from dataledger.model.events import EvalSetEvent
from dataledger.readers import hub_datasets
from dataledger.readers.discovery import discover
from dataledger.readers.source import Source
from dataledger.settings.declaring import texts
from dataledger.settings.recipe import text_encoding
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import conformed
from dataledger.store.tables import get_table

log = logging.getLogger(__name__)


class Wanted(Struct, frozen=True, forbid_unknown_fields=True):
    """A set to audit. Without `fields` or `encoding`, the command's serve."""

    path: str
    name: str | None = None
    fields: list[str] | str = []
    encoding: str | None = None


class _Suite(Struct, forbid_unknown_fields=True):
    sets: list[Wanted | str]


def read_suite(path: Path) -> list[Wanted]:
    """A path that is relative is taken from the suite's own folder."""
    try:
        suite = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _Suite)
    except ValueError as error:
        raise InputError(
            f"{path}: a suite is TOML, with a [[sets]] table for each benchmark. It has"
            f' path = "...", and may have name, fields and encoding ({error}).'
        ) from None
    wanted = [Wanted(each) if isinstance(each, str) else each for each in suite.sets]
    for place, each in enumerate(wanted):
        local = path.parent / Path(each.path).expanduser()
        if "://" not in each.path and (local.exists() or re.search(r"[*?/]", each.path)):
            wanted[place] = msgspec.structs.replace(each, path=str(local))
    return wanted


def _frozen(store: Store, spec: str) -> EvalSet | None:
    for event in reversed(store.journal.events(EvalSetEvent)):
        named = spec in (event.eval_set, event.origin)
        if event.files and (named or (len(spec) >= 8 and event.sha256.startswith(spec))):
            return EvalSet(
                name=event.eval_set,
                items=event.items,
                table=conformed(get_table(store, event.files[0]), FIELDS),
                origin=event.origin,
                unchecked_fields=event.unchecked_fields,
                questions_sha256=event.questions_sha256,
            )
    return None


def _evaluation_splits(splits: Sequence[hub_datasets.HubSplit]) -> list[hub_datasets.HubSplit]:
    """Every split but train. A configuration with no other keeps its items there."""
    with_others = {each.config for each in splits if each.role != "train"}
    return [each for each in splits if each.role != "train" or each.config not in with_others]


def _fetched(source: Source) -> Source:
    with source.raw() as file:
        return replace(source, content=file.read())


def benchmarks(
    store: Store, spec: str | Source, fields: Sequence[str], encoding: str
) -> list[EvalSet]:
    """A hub dataset; a file, folder or glob; or a set frozen earlier, by name or hash."""
    if isinstance(spec, Source):
        return [from_files([spec], fields, encoding)]
    if on_hub := hub_datasets.splits_of(spec):
        return [
            replace(
                from_files(list(map(_fetched, s.files)), fields, encoding, s.origin), name=s.name
            )
            for s in _evaluation_splits(on_hub)
        ]
    if Path(spec).expanduser().exists() or re.search(r"[*?]|://", spec):
        with ExitStack() as copies:
            found = discover([spec], copies)
            for path, reason in found.skipped.items():
                log.warning("Not read (%s): %s", reason, path)
            return [from_files([source], fields, encoding) for source in found.sources]
    if frozen := _frozen(store, spec):
        log.warning("Using the ledger's copy of %s (%s).", frozen.name, frozen.sha256[:12])
        return [frozen]
    return []


def resolve(
    splits: Splits, spec: str | Source, fields: Sequence[str], encoding: str
) -> list[EvalSet]:
    """Some `benchmarks`, or else a REF."""
    if found := benchmarks(splits.store, spec, fields, encoding):
        return found
    try:
        ref = revisions.resolve(splits.store, str(spec))
    except LedgerError:
        raise InputError(f"{spec!r} is no file, dataset or frozen evaluation set.") from None
    if not (split := splits.whole(ref)):
        raise InputError(f"{ref} holds no document, so it cannot be audited.")
    return [split]


def of_suite(splits: Splits, wanted: Wanted, fields: Sequence[str], encoding: str) -> list[EvalSet]:
    chosen = texts(wanted.fields, "A suite's fields") or fields
    found = resolve(
        splits,
        wanted.path,
        chosen,
        text_encoding(wanted.encoding or encoding, "A suite's encoding"),
    )
    if not wanted.name:
        return found
    several = len(found) > 1
    return [replace(e, name=f"{wanted.name}/{e.name}" if several else wanted.name) for e in found]
