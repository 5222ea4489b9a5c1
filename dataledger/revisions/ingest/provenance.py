"""Provenance that is given for a file after its revision was made."""

import logging
from collections.abc import Sequence

from dataledger.model.events import Event, InputNote, ProvenanceEvent
from dataledger.revisions.ingest.inputs import Input
from dataledger.store import revisions
from dataledger.store.root import Store

log = logging.getLogger(__name__)


def _over(note: InputNote, older: InputNote) -> InputNote:
    collected_at = note.collected_at or older.collected_at
    return InputNote(note.sha256, collected_at, note.permission or older.permission)


def _known(store: Store, revision: str) -> dict[str, InputNote]:
    lineage = revisions.lineage(store, revision)
    known = {
        i.sha256: InputNote(i.sha256, i.collected_at, i.permission) for i in lineage[-1].inputs
    }
    for event in store.journal.events(ProvenanceEvent):
        if any(manifest.revision == event.revision for manifest in lineage):
            known |= {note.sha256: _over(note, known[note.sha256]) for note in event.inputs}
    return known


def note_provenance(store: Store, revision: str, inputs: Sequence[Input]) -> None:
    """Record what the ledger does not yet say of the revision's inputs."""
    given = [InputNote(i.sha256, i.collected_at, i.permission) for i in inputs]
    given = [note for note in given if note.collected_at or note.permission]

    def events() -> list[Event]:
        known = _known(store, revision)
        new = [note for note in given if _over(note, known[note.sha256]) != known[note.sha256]]
        return [ProvenanceEvent(revision, new)] if new else []

    if given and store.journal.commit(events):
        log.warning("The ledger held these files; their new provenance is recorded in `inputs`.")
