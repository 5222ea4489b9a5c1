"""Pull: copy the files that new events need, and then commit all the events in one record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dataledger.errors import InputError, UsageError
from dataledger.model.events import Event, RetireEvent, RevisionEvent
from dataledger.model.results import Transfer
from dataledger.storage import files
from dataledger.store.exchange import bundles
from dataledger.store.exchange.merging import Merge
from dataledger.store.exchange.parcels import Parcel, by_kind, copy_checked, parcel_of
from dataledger.store.root import Store


@contextmanager
def _parcel_at(store: Store, source: Path, with_data: bool) -> Iterator[Parcel]:
    if source.is_file():
        with bundles.opened(source) as parcel:
            yield parcel
        return
    nested = source / ".dataledger"
    other = Store(nested if nested.is_dir() else source)
    if not other.exists:
        raise InputError(f"There is no ledger or bundle at {source}.")
    if other.root == store.root:
        raise UsageError(f"{source} is this ledger itself.")
    with other.writing():  # So that its `gc` waits.
        yield parcel_of(other, with_data)


def pull(store: Store, source: Path, with_data: bool) -> Transfer:
    store.require_writable()
    sizes, merges = dict[str, int](), list[Merge]()

    def copy(parcel: Parcel, name: str) -> None:
        target = store.root / name
        if not target.exists():
            with files.draft(target.parent) as draft:
                with draft.open("wb") as file:
                    sizes[name] = copy_checked(parcel, name, file, source)
                files.publish(draft, target)

    with _parcel_at(store, source, with_data) as parcel, store.writing():

        def events() -> list[Event]:
            merges.append(merge := Merge(store, parcel, with_data))
            for name in sorted(parcel.needed(merge.events, merge.wanted)):
                copy(parcel, name)
            return merge.events

        store.journal.commit(events)
    merge, notes = merges[-1], parcel.notes
    if with_data and not parcel.held and any(isinstance(e, RevisionEvent) for e in parcel.events):
        notes.append(f"{source} has no shards to take. `bundle --with-data` puts them in.")
    taken = [event for event in merge.events if not isinstance(event, RetireEvent)]
    return Transfer(
        path=source,
        records=by_kind(taken),
        files=len(sizes),
        bytes=sum(sizes.values()),
        with_data=with_data,
        renamed={kind: names for kind, names in merge.renamed.items() if names and taken},
        notes=notes,
    )
