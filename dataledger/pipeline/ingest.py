"""Ingest: hash the inputs, scan, decide, write and commit."""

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
from dataledger.pipeline.executor import INLINE_BYTES, Executor, started
from dataledger.pipeline.inputs import Input, fingerprinted
from dataledger.pipeline.paragraphs import cut_paragraphs
from dataledger.pipeline.parts import Job, Part, numbered
from dataledger.pipeline.provenance import note_provenance
from dataledger.pipeline.request import Request
from dataledger.pipeline.scan import adopt, scan
from dataledger.pipeline.write import Written, merged, write
from dataledger.recipe import RULES
from dataledger.store import revisions, tokenizers
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.revisions import REMOVED, Ref, Shard
from dataledger.store.scratch import Scratch, scratch
from dataledger.store.shards import Shelf
from dataledger.text import language

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    ref: Ref
    tokenizer: tokenizers.Pin
    added: bool
    seconds: dict[str, float]


def _rules() -> dict[str, int | None]:
    """Each rule's version; None for one that cannot be applied on this machine."""
    return {**RULES, "language": RULES["language"] if language.MODEL else None}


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


@dataclass(frozen=True)
class _Run:
    """One attempt at an ingest. `before` is the parent's manifest, and `key` names the job."""

    store: Store
    request: Request
    executor: Executor
    job: Job
    work: Scratch
    key: str
    before: revisions.Manifest

    def _shards(self) -> list[Shard]:
        parent = self.request.parent
        return revisions.shards(self.store, parent, removed=True) if parent else []

    def _facts(self, parts: Sequence[Part]) -> dict[str, Any]:
        """What the scan found, added to what the parent's did."""
        records, counts, before = _total(parts, "records"), _total(parts, "counts"), self.before
        pii = Counter({key[4:]: n for key, n in counts.items() if key.startswith("pii.")})
        inputs = [each.described(records[each.sha256[:16]]) for each in self.request.inputs]
        return {
            "operation": "append" if before else "ingest",
            "rules": _rules(),
            "inputs": before.get("inputs", []) + inputs,
            "inherited_inputs": len(before.get("inputs", ())),
            "skipped_files": self.request.skipped,
            "text_fields": _total(parts, "text_fields") + Counter(before.get("text_fields")),
            "replaced_surrogates": counts["replaced_surrogates"]
            + before.get("replaced_surrogates", 0),
            "pii": None if self.job.recipe.pii == "off" else pii + Counter(before.get("pii")),
        }

    def _decide_and_write(self, new: Sequence[Part]) -> tuple[dict[str, Any], Written]:
        executor, job = self.executor, self.job
        adopted = adopt(executor, job, [s for s in self._shards() if s.split != REMOVED])
        parts = numbered([*adopted, *new])
        named = {"parent": self.before.get("revision"), "recipe": job.recipe.described()}
        with books.opened(self.work.local, executor.execution) as book:
            deduplication = decide(executor, job, parts, book)
            if job.recipe.paragraphs:
                parts = cut_paragraphs(executor, job, parts, book, self.work.local)
            with executor.stage("identify"):
                header = named | {"inputs": [each.sha256 for each in self.request.inputs]}
                ids = {
                    "revision": book.digest("row_hashes", header),
                    "content_digest": book.digest("contents", "contents"),
                }
            written = write(executor, job, [part for part in parts if not part.pinned], book)
        if parent := self.request.parent:
            place = (job.shelf, job.scratch)
            tally = counting.tally_of(
                executor, self.store, place, job.tokenizer, parent, self._shards()
            )
            written = merged([(self._shards(), tally), written])
        return {**ids, **named, "deduplication": deduplication}, written

    def build(self) -> tuple[str, bool]:
        """Do the work and commit it. Returns the revision id, and whether the ledger changed."""
        request, job = self.request, self.job
        counting.share_tokenizer(self.store, job.tokenizer, job.scratch)
        parts = _scanned(self.executor, job, request.inputs)
        facts, written = self._decide_and_write(parts)
        with self.executor.stage("commit"):
            manifest = manifest_of(facts | self._facts(parts), written, job.tokenizer)
            fault = _first_fault(request.inputs, parts)
            if not manifest["documents"]:
                removed = ", ".join(f"{n:,} {reason}" for reason, n in manifest["removed"].items())
                raise InputError(
                    f"No document is left ({removed}), so no revision was made.{fault}"
                )
            if fault:
                log.warning("Unreadable records: %d.%s", manifest["removed"]["unreadable"], fault)
            share = manifest["documents"] / manifest["stages"]["filtered"]["documents"]
            facts["deduplication"]["rate"] = None if job.recipe.dedup == "off" else 1 - share
            extends = facts["parent"] if request.append else None
            return facts["revision"], commit_revision(
                self.store, request.name, manifest, written, job=self.key, extends=extends
            )


def _new_inputs(request: Request, inputs: list[Input], before: revisions.Manifest) -> list[Input]:
    known = {each["sha256"]: each for each in before.get("inputs", ())}
    for each in (each for each in inputs if each.sha256 in known):
        log.warning("%s is already in %s, and is not read again.", each.file.uri, request.parent)
        for name in ("source", "license", "url"):
            if getattr(each, name) not in (None, known[each.sha256][name]):
                log.warning("Its documents keep their %s. Ingest it afresh to change that.", name)
    return [each for each in inputs if each.sha256 not in known]


def _shelf(store: Store, request: Request, before: revisions.Manifest) -> Shelf:
    """New shards go to the --store, else beside the parent's."""
    if request.store:
        return Shelf.within(store, request.store)
    return Shelf.of(store, before["shards"][0]["store"] if before else None)


def _name_held(store: Store, ref: Ref, pin: tokenizers.Pin, shelf: Shelf, how: Execution) -> bool:
    """Name and count a revision that the ledger holds. False if it had both."""
    if shelf.store and all(shard.store != shelf.store for shard in revisions.shards(store, ref)):
        log.warning("The ledger holds this revision elsewhere; it is not copied to the --store.")
    added = not revisions.counted(store, ref.revision, pin.revision)
    counting.ensure_count(store, ref, pin, how)
    return store.journal.commit(lambda: revisions.naming(store, ref.name, ref.revision)) or added


def ingest(store: Store, request: Request, execution: Execution) -> Outcome:
    """Reaching a revision that the ledger holds does no work but to name it and count it."""
    for path, reason in request.skipped.items():
        log.warning("Not read (%s): %s", reason, path)
    name, recipe, size = request.name, request.recipe, sum(each.weight for each in request.inputs)
    before = revisions.manifest(store, request.parent.revision) if request.parent else {}
    inherited = sum(shard["text_bytes"] for shard in before.get("shards", ()))
    threads = size < 2 * INLINE_BYTES and inherited and not recipe.paragraphs
    with started(execution, size + inherited, None if threads else scan.__module__) as executor:
        with executor.stage("pin tokenizer"):
            pin = tokenizers.pin(store, request.tokenizer)
        shelf = _shelf(store, request, before)
        inputs = fingerprinted(executor, request.inputs)
        request = replace(request, inputs=_new_inputs(request, inputs, before))
        identities = [each.identity for each in request.inputs]
        key = sha256(canonical([before.get("revision"), recipe.described(), _rules(), identities]))
        attempt = sha256(canonical([key, pin.revision, shelf.store, __version__]))[:32]
        with scratch(store, shelf, attempt) as work:
            known = [event["revision"] for event in store.journal.events("revision", job=key)]
            revision = next(iter(known), "") if request.inputs else before["revision"]
            if revisions.holds(store, revision):
                added = _name_held(store, Ref(revision, name), pin, shelf, execution)
            else:
                job = Job(recipe, pin, shelf, work.shared)
                revision, added = _Run(store, request, executor, job, work, key, before).build()
            added = note_provenance(store, revision, inputs) or added
    return Outcome(Ref(revision, name), pin, added, executor.seconds)
