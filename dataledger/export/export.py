"""An export: its files, the side file that describes them, and its record in the ledger."""

import json
import shutil
import uuid
from pathlib import Path

from dataledger.cards import writing as cards
from dataledger.errors import LedgerError, UsageError, option
from dataledger.execution import Execution
from dataledger.export import drawing, formats, splits
from dataledger.export.contents import Contents, Writer, total
from dataledger.export.splits import ExportJob
from dataledger.model.constants import SIDE_FILE, SPLITS
from dataledger.model.events import AccessEvent, Drawn, ExportEvent
from dataledger.model.manifest import Pin
from dataledger.model.results import Export
from dataledger.model.values import storable
from dataledger.query import session
from dataledger.settings.datasets import ExportSettings
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.storage import files
from dataledger.store import revisions, sources, tallies, tokenizers
from dataledger.store.root import Store
from dataledger.store.sources import Revision
from dataledger.store.tables import put_table
from dataledger.version import __version__


def _job(settings: ExportSettings, counter: ShardCounter, folder: Path) -> ExportJob:
    dtype, ending = None, []
    if settings.format in ("bin", "megatron") or settings.context_length:
        eod = tokenizers.end_token(counter.pin) if settings.eod is None else settings.eod
        dtype = formats.id_type(settings.format, counter.tokenizer.vocab_size)
        ending = [] if eod == "none" else [counter.tokenizer.end_of_document(eod)]
    if (
        settings.format == "bin"
        and (dtype := settings.dtype or dtype) != "uint16"
        and not settings.dtype
    ):
        raise UsageError(
            "This vocabulary needs ids of 32 bits, and nanoGPT would read those as noise. Change"
            f" np.uint16 in its get_batch, and pass {option('--dtype', 'uint32')}."
        )
    seed = settings.seed if settings.shuffle else None
    return ExportJob(counter, settings.format, folder, dtype, ending, seed, settings.context_length)


def _described(store: Store, writer: Writer, contents: Contents) -> Export:
    """Write the side file and, for Parquet, the card."""
    job, revision, pin = writer.job, writer.revision, writer.job.counter.pin
    facts = Export(
        name=revision.ref.name,
        revision=revision.ref.revision,
        format=job.format,
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        hub_commit=pin.hub_commit,
        vocab_size=job.counter.tokenizer.vocab_size,
        dtype=job.dtype,
        eod=next(iter(job.ending), None),
        shuffle_seed=job.seed,
        tokens=sum(each["tokens"] for each in contents.splits.values()),
        splits=contents.splits,
        dataledger=__version__,
        export_id="",
        context_length=job.context_length,
    )
    facts["export_id"] = files.sha256(files.canonical(facts))[:16]
    if job.format == "megatron":
        facts["megatron_arguments"] = contents.megatron_arguments
    if contents.parts:
        facts["parts"] = contents.parts
    if contents.blend:
        facts["blend"] = contents.blend
    (job.out / SIDE_FILE).write_text(json.dumps(facts, indent=1) + "\n")
    if job.format == "parquet" and not contents.blend:
        with session(store) as sql:
            (job.out / "README.md").write_text(cards.of_export(store, sql, facts), "utf-8")
    return facts


def _drawn(store: Store, writer: Writer, contents: Contents) -> Drawn | None:
    tokenizer, shards = writer.job.counter.pin.revision, writer.revision.shards()
    if contents.blend:
        whole = counting.part_counts(writer.tally, shards)
        return Drawn(
            tokenizer, {}, whole, put_table(store, tallies.by_part(writer.tally, shards)), None
        )
    if not (train := contents.drawings.get(SPLITS[0])):
        return None
    held_out = contents.drawings.get("validation")
    validation = total(held_out.distinct.values()) if held_out else None
    ids = (writer.job.counter.scratch.read(drawing.ids_file(shard)) for shard in train.shards)
    documents = [store.put("tables", data, "parquet") for data in ids]
    tally = put_table(store, train.tally)
    return Drawn(tokenizer, train.written, train.distinct, tally, validation, documents)


def _record(store: Store, writer: Writer, contents: Contents, facts: Export, out: Path) -> None:
    train, drawn = contents.train, _drawn(store, writer, contents)
    made = train.indexes if train else []
    index = [store.put("tables", folder.read(name), "parquet") for folder, name in made]
    event = ExportEvent(
        export_id=facts["export_id"],
        revision=facts["revision"],
        name=facts["name"],
        path=storable(out),
        format=facts["format"],
        tokens=facts["tokens"],
        context_length=facts["context_length"],
        index_starts=train.starts if train and index else [],
        drawn=drawn,
        left_out=train.left_out if train else 0,
        files=[*index, *([drawn.tally, *drawn.documents] if drawn else [])],
    )
    store.journal.commit(lambda: [] if event in store.journal.events(ExportEvent) else [event])


def _tokenizer(store: Store, revision: Revision, settings: ExportSettings) -> Pin:
    pin, manifest = (
        tokenizers.chosen(store, revision.ref.revision, settings.tokenizer),
        revision.manifest,
    )
    if settings.by_part and (revision.ref.split or not manifest.mixture):
        raise UsageError(f"{option('--by-part')} takes a whole mixture.")
    if manifest.mixture and pin.revision != manifest.tokenizer.revision:
        raise UsageError(
            f"{revision.ref} was planned in the tokens of {manifest.tokenizer.name}. Make it again"
            " with `dataledger mix --tokenizer`."
        )
    return pin


def _refuse_opted_out(revision: Revision) -> None:
    """Refuse to export registered files in which some pages opt out of training.

    An ingest keeps such pages only if it is told to. `register` always leaves them in the files.
    """
    for *_, dataset in revision.lineages():
        if dataset.is_registered and (pages := sum(each.kept for each in dataset.opt_outs)):
            raise LedgerError(
                f"{revision.ref} draws on registered files in which {pages:,} pages opt out of"
                f" training. `dataledger derive {dataset.revision[:12]} --name NAME` stores a copy"
                " without them. Export that, or mix it in their place."
            )


def _write(store: Store, settings: ExportSettings, folder: Path, execution: Execution) -> Export:
    revision = sources.of(store, ref := revisions.resolve(store, settings.ref))
    if not (shards := revision.shards()):
        raise LedgerError(f"{ref} holds no document.")
    _refuse_opted_out(revision)
    pin = _tokenizer(store, revision, settings)
    counting.ensure_count(store, ref, pin, execution)
    with counting.counting_pass(store, shards, pin, execution, splits.__name__) as (
        executor,
        counter,
    ):
        tally = counting.tally_of(executor, store, counter, ref, shards)
        writer = Writer(executor, _job(settings, counter, folder), revision, tally)
        folder.mkdir(parents=True)
        contents = writer.by_part() if settings.by_part else writer.whole()
        facts = _described(store, writer, contents)
        if store.writable:
            _record(store, writer, contents, facts, settings.out)
    if "test" in facts["splits"]:
        use = AccessEvent.of(f"{ref.name}:test", f"export to {settings.out}", ref)
        revisions.log_access(store, [use])
    return facts


def export(store: Store, settings: ExportSettings, execution: Execution) -> Export:
    """The folder appears whole or not at all, and only once a takedown would know of it."""
    store.require()
    store.refuse_inside(out := settings.out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise LedgerError(f"{out} is not an empty folder. Name a new one.")
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with store.transaction() as changing:
            facts = _write(changing, settings, draft, execution)
        draft.replace(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return facts
