"""Provenance that is given for a file after its revision was made."""

import logging
from collections.abc import Sequence

from dataledger.pipeline.inputs import Input
from dataledger.store import revisions
from dataledger.store.folder import Store
from dataledger.store.journal import Event

log = logging.getLogger(__name__)
_NOTED = ("collected_at", "permission")


def note_provenance(store: Store, revision: str, inputs: Sequence[Input]) -> bool:
    """Record what the ledger does not yet say of the revision's inputs. False if nothing."""
    given = [each for each in inputs if any(getattr(each, name) for name in _NOTED)]

    def events() -> list[Event]:
        known = {each["sha256"]: each for each in revisions.manifest(store, revision)["inputs"]}
        lineage = {manifest["revision"] for manifest in revisions.lineage(store, revision)}
        for earlier in store.journal.events("provenance"):
            for note in earlier["inputs"] if earlier["revision"] in lineage else ():
                known[note["sha256"]] |= note
        notes = []
        for each in given:
            stated = {name: getattr(each, name) for name in _NOTED if getattr(each, name)}
            if not stated.items() <= known[each.sha256].items():
                notes.append({"sha256": each.sha256, **stated})
        return [{"kind": "provenance", "revision": revision, "inputs": notes}] if notes else []

    noted = bool(given) and store.journal.commit(events)
    if noted:
        log.warning("The ledger held these files; their new provenance is recorded in `inputs`.")
    return noted
