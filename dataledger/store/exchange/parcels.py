"""A ledger's events as they travel: each with its author, and by default with no document text."""

import hashlib
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import pyarrow as pa
from msgspec.structs import replace

from dataledger.consumption import streams
from dataledger.errors import LedgerError
from dataledger.model.events import (
    AuditEvent,
    EvalSetEvent,
    Event,
    FitEvent,
    OriginRecord,
    RestoreEvent,
    RetireEvent,
    RevisionEvent,
    RunEvent,
    SpansEvent,
    TakedownEvent,
)
from dataledger.model.run import LIVE
from dataledger.storage import files
from dataledger.store import revisions, runs, seen
from dataledger.store.manifests import Manifests
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.store.tables import get_table, table_bytes

_TEXT_COLUMNS = ("evidence", "item_text")


@dataclass
class Parcel:
    """`held` are the revisions whose shards are among the files that `openers` opens."""

    events: list[Event] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    openers: dict[str, Callable[[], IO[bytes]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, kind: str, data: bytes, extension: str) -> str:
        name = f"{kind}/{files.sha256(data)}.{extension}"
        self.openers[name] = partial(io.BytesIO, data)
        return name

    def read(self, name: str) -> bytes:
        with self.openers[name]() as file:
            return file.read()

    @cached_property
    def manifests(self) -> Manifests:
        return Manifests(self.read)

    def needed(self, events: Iterable[Event], with_data: Iterable[RevisionEvent]) -> set[str]:
        """The events' files, the manifests that they rest on, and some revisions' documents."""
        names: set[str] = set()
        for event in events:
            if isinstance(event, RevisionEvent):
                for name in self.manifests.needed(event.manifest, names):
                    names.add(name)
            names.update(event.files)
        for event in with_data:
            names.update(file.name for file in self.manifests.get(event.manifest).data_files)
        return names


def thread_name(event: Event) -> tuple[str, str] | None:
    """What a later event of the same kind and name takes the place of."""
    if isinstance(event, RunEvent):
        return "run", event.run
    return ("fit", event.name) if isinstance(event, FitEvent) else None


def authored(store: Store) -> Iterator[tuple[Event, OriginRecord]]:
    """Every event with its origin. Copies of a ledger give the events that they share one key."""
    threads: dict[tuple[str, str], str] = {}
    for entry in store.journal.entries():
        for place, event in enumerate(entry.events):
            key = f"{entry.sha256[:32]}.{place}"
            own = OriginRecord(key, key, store.identity(), entry.user, entry.time)
            origin = event.origin_record or own
            if name := thread_name(event):
                origin = replace(origin, thread=threads.setdefault(name, origin.thread))
            yield event, origin


def _add_manifests(store: Store, file: str, parcel: Parcel, added: dict[str, str]) -> None:
    """They name no --store: another ledger's `gc` must not take that for its own."""
    for name in reversed(list(store.manifests.needed(file, added))):
        manifest, base = store.manifest(name), store.manifests.base(name)
        data = store.get(name)
        if store.manifests.addresses(name):
            shards = [replace(each, location=None) for each in manifest.shards]
            index = [replace(each, location=None) for each in manifest.index]
            local = replace(manifest, shards=shards, index=index)
            data = parcel.manifests.encoded(local, added[base] if base else None)
        added[name] = parcel.add("manifests", data, "json")


def _revision(
    store: Store, event: RevisionEvent, parcel: Parcel, with_data: bool, added: dict[str, str]
) -> Event:
    if with_data and revisions.holds(store, event.revision):
        parcel.held.append(event.revision)
        for file in store.manifest(event.manifest).data_files:
            if file.name not in parcel.openers:
                folder = ShardFiles.of(store).folder_of(file)
                parcel.openers[file.name] = partial(folder.open, file.name)
    _add_manifests(store, event.manifest, parcel, added)
    name = added[event.manifest]
    return replace(event, manifest=name, files=[name, *event.files[1:]])


def _without_text(store: Store, event: Event, parcel: Parcel) -> Event:
    match event:
        case AuditEvent():
            table = get_table(store, event.files[0])
            for name in _TEXT_COLUMNS:
                place = table.schema.get_field_index(name)
                table = table.set_column(place, name, pa.nulls(len(table), table[name].type))
            return replace(event, files=[parcel.add("tables", table_bytes(table), "parquet")])
        case SpansEvent():
            return replace(event, files=[event.files[0], parcel.add("tables", b"[]", "json")])
        case EvalSetEvent():
            return replace(event, files=[])
    return event


def _sealed(store: Store, event: RunEvent, origin: OriginRecord, parcel: Parcel) -> Event:
    """A run whose writer died, with its log so far. A longer log makes another key."""
    name = parcel.add("metrics", runs.log_bytes(store, event), "jsonl")
    origin = replace(origin, key=f"{origin.key}+{Path(name).stem[:16]}")
    facts = event.facts.but(status="interrupted")
    return replace(event, facts=facts, files=[name, *event.files], origin_record=origin)


def _with_all_seen(store: Store, event: RunEvent, parcel: Parcel) -> RunEvent:
    """A run with what its ranks saw, where that is not sealed."""
    if not any(runs.seen_folder(store, event.run).glob("*.rank")):
        return event
    name = parcel.add("metrics", streams.encode(seen.streams_of(store, event)), "seen")
    return replace(event, facts=event.facts.but(seen=name), files=[event.files[0], name])


def parcel_of(store: Store, with_data: bool) -> Parcel:
    """Retiring is each ledger's own affair, and a run that is being logged waits for its end."""
    store.require()
    parcel, latest, manifests = Parcel(), runs.latest(store), dict[str, str]()
    for stored, origin in authored(store):
        event = replace(stored, origin_record=origin)
        match event:
            case RetireEvent() | RestoreEvent():
                continue
            case RevisionEvent() if event.manifest != revisions.manifest_file(
                store, event.revision
            ):
                continue
            case RevisionEvent():
                event = _revision(store, event, parcel, with_data, manifests)
            case TakedownEvent():
                event = replace(event, replaced={}, files=event.files[:2])
            case RunEvent() if event.facts.status == LIVE:
                if stored is not latest.get(event.run):
                    continue
                if runs.is_logging(store, runs.log_key(event.run)):
                    parcel.notes.append(f"The run {event.run!r} is being logged, and is left out.")
                    continue
                event = _sealed(store, event, origin, parcel)
        if isinstance(event, RunEvent) and stored is latest[event.run]:
            event = _with_all_seen(store, event, parcel)
        event = event if with_data else _without_text(store, event, parcel)
        parcel.events.append(event)
        for name in event.files:
            parcel.openers.setdefault(name, partial(ShardFiles.of(store).folder.open, name))
    return parcel


def by_kind(events: Iterable[Event]) -> dict[str, int]:
    return dict(Counter(str(event.__struct_config__.tag) for event in events))


def copy_checked(parcel: Parcel, name: str, target: IO[bytes] | None, source: Path) -> int:
    """Copy one of its files, or only read it. Returns its size."""
    digest, size = hashlib.sha256(), 0
    with parcel.openers[name]() as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
            size += target.write(chunk) if target else len(chunk)
    if digest.hexdigest() != Path(name).stem:
        raise LedgerError(f"{name} in {source} is damaged. Nothing was changed.")
    return size
