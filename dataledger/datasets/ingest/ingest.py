"""Ingest: hash the inputs, scan, decide, write and commit."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dataledger.datasets import counting
from dataledger.datasets.blocklist import ledger_blocklist
from dataledger.datasets.chains import share_chain
from dataledger.datasets.commit import commit_revision, manifest_of
from dataledger.datasets.dedup.across import adopt
from dataledger.datasets.dedup.decide import decide
from dataledger.datasets.dedup.keys import key_tables
from dataledger.datasets.dedup.paragraphs import cut_paragraphs
from dataledger.datasets.ingest.inputs import Input, fingerprinted
from dataledger.datasets.ingest.provenance import note_provenance
from dataledger.datasets.ingest.scan import Scanned, parts_of, scan
from dataledger.datasets.ingest.spec import IngestSpec
from dataledger.datasets.parts import Job, inherited_records, numbered, of_shards
from dataledger.datasets.spans.cutting import cut_spans
from dataledger.datasets.spans.repeats import Search
from dataledger.datasets.write import Written, merged, write
from dataledger.engine.executor import Executor
from dataledger.engine.start import INLINE_BYTES, started
from dataledger.errors import InputError
from dataledger.execution import Execution
from dataledger.model.constants import REMOVED, SPAN_WINDOW
from dataledger.model.events import RevisionEvent, TakedownEvent
from dataledger.model.manifest import Deduplication, Lineage, Manifest, Pin, Ref, Shard
from dataledger.recipe import RULES
from dataledger.steps.chain import with_counts
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.version import __version__

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingested:
    """`added` is whether the ledger changed, and `seconds` the time of each stage."""

    ref: Ref
    tokenizer: Pin
    added: bool
    seconds: dict[str, float]


def _total(counts: Iterable[Mapping[str, int] | None]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total


def _first_fault(inputs: Sequence[Input], scanned: Sequence[Scanned]) -> str:
    uris = {each.sha256[:16]: each.file.uri for each in inputs}
    faults = (each.fault for each in scanned if each.fault)
    return next((f" The first fault: {uris[prefix]}: {cause}." for prefix, cause in faults), "")


def _scanned(executor: Executor, job: Job, inputs: Sequence[Input]) -> list[Scanned]:
    scanned = scan(executor, job, inputs)
    if resumed := sum(each.resumed for each in scanned):
        log.warning(
            "Resumed: %d of %d parts were done by an earlier attempt.", resumed, len(scanned)
        )
    records = _total(each.records for each in scanned)
    empty = [each.file.uri for each in inputs if not records[each.sha256[:16]]]
    if not scanned:
        raise InputError(f"There is no record in {', '.join(empty[:5])}, so no revision was made.")
    for uri in empty:
        log.warning("%s holds no record.", uri)
    return scanned


@dataclass(frozen=True)
class _Decided:
    revision: str
    content_digest: str
    deduplication: Deduplication
    written: Written


@dataclass(frozen=True)
class _Attempt:
    """`before` is the parent's manifest, and `spill` a folder for the driver's own files."""

    store: Store
    spec: IngestSpec
    executor: Executor
    job: Job
    spill: Path
    before: Manifest | None

    def _held_out_shards(self) -> list[Shard]:
        """Those that --holdout brings. An append has them from its parent."""
        if self.before or not self.spec.holdout:
            return []
        return revisions.manifest(self.store, self.spec.holdout.revision).held_out_shards

    def _decide_and_write(self, scanned: Sequence[Scanned]) -> _Decided:
        executor, job, parent = self.executor, self.job, self.spec.parent
        inherited = revisions.shards(self.store, parent, removed=True) if parent else []
        kept = [
            replace(p, pinned=True) for p in of_shards(s for s in inherited if s.split != REMOVED)
        ]
        adopted = (
            executor.map("read signatures", adopt, [(job, p, "") for p in kept]) if kept else []
        )
        parts = numbered([*adopted, *parts_of(job, scanned)])
        holdout = self.spec.holdout
        held_out = self._held_out_shards()
        if holdout:
            from dataledger.datasets.holdout import without_leaks

            parts = without_leaks(self.store, holdout, executor, job, parts)
        header = {
            "parent": parent and parent.revision,
            "recipe": job.recipe.described(),
            "inputs": [each.sha256 for each in self.spec.inputs],
        }
        with key_tables(self.spill, executor.execution) as keys:
            deduplication = decide(executor, job, parts, keys)
            if job.recipe.paragraphs:
                parts = cut_paragraphs(executor, job, parts, keys, self.spill)
            if job.recipe.spans:
                parts = cut_spans(executor, Search(job, SPAN_WINDOW, {}), parts, keys)
            if job.recipe.clean_splits and not (parent or holdout):
                from dataledger.datasets.clean_splits import remove_leaking

                remove_leaking(executor, job, parts, keys)
            with executor.stage("identify"):
                deduplication = msgspec.structs.replace(
                    deduplication, clusters=keys.largest_clusters()
                )
                keys.load("records", inherited_records(job.shard_files, held_out))
                revision = keys.digest("row_hashes", header)
                content_digest = keys.digest("contents", "contents")
            written = write(executor, job, [part for part in parts if not part.pinned], keys)
        counter = counting.ShardCounter(job.shard_files, job.scratch, job.tokenizer)
        for owner, shards in ((parent, inherited), (holdout, held_out)):
            if owner and shards:
                tally = counting.tally_of(executor, self.store, counter, owner, shards)
                written = merged([Written(shards, tally), written])
        return _Decided(revision, content_digest, deduplication, written)

    def _lineage(self, scanned: Sequence[Scanned], decided: _Decided) -> Lineage:
        """What the scan found, added to what the parent's did."""
        before, recipe = self.before, self.job.recipe
        records, found = _total(s.records for s in scanned), _total(s.found for s in scanned)
        pii = {key.removeprefix("pii."): n for key, n in found.items() if key.startswith("pii.")}
        inherited = before.inputs if before else []
        stages = counting.stages(decided.written.tally)
        kept = stages["deduplicated"]["documents"] / max(stages["filtered"]["documents"], 1)
        rate = None if recipe.dedup == "off" else 1 - kept
        text_fields = [*(s.text_fields for s in scanned), before.text_fields if before else None]
        surrogates = found["replaced_surrogates"] + ((before and before.replaced_surrogates) or 0)
        return Lineage(
            revision=decided.revision,
            content_digest=decided.content_digest,
            parent=before.revision if before else None,
            operation="append" if before else "ingest",
            recipe=recipe.described(),
            deduplication=msgspec.structs.replace(decided.deduplication, rate=rate),
            inputs=inherited + [i.described(records[i.sha256[:16]]) for i in self.spec.inputs],
            text_fields=dict(_total(text_fields)),
            pii=None
            if recipe.pii == "off"
            else dict(_total([pii, before.pii if before else None])),
            rules=RULES,
            inherited_inputs=len(inherited),
            skipped_files=self.spec.skipped,
            replaced_surrogates=surrogates,
            steps=with_counts(self.spec.chain.records, found),
        )

    def run(self, job_key: str) -> tuple[str, bool]:
        """Do the work and commit it. Returns the revision id, and whether the ledger changed."""
        spec, job = self.spec, self.job
        counting.share_tokenizer(self.store, job.tokenizer, job.scratch)
        scanned = _scanned(self.executor, job, spec.inputs)
        decided = self._decide_and_write(scanned)
        with self.executor.stage("commit"):
            manifest = manifest_of(self._lineage(scanned, decided), decided.written, job.tokenizer)
            fault = _first_fault(spec.inputs, scanned)
            if not manifest.documents:
                removed = ", ".join(f"{n:,} {reason}" for reason, n in manifest.removed.items())
                raise InputError(
                    f"No document is left ({removed}), so no revision was made.{fault}"
                )
            if fault:
                log.warning("Unreadable records: %d.%s", manifest.removed["unreadable"], fault)
            extends = manifest.parent if spec.append else None
            return manifest.revision, commit_revision(
                self.store,
                spec.name,
                manifest,
                decided.written,
                job.scratch,
                job=job_key,
                extends=extends,
            )


def _new_inputs(spec: IngestSpec, inputs: list[Input], before: Manifest | None) -> list[Input]:
    known = {each.sha256: each for each in before.inputs} if before else {}
    for each in (each for each in inputs if each.sha256 in known):
        log.warning("%s is already in %s, and is not read again.", each.file.uri, spec.parent)
        for name in ("source", "license", "url"):
            if getattr(each, name) not in (None, getattr(known[each.sha256], name)):
                log.warning("Its documents keep their %s. Ingest it afresh to change that.", name)
    return [each for each in inputs if each.sha256 not in known]


def _shard_files(store: Store, spec: IngestSpec, before: Manifest | None) -> ShardFiles:
    """New shards go to the --store, else beside the parent's."""
    if spec.location:
        return ShardFiles.within(store, spec.location)
    return ShardFiles.of(store, before.shards[0].location if before else None)


def _name_held(store: Store, ref: Ref, job: Job, execution: Execution) -> bool:
    """Name and count a revision that the ledger holds. False if it had both."""
    location = job.shard_files.location
    if location and all(shard.location != location for shard in revisions.shards(store, ref)):
        log.warning("The ledger holds this revision elsewhere; it is not copied to the --store.")
    added = not revisions.counted(store, ref.revision, job.tokenizer.revision)
    counting.ensure_count(store, ref, job.tokenizer, execution)
    return store.journal.commit(lambda: revisions.naming(store, ref.name, ref.revision)) or added


def ingest(store: Store, spec: IngestSpec, execution: Execution) -> Ingested:
    """Reaching a revision that the ledger holds does no work but to name it and count it."""
    for path, reason in spec.skipped.items():
        log.warning("Not read (%s): %s", reason, path)
    parent = spec.parent.revision if spec.parent else None
    before = revisions.manifest(store, parent) if parent else None
    size = sum(each.weight for each in spec.inputs)
    inherited = sum(shard.text_bytes for shard in before.shards) if before else 0
    threads = (
        size < 2 * INLINE_BYTES
        and inherited
        and not (spec.recipe.paragraphs or spec.recipe.spans or spec.chain)
    )
    with started(execution, size + inherited, None if threads else scan.__module__) as executor:
        with executor.stage("pin tokenizer"):
            pin = tokenizers.pin(store, spec.tokenizer)
        shard_files = _shard_files(store, spec, before)
        inputs = fingerprinted(executor, spec.inputs)
        spec = replace(spec, inputs=_new_inputs(spec, inputs, before))
        takedowns = [event.takedown_id for event in store.journal.events(TakedownEvent)]
        identities = [each.identity for each in spec.inputs]
        key = sha256(
            canonical(
                [
                    parent,
                    spec.recipe.described(),
                    RULES,
                    identities,
                    *filter(None, [spec.chain.key, *takedowns]),
                ]
            )
        )
        attempt = sha256(canonical([key, pin.revision, shard_files.location, __version__]))[:32]
        with scratch(store, shard_files, attempt) as work:
            job = Job(
                spec.recipe,
                pin,
                shard_files,
                work.shared,
                share_chain(spec.chain, work.shared),
                ledger_blocklist(store, work.shared),
            )
            known = [event.revision for event in store.journal.events(RevisionEvent, job=key)]
            revision = next(iter(known), "") if spec.inputs else str(parent)
            if revisions.holds(store, revision):
                added = _name_held(store, Ref(revision, spec.name), job, execution)
            else:
                revision, added = _Attempt(store, spec, executor, job, work.local, before).run(key)
            added = note_provenance(store, revision, inputs) or added
    return Ingested(Ref(revision, spec.name), pin, added, executor.seconds)
