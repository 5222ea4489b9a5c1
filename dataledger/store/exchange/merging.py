"""Which of a parcel's events a ledger lacks, and under what names they go in."""

import dataclasses
import itertools
import re
from collections import defaultdict

from msgspec.structs import replace

from dataledger.errors import InputError
from dataledger.model.events import (
    AuditEvent,
    CountEvent,
    EvalSetEvent,
    Event,
    FitEvent,
    NameEvent,
    OriginRecord,
    OverlapEvent,
    PredictionEvent,
    ProvenanceEvent,
    RestoreEvent,
    RetireEvent,
    RevisionEvent,
    RunEvent,
    ScoresEvent,
    SpansEvent,
    SplitTextsEvent,
    WindowsEvent,
    encoded,
)
from dataledger.model.run import LIVE
from dataledger.storage import files
from dataledger.store import revisions
from dataledger.store.exchange.parcels import Parcel, authored, thread_name
from dataledger.store.root import Store


def _identity(event: Event) -> object:
    """What two ledgers may each have found out for themselves. None if it has no such twin."""
    match event:
        case CountEvent():
            return "count", event.revision, event.tokenizer.revision
        case SpansEvent():
            return "spans", event.revision, event.tokenizer.revision, event.window
        case WindowsEvent():
            return "windows", *event.revisions, event.tokenizer_revision
        case AuditEvent():
            return "audit", event.audit_id
        case EvalSetEvent():
            return "eval_set", event.eval_set, event.sha256
        case ScoresEvent() | SplitTextsEvent() | OverlapEvent() | ProvenanceEvent():
            return _content(event)
    return None


def _content(event: Event) -> bytes:
    if isinstance(event, RunEvent):
        event = replace(event, facts=event.facts.but(origin=None))
    return files.canonical(encoded(replace(event, origin_record=None)))


def _origin(event: Event) -> OriginRecord:
    if not event.origin_record:
        raise InputError("A record of the bundle names no author. Nothing was changed.")
    return event.origin_record


def _spare_name(name: str, origin: OriginRecord, taken: set[str]) -> str:
    stem = name + "~" + re.sub(r"[^\w.-]", "", origin.user)
    names = itertools.chain([stem], (f"{stem}{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)


class Merge:
    """`events` is what to commit, and `wanted` the revisions whose shards must come with it."""

    def __init__(self, store: Store, parcel: Parcel, with_data: bool) -> None:
        self._store, self._parcel, self._with_data = store, parcel, with_data
        self._own = [replace(event, origin_record=origin) for event, origin in authored(store)]
        self._keys = {_origin(event).key for event in self._own}
        self._twins = {_identity(event) for event in self._own} - {None}
        self._native = {origin.key for event, origin in authored(store) if not event.origin_record}
        self.renamed: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.events: list[Event] = []
        self.wanted: list[RevisionEvent] = []
        self._name_datasets()
        self._name_threads()
        for event in parcel.events:
            if isinstance(event, RevisionEvent):
                self._take_revision(event)
            elif self._is_new(event):
                self.events.append(self._under_local_names(event))
                self._twins |= {_identity(event)} - {None}
        self._keep_newer()

    def _name_datasets(self) -> None:
        """A name moves on only if all that it means here is in the other ledger's past."""
        mine, theirs = defaultdict[str, list[str]](list), defaultdict[str, list[NameEvent]](list)
        for named in self._store.journal.events(NameEvent):
            mine[named.name].append(named.revision)
        for event in self._parcel.events:
            if isinstance(event, NameEvent):
                theirs[event.name].append(event)
        for name, history in theirs.items():
            past = [event.revision for event in history]
            new = [event for event in history if _origin(event).key not in self._keys]
            new = [event for event in new if event.revision not in mine[name]]
            blocked = {other for other, meant in mine.items() if meant and meant[-1] not in past}
            if new and name in blocked:
                self.renamed["dataset"][name] = _spare_name(
                    name, _origin(new[-1]), {*theirs, *blocked}
                )
            local = self.renamed["dataset"].get(name, name)
            self._keys |= {_origin(e).key for e in history if e.revision in mine[local]}

    def _name_threads(self) -> None:
        """Two runs of one name are one run if they began as one, or if they say the same."""
        local, contents = {}, defaultdict(set)
        for event in self._own:
            if name := thread_name(event):
                local[_origin(event).thread] = name[1]
                contents[name].add(_content(event))
        theirs: defaultdict[tuple[str, str], list[Event]] = defaultdict(list)
        for event in self._parcel.events:
            if name := thread_name(event):
                theirs[name].append(event)
        taken = {*contents, *theirs}
        for (kind, given), history in theirs.items():
            origin, known = _origin(history[0]), contents.get((kind, given))
            same = [event for event in history if known and _content(event) in known]
            self._keys |= {_origin(event).key for event in same if origin.thread not in local}
            chosen = local.get(origin.thread, given)
            if known and not same and origin.thread not in local:
                names = {other for own, other in taken if own == kind}
                chosen = _spare_name(given, origin, names)
                taken.add((kind, chosen))
            if chosen != given:
                self.renamed[kind][given] = chosen

    def _is_new(self, event: Event) -> bool:
        key = _origin(event).key
        is_known = key in self._keys or key.partition("+")[0] in self._native
        return not is_known and _identity(event) not in self._twins

    def _take_revision(self, event: RevisionEvent) -> None:
        store, revision = self._store, event.revision
        is_known = bool(store.journal.events(RevisionEvent, revision=revision))
        if is_known and revisions.taken_down(store, revision):
            return
        if (
            self._with_data
            and revision in self._parcel.held
            and not revisions.holds(store, revision)
        ):
            self.wanted.append(event)
            manifests = store.journal.events(RevisionEvent, revision=revision)
            if not is_known or manifests[-1].manifest != event.manifest:
                self.events.append(event)
            if store.journal.events(RetireEvent, manifest=event.manifest):
                self.events.append(RestoreEvent(revision, event.manifest))
        elif not is_known:
            self.events += [event, RetireEvent(revision, event.manifest, absent=True)]

    def _under_local_names(self, event: Event) -> Event:
        def local(kind: str, name: str) -> str:
            return self.renamed[kind].get(name, name)

        match event:
            case NameEvent():
                return replace(event, name=local("dataset", event.name))
            case RunEvent():
                parent = event.facts.parent_run and local("run", event.facts.parent_run)
                facts = event.facts.but(parent_run=parent)
                return replace(event, run=local("run", event.run), facts=facts)
            case PredictionEvent():
                return replace(event, run=local("run", event.run), law=local("fit", event.law))
            case FitEvent():
                name, used = local("fit", event.name), [local("run", run) for run in event.fit.runs]
                fit = dataclasses.replace(event.fit, name=name, runs=used)
                return replace(event, name=name, fit=fit)
        return event

    def _keep_newer(self) -> None:
        """Where both ledgers corrected a run or a fit, the later stands, and history has both."""
        mine = {thread_name(event): event for event in self._own}
        for name, event in {thread_name(event): event for event in self.events}.items():
            own = mine.get(name)
            is_live = isinstance(own, RunEvent) and own.facts.status == LIVE
            if name and own and (is_live or _origin(own).time > _origin(event).time):
                self.events.append(own)
