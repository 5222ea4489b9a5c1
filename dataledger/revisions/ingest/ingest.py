"""Ingest: hash the inputs, and make their revision unless the ledger holds it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from dataledger import lazy
from dataledger.engine.executor import SHUFFLES, Executor
from dataledger.engine.start import INLINE_BYTES, started
from dataledger.execution import Execution
from dataledger.model.constants import HELD_OUT
from dataledger.model.events import RevisionEvent, TakedownEvent
from dataledger.model.manifest import Manifest, Pin, Ref
from dataledger.readers import remote
from dataledger.revisions.ingest import registering
from dataledger.revisions.ingest.attempt import Attempt
from dataledger.revisions.ingest.inputs import Fingerprinting, Input, Reading, fingerprinted, keyed
from dataledger.revisions.ingest.provenance import note_provenance
from dataledger.revisions.ingest.scan import scan
from dataledger.revisions.ingest.spec import IngestSpec, ingest_spec
from dataledger.settings.datasets import IngestSettings
from dataledger.settings.recipe import RULES
from dataledger.staging import counting
from dataledger.staging.blocklist import ledger_blocklist
from dataledger.staging.chains import share_chain
from dataledger.staging.parts import Job
from dataledger.storage.files import canonical, sha256
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.scratch import scratch
from dataledger.store.shards import ShardFiles
from dataledger.version import __version__

with lazy.imports():
    from dataledger.audit import auditing
    from dataledger.store.catalogue import generations

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingested:
    """`seconds` has the time of each stage."""

    ref: Ref
    tokenizer: Pin
    seconds: dict[str, float]


def _new_inputs(spec: IngestSpec, inputs: list[Input], before: Manifest | None) -> list[Input]:
    """The readings that the parent lacks, with their keys."""
    inherited = before.inputs if before else []

    def key(reading: Reading, uri: str) -> tuple[Reading, str]:
        """A registered copy under another name is one more file that a trainer reads."""
        return reading, PurePosixPath(remote.shown(uri)).name if spec.recipe.in_place else ""

    known, new = {key(Reading.of(each), each.uri): each for each in inherited}, []
    for each in inputs:
        if not (old := known.get(key(each.reading, each.file.uri))):
            new.append(each)
            continue
        log.warning("%s is already in %s, and is not read again.", each.file.uri, spec.parent)
        for name in ("source", "license", "url"):
            if getattr(each, name) not in (None, getattr(old, name)):
                log.warning("Its documents keep their %s. Ingest it afresh to change that.", name)
    return keyed(new, inherited)


def _held_out_inputs(spec: IngestSpec, before: Manifest | None) -> tuple[str, ...]:
    every = (*(before.inputs if before else ()), *spec.inputs)
    return tuple(each.label for each in every if each.own_split in HELD_OUT)


def _shard_files(store: Store, spec: IngestSpec, before: Manifest | None) -> ShardFiles:
    """New shards go to the --store, else beside the parent's."""
    if spec.location:
        return ShardFiles.within(store, spec.location)
    return ShardFiles.of(store, before.shards[0].location if before else None)


def _name_held(store: Store, ref: Ref, job: Job, execution: Execution) -> None:
    """Name and count a revision that the ledger holds."""
    location = job.shard_files.location
    if location and all(shard.location != location for shard in revisions.shards(store, ref)):
        log.warning("The ledger holds this revision elsewhere; it is not copied to the --store.")
    counting.ensure_count(store, ref, job.tokenizer, execution)
    revisions.give_name(store, ref.name, ref.revision)


def _job_key(store: Store, spec: IngestSpec) -> str:
    """What was asked, so that asking again needs no work."""
    parent = spec.parent.revision if spec.parent else None
    takedowns = [event.takedown_id for event in store.journal.events(TakedownEvent)]
    identities = [each.identity for each in spec.inputs]
    asked = [parent, spec.recipe.described(), RULES, identities]
    return sha256(canonical([*asked, *filter(None, [spec.chain.key, *takedowns])]))


def _prepare_catalogue(store: Store) -> None:
    if not generations.current(store):
        generations.blank()


def _executor(
    spec: IngestSpec, before: Manifest | None, execution: Execution
) -> AbstractContextManager[Executor]:
    """A small append mostly reads its parent, for which threads serve."""
    size = sum(each.weight for each in spec.inputs)
    inherited = sum(shard.text_bytes for shard in before.shards) if before else 0
    is_plain = not (spec.recipe.paragraphs or spec.recipe.spans or spec.chain)
    threads = size < 2 * INLINE_BYTES and inherited and is_plain
    return started(execution, size + inherited, None if threads else scan.__module__)


def _ingest(
    store: Store, spec: IngestSpec, before: Manifest | None, executor: Executor
) -> tuple[Ref, Pin]:
    """Reaching a revision that the ledger holds does no work but to name it and count it."""
    with executor.stage("pin tokenizer"):
        pin = tokenizers.pin(store, spec.tokenizer)
    shard_files = _shard_files(store, spec, before)
    with scratch(store, shard_files) as downloads:
        tokenizers.share(store, pin, downloads)
        how = Fingerprinting(downloads, spec.decoding(pin, downloads), spec.recipe.in_place)
        inputs = fingerprinted(executor, spec.inputs, how)
        if how.in_place:
            registering.share_tokenizer(store, shard_files, pin, before)
            registering.note_places(store, inputs)
            shard_files = ShardFiles.of(store, shard_files.location)
        spec = replace(spec, inputs=_new_inputs(spec, inputs, before))
        key = _job_key(store, spec)
        attempt = sha256(canonical([key, pin.revision, shard_files.location, __version__]))[:32]
        with scratch(store, shard_files, attempt) as work:
            (work / SHUFFLES).clear()
            chain, blocklist = share_chain(spec.chain, work), ledger_blocklist(store, work)
            held_out = _held_out_inputs(spec, before)
            job = Job(spec.recipe, pin, shard_files, work, chain, blocklist, held_out)
            known = [event.revision for event in store.journal.events(RevisionEvent, job=key)]
            revision = before.revision if before and not spec.inputs else next(iter(known), "")
            if revisions.holds(store, revision):
                _name_held(store, made := Ref(revision, spec.name), job, executor.execution)
            else:
                made = Attempt(store, spec, executor, job, before).run(key)
            if how.in_place:
                registering.measure(store, made, executor, job)
    note_provenance(store, made.revision, inputs)
    if spec.holdout:
        auditing.audit_own_splits(store, made, executor.execution)
    return made, pin


def ingest(store: Store, settings: IngestSettings, execution: Execution) -> Ingested:
    """The catalogue is worked on `aside`. If that fails, the next query tries again."""
    with ExitStack() as stack:
        spec = ingest_spec(store, settings, stack)
        for path, reason in spec.skipped.items():
            log.warning("Not read (%s): %s", reason, path)
        before = revisions.manifest(store, spec.parent.revision) if spec.parent else None
        aside = stack.enter_context(ThreadPoolExecutor(1))
        executor = stack.enter_context(_executor(spec, before, execution))
        aside.submit(_prepare_catalogue, store)
        store.require_writable()
        if not store.exists:  # A tokenizer that cannot be had must leave no empty ledger behind.
            tokenizers.pin(store, spec.tokenizer, keep=False)
        with store.transaction() as changing:
            made, pin = _ingest(changing, spec, before, executor)
        aside.submit(lambda: generations.refresh(store))
    return Ingested(made, pin, {cost.stage: cost.seconds for cost in executor.costs})
