"""The files of what a run's ranks saw, and of the samples that those are compared with.

Each rank keeps one file up to date. Once the run is finished they are sealed into one.
"""

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from dataledger.consumption import attempts, streams
from dataledger.consumption.reference import Reference
from dataledger.consumption.streams import Stream
from dataledger.model.events import Event, RunEvent, WindowsEvent
from dataledger.model.run import RunFacts
from dataledger.storage import files
from dataledger.store import runs
from dataledger.store.root import Store

WATCH_LIST = "watch-list"
"""The file from which ranks learn the windows to watch for: its sample's name, a line, hashes."""


def streams_of(store: Store, event: RunEvent) -> list[Stream]:
    """Sealed or not. A rank's file that a power cut has emptied is passed over."""
    stored = [streams.decode(store.get(event.facts.seen))] if event.facts.seen else []
    for path in runs.seen_folder(store, event.run).glob("*.rank"):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            stored.append(streams.decode(path.read_bytes()))
    return streams.combined(each for own in stored for each in own)


def trained_on(store: Store, event: RunEvent, log: runs.Log) -> attempts.Trained | None:
    """What the run's final model was trained on, if that was measured."""
    facts, own = event.facts, streams_of(store, event) if log.attempts else []
    is_finished = facts.status == "finished"
    return attempts.trained(
        own, log.attempts, facts.devices, facts.batch_tokens, is_finished=is_finished
    )


def _is_any_open(own: Path) -> bool:
    for path in own.glob("*.lock"):
        with files.locked(path, shared=True, wait=False) as is_free:
            if not is_free:
                return True
    return False


def seal(store: Store, name: str) -> None:
    """Commit the ranks' files as one, if the run and every rank have finished."""
    own = runs.seen_folder(store, name)
    if not own.exists() or _is_any_open(own):
        return

    def sealed() -> list[Event]:
        latest, ranks = runs.latest(store).get(name), len(list(own.glob("*.rank")))
        if not latest or latest.facts.status != "finished" or ranks < (latest.facts.devices or 1):
            return []
        file = store.put("metrics", streams.encode(streams_of(store, latest)), "seen")
        return [runs.run_event(name, latest.facts.but(seen=file), latest.files[0])]

    with store.writing(), files.locked(store.lock_path(own.name), wait=False) as is_ours:
        if is_ours and store.journal.commit(sealed):
            shutil.rmtree(own, ignore_errors=True)


def reference_file(store: Store, facts: RunFacts) -> str | None:
    """The file of the sample of a run's data, if that has been taken."""
    key = {"revisions": facts.read_revisions, "tokenizer_revision": facts.tokenizer_revision}
    return next((event.files[0] for event in store.journal.events(WindowsEvent, **key)), None)


def reference(store: Store, file: str) -> Reference:
    return msgspec.msgpack.decode(store.get(file), type=Reference)


def share_watch_list(store: Store, name: str, facts: RunFacts) -> bool:
    """Give the ranks the windows to watch for. False if the run's data has no sample yet."""
    if (file := reference_file(store, facts)) and runs.seen_folder(store, name).exists():
        hashes = reference(store, file).listed().tobytes()
        files.overwrite(runs.seen_folder(store, name) / WATCH_LIST, file.encode() + b"\n" + hashes)
    return bool(file)
