"""Commit: a revision's manifest, name and token count, in one journal record."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from dataledger import __version__
from dataledger.errors import LedgerError
from dataledger.pipeline.counting import PARAGRAPHS, count_event, stages
from dataledger.pipeline.write import Written
from dataledger.store import revisions
from dataledger.store.folder import FORMAT_VERSION, Store
from dataledger.store.journal import Event, now
from dataledger.store.tokenizers import Pin

_TOOLS = ("duckdb", "numba", "pyarrow", "tokenizers", "unicodedata2", "xxhash")


def manifest_of(facts: dict[str, Any], written: Written, pin: Pin) -> revisions.Manifest:
    """`facts` are what the command knows: the ids, the recipe, the inputs and its findings."""
    shards, tally = written
    counts = stages(tally)
    by_fate = tally.group_by("fate").aggregate([("documents", "sum")]).sort_by("fate").to_pylist()
    tools = {"dataledger": __version__, "python": platform.python_version()}
    return {
        "format_version": FORMAT_VERSION,
        "created_at": now(),
        **facts,
        "documents": counts["deduplicated"]["documents"],
        "removed": {
            r["fate"]: r["documents_sum"] for r in by_fate if r["fate"] not in (*counts, PARAGRAPHS)
        },
        "tokenizer": asdict(pin),
        "stages": counts,
        "shards": [asdict(shard) for shard in shards],
        "tools": tools | {name: version(name) for name in _TOOLS},
    }


def commit_revision(
    store: Store,
    name: str,
    manifest: revisions.Manifest,
    written: Written,
    *,
    job: str | None = None,
    extends: str | None = None,
) -> bool:
    """Add whatever of the revision, its name and its count the ledger lacks. False if nothing.

    With `extends`, the name must still mean that revision: an append must not undo another.
    """
    revision, pin = manifest["revision"], Pin(**manifest["tokenizer"])
    count = count_event(store, revision, pin, written[1])
    file = store.put("manifests", json.dumps(manifest, indent=1).encode(), "json")
    stored = {
        "kind": "revision",
        "revision": revision,
        "manifest": file,
        "job": job,
        "files": [file],
    }

    def lacking() -> list[Event]:
        if extends and revisions.resolve(store, name).revision not in (extends, revision):
            raise LedgerError(f"{name!r} got a new revision meanwhile. Run the command again.")
        return [
            *([] if revisions.holds(store, revision) else [stored]),
            *revisions.naming(store, name, revision),
            *([] if revisions.counted(store, revision, pin.revision) else [count]),
        ]

    return store.journal.commit(lacking)
