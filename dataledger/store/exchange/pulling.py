"""Pull: copy the files that new events need, and then commit all the events in one record."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from dataledger import lazy
from dataledger.errors import InputError, UsageError
from dataledger.model.constants import SHORT_ID
from dataledger.model.events import Event, RetireEvent, RevisionEvent, TakedownEvent
from dataledger.model.results import Transfer
from dataledger.storage import files
from dataledger.store.exchange import bundles
from dataledger.store.exchange.merging import Merge
from dataledger.store.exchange.parcels import Parcel, by_kind, copy_checked, parcel_of
from dataledger.store.root import Store

with lazy.imports():
    from pyarrow import parquet

    from dataledger.text import hosts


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


def _withhold_refused(store: Store, parcel: Parcel) -> None:
    """A revision that has pages of a domain which was taken down comes without its documents."""
    events = (*store.journal.events(TakedownEvent), *parcel.events)
    domains = {domain for e in events if isinstance(e, TakedownEvent) for domain in e.domains}

    @cache
    def refused_pages(shard: str) -> int:
        with parcel.openers[f"shards/{shard}"]() as stream, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            batches = parquet.ParquetFile(copy).iter_batches(columns=["url"])
            return sum(int(hosts.on_domains(batch["url"], domains).sum()) for batch in batches)

    for event in Merge(store, parcel, with_data=True).wanted if domains else ():
        shards = parcel.manifests.get(event.manifest).shards
        if count := sum(refused_pages(shard.name) for shard in shards):
            parcel.held.remove(event.revision)
            parcel.notes.append(
                f"The documents of {event.revision[:SHORT_ID]} were not taken: {count:,} are from a"
                " domain that was taken down. Take it down in the other ledger, and pull again."
            )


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
        has_shards = bool(parcel.held)
        if with_data:
            _withhold_refused(store, parcel)

        def events() -> list[Event]:
            merges.append(merge := Merge(store, parcel, with_data))
            for name in sorted(parcel.needed(merge.events, merge.wanted)):
                copy(parcel, name)
            return merge.events

        store.journal.commit(events)
    merge, notes = merges[-1], parcel.notes
    if with_data and not has_shards and any(isinstance(e, RevisionEvent) for e in parcel.events):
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
