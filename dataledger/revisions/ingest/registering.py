"""What sets `register` apart from an ingest: the documents stay in the user's files."""

import itertools
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from dataledger import lazy
from dataledger.dedup.decide import Decided, decide
from dataledger.engine.executor import Executor
from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.constants import HELD_OUT, TAKEN_DOWN
from dataledger.model.manifest import Manifest, Pin, Ref
from dataledger.model.values import JsonObject
from dataledger.readers import remote
from dataledger.revisions.ingest.inputs import Input
from dataledger.settings.datasets import IngestSettings, RegisterSettings
from dataledger.settings.recipe import REGISTERING
from dataledger.staging import counting
from dataledger.staging.parts import Job, Part, numbered
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles

with lazy.imports():
    from dataledger.audit import auditing
    from dataledger.staging import window_sample
    from dataledger.store import user_files

log = logging.getLogger(__name__)


def as_ingest(settings: RegisterSettings) -> IngestSettings:
    if not (settings.name and settings.paths is not None):
        raise UsageError("Give the files and a name, as in `register tokens/ --name web`.")
    stated: JsonObject = settings.given() | {"pii": settings.pii}
    return IngestSettings(**stated, **REGISTERING)


def check(inputs: Sequence[Input], in_place: bool, before: Manifest | None) -> None:
    """Refuse what could not be read again, and an append of the other kind."""
    if before and before.is_registered != in_place:
        kind, command = ("registered", "register") if before.is_registered else ("stored", "ingest")
        raise UsageError(
            f"That dataset is {kind}, so add to it with `{command}` and {option('--append', True)}."
        )
    for file in (each.file for each in inputs if in_place):
        if file.copy:
            raise UsageError(
                f"{remote.shown(file.uri)} could not be read again. Register files on a disk, on S3"
                " or on the hub, or else ingest it."
            )
        query = remote.split_query(file.uri)[1] if remote.is_remote(file.uri) else ""
        if re.match(r"\w+://[^/]*@", file.uri) or re.search("key|secret|token|password", query):
            raise UsageError(
                "A registered file's address is recorded, so it may hold no credentials. Give them"
                " in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY."
            )


def share_tokenizer(
    store: Store, shard_files: ShardFiles, pin: Pin, before: Manifest | None
) -> None:
    """Workers that see only the --store need it there, whenever they read a token file."""
    if before and pin.revision != before.tokenizer.revision:
        raise LedgerError(f"An append must keep its parent's tokenizer ({before.tokenizer.name}).")
    if shard_files.location:
        tokenizers.share(store, pin, shard_files.folder)


def decide_in_train(executor: Executor, job: Job, parts: Sequence[Part]) -> Decided:
    """A held-out document is no duplicate, whatever train has. That is a leak, for the audit."""

    def is_held_out(part: Part) -> bool:
        if part.shard:
            return part.shard.split in HELD_OUT
        return part.files[0].label in job.held_out_inputs

    train = numbered(itertools.filterfalse(is_held_out, parts))
    is_new = any(not part.pinned for part in train)
    decided = decide(executor, job, train) if is_new else Decided(train)
    rows = sum(part.rows for part in train)
    held_out = [replace(p, first=rows + p.first) for p in numbered(filter(is_held_out, parts))]
    return replace(decided, parts=[*decided.parts, *held_out])


def note_places(store: Store, inputs: Sequence[Input]) -> None:
    user_files.note_places(store, [each.user_file for each in inputs])


def measure(store: Store, ref: Ref, executor: Executor, job: Job) -> None:
    """Find what its held-out files share with train, and sample its token windows."""
    if refused := revisions.manifest(store, ref.revision).removed.get(TAKEN_DOWN):
        log.warning("The files hold %d documents that a takedown refuses.", refused)
    tokenizers.share(store, job.tokenizer, job.scratch)
    auditing.audit_own_splits(store, ref, executor.execution)
    counter = counting.ShardCounter(job.shard_files, job.scratch, job.tokenizer)
    window_sample.take(store, [ref], executor, counter)
