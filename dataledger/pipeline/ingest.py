"""Ingest: hash the inputs, scan, decide, write and commit."""

import itertools
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dataledger import __version__
from dataledger.errors import InputError
from dataledger.execution import Execution
from dataledger.pipeline import books, counting
from dataledger.pipeline.commit import commit_revision, manifest_of
from dataledger.pipeline.decide import decide
from dataledger.pipeline.executor import Executor, started
from dataledger.pipeline.inputs import Input, fingerprinted
from dataledger.pipeline.parts import Job, Part
from dataledger.pipeline.scan import read_options, scan
from dataledger.pipeline.write import write
from dataledger.recipe import Recipe
from dataledger.store import revisions, tokenizers
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.revisions import Ref
from dataledger.store.scratch import Scratch, scratch
from dataledger.store.shards import Shelf

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What a user asked of `ingest`. `skipped` holds the paths left unread, with the reasons."""

    name: str
    inputs: Sequence[Input]
    skipped: dict[str, str]
    recipe: Recipe
    tokenizer: str
    execution: Execution


@dataclass(frozen=True)
class Outcome:
    ref: Ref
    tokenizer: tokenizers.Pin
    added: bool
    seconds: dict[str, float]


def _numbered(parts: Sequence[Part]) -> list[Part]:
    firsts = itertools.accumulate((part.rows for part in parts), initial=0)
    return [replace(part, first=first) for part, first in zip(parts, firsts, strict=False)]


def _total(parts: Sequence[Part], fact: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part.facts[fact])
    return total


def _first_fault(inputs: Sequence[Input], parts: Sequence[Part]) -> str:
    uris = {each.sha256[:16]: each.file.uri for each in inputs}
    faults = (part.facts["fault"] for part in parts if part.facts["fault"])
    return next((f" The first fault: {uris[prefix]}: {cause}." for prefix, cause in faults), "")


def _scanned(executor: Executor, job: Job, inputs: Sequence[Input]) -> list[Part]:
    parts = scan(executor, job, inputs)
    if resumed := sum(bool(part.facts.get("resumed")) for part in parts):
        log.warning("Resumed: %d of %d parts were done by an earlier attempt.", resumed, len(parts))
    records = _total(parts, "records")
    empty = [each.file.uri for each in inputs if not records[each.sha256[:16]]]
    if not parts:
        raise InputError(f"There is no record in {', '.join(empty[:5])}, so no revision was made.")
    for uri in empty:
        log.warning("%s holds no record.", uri)
    return parts


def _build(
    executor: Executor, store: Store, request: Request, job: Job, work: Scratch, key: str
) -> tuple[str, bool]:
    """Do the work and commit it. Returns the revision id, and whether the ledger changed."""
    inputs = request.inputs
    counting.share_tokenizer(store, job.tokenizer, job.scratch)
    parts = _numbered(_scanned(executor, job, inputs))
    recipe, records = job.recipe.described(), _total(parts, "records")
    with books.opened(work.local, request.execution) as book:
        deduplication = decide(executor, job, parts, book)
        with executor.stage("identify"):
            header = {"parent": None, "recipe": recipe, "inputs": [i.sha256 for i in inputs]}
            revision = book.digest("row_hashes", header)
            content_digest = book.digest("contents", "contents")
        written = write(executor, job, parts, book)
    facts: dict[str, Any] = {
        "revision": revision,
        "parent": None,
        "operation": "ingest",
        "content_digest": content_digest,
        "recipe": recipe,
        "inputs": [each.described(records[each.sha256[:16]]) for each in inputs],
        "skipped_files": request.skipped,
        "text_fields": _total(parts, "text_fields"),
        "replaced_surrogates": _total(parts, "counts")["replaced_surrogates"],
        "deduplication": deduplication,
    }
    with executor.stage("commit"):
        manifest = manifest_of(facts, written, job.tokenizer)
        fault = _first_fault(inputs, parts)
        if not manifest["documents"]:
            removed = ", ".join(f"{n:,} {reason}" for reason, n in manifest["removed"].items())
            raise InputError(f"No document is left ({removed}), so no revision was made.{fault}")
        if fault:
            log.warning("Unreadable records: %d.%s", manifest["removed"]["unreadable"], fault)
        share = manifest["documents"] / manifest["stages"]["filtered"]["documents"]
        deduplication["rate"] = None if job.recipe.dedup == "off" else 1 - share
        return revision, commit_revision(store, request.name, manifest, written, job=key)


def ingest(store: Store, request: Request) -> Outcome:
    """Reaching a revision that the ledger holds does no work but to name it and count it."""
    revisions.check_name(request.name)
    for path, reason in request.skipped.items():
        log.warning("Not read (%s): %s", reason, path)
    recipe, size = request.recipe, sum(each.weight for each in request.inputs)
    with started(request.execution, size, "dataledger.pipeline.scan") as executor:
        with executor.stage("pin tokenizer"):
            pin = tokenizers.pin(store, request.tokenizer)
        inputs = fingerprinted(executor, request.inputs, read_options(recipe))
        key = sha256(canonical([recipe.described(), [each.identity for each in inputs]]))
        shelf = Shelf.of(store)
        with scratch(
            store, shelf, sha256(canonical([key, pin.revision, __version__]))[:32]
        ) as work:
            known = [event["revision"] for event in store.journal.events("revision", job=key)]
            if known and revisions.holds(store, revision := known[0]):
                added = not revisions.counted(store, revision, pin.revision)
                counting.ensure_count(store, Ref(revision, request.name), pin, request.execution)
                added |= store.journal.commit(
                    lambda: revisions.naming(store, request.name, revision)
                )
            else:
                job = Job(recipe, pin, shelf, work.shared)
                hashed = replace(request, inputs=inputs)
                revision, added = _build(executor, store, hashed, job, work, key)
    return Outcome(Ref(revision, request.name), pin, added, executor.seconds)
