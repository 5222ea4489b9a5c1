"""What a person wants to know of a revision, and of one document in it."""

import logging
import os
import re
from collections import Counter
from dataclasses import replace

import msgspec

from dataledger import lazy
from dataledger.errors import LedgerError, with_flags
from dataledger.execution import Execution
from dataledger.inspection.coverage import coverage, personal_data
from dataledger.inspection.differences import difference
from dataledger.model.constants import REPEATED_SPANS, SPLITS, TAKEN_DOWN
from dataledger.model.events import CountEvent
from dataledger.model.listings import (
    CutPassage,
    DepletedSource,
    FacetValue,
    Fate,
    Removal,
    StepCounts,
    StoredFate,
)
from dataledger.model.manifest import Cluster, Manifest, Pin, Ref, StepRecord
from dataledger.model.results import Diff, Distributions, InFiles, Summary
from dataledger.model.rows import OptOutRow
from dataledger.model.values import Json, JsonObject
from dataledger.query import Session, session
from dataledger.revisions.replay.recipe import render
from dataledger.settings.datasets import PathLike
from dataledger.store import audits, revisions, sources, tokenizers
from dataledger.store.root import Store

with lazy.imports():
    import polars as pl

    from dataledger.staging import counting
    from dataledger.steps.builtin import gopher
    from dataledger.store import shards as stored
    from dataledger.store import user_files

log = logging.getLogger(__name__)

_STAGES = ("raw", "filtered", "deduplicated", *SPLITS)
_SAMPLED_SHARDS = 16


def step_rows(steps: list[StepRecord]) -> list[StepCounts]:
    return msgspec.convert(list(map(msgspec.structs.asdict, steps)), list[StepCounts])


def _in_files(store: Store, lineages: list[list[Manifest]], pin: Pin) -> InFiles | None:
    if not (registered := [each[-1] for each in lineages if each[-1].is_registered]):
        return None
    train = documents = tokens = 0
    for manifest in registered:
        count = revisions.counted(store, manifest.revision, pin.revision)
        stages = count.stages if count else manifest.stages
        every, unique = stages["filtered"], stages["deduplicated"]
        train += stages["train"]["tokens"] or 0
        documents += every["documents"] - unique["documents"]
        tokens += (every["tokens"] or 0) - (unique["tokens"] or 0)
    refused = sum(each.removed.get(TAKEN_DOWN, 0) for each in registered)
    return InFiles(train + tokens, documents, tokens, refused)


def summarise(store: Store, sql: Session, ref: Ref, count: CountEvent) -> Summary:
    lineages = sources.of(store, ref).lineages()
    manifest, pin = revisions.manifest(store, ref.revision), count.tokenizer
    key = {"revision": ref.revision, "tokenizer": pin.revision}
    composition: dict[str, list[FacetValue]] = {}
    for row in sql.ask("summary.composition", **key):
        composition.setdefault(row["facet"], []).append(msgspec.convert(row, FacetValue))
    clusters = manifest.deduplication.clusters
    has_inherited = manifest.operation == "append" or "takedown" in (manifest.derivation or ())
    if has_inherited and revisions.holds(store, ref.revision):
        clusters = sql.typed(Cluster, "summary.clusters", revision=ref.revision)
    return Summary(
        name=ref.name,
        revision=ref.revision,
        parent=manifest.parent,
        documents=manifest.documents,
        unique_tokens=count.unique_tokens,
        unique_tokens_kind=manifest.unique_tokens_kind,
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        stages={stage: count.stages[stage] for stage in _STAGES},
        removed=sql.typed(Removal, "summary.removed", **key),
        clusters=clusters,
        depleted_sources=sql.typed(DepletedSource, "summary.depleted", **key),
        composition=composition,
        manifest=store.manifests.whole(revisions.manifest_file(store, ref.revision)),
        recipe_file=render(store, ref),
        coverage=coverage(store, sql, lineages),
        personal_data=personal_data(lineages),
        opt_outs=sql.typed(OptOutRow, "summary.opt_outs", revision=ref.revision),
        in_files=_in_files(store, lineages, pin),
        mixture=manifest.mixture,
        novel_tokens=revisions.novel_tokens(store, ref.revision, pin.revision),
        steps=step_rows(manifest.steps),
        split_audits=audits.of_own_splits(store, manifest),
        profile=revisions.profile(store, ref.revision),
    )


def summary_of(store: Store, ref: Ref, tokenizer_revision: str | None = None) -> Summary:
    if not (count := revisions.counted(store, ref.revision, tokenizer_revision)):
        raise LedgerError(f"{ref} has no count under that tokenizer. Run `dataledger count`.")
    with session(store) as sql:
        return summarise(store, sql, ref, count)


def show(store: Store, ref: Ref, tokenizer: PathLike | None) -> Summary:
    """The summary, with its distributions while the ledger holds the documents."""
    pin = tokenizers.pin(store, os.fspath(tokenizer), keep=False) if tokenizer else None
    shown = summary_of(store, ref, pin.revision if pin else None)
    if not revisions.holds(store, ref.revision):
        return shown
    files = revisions.manifest(store, ref.revision).user_files
    if problem := next(user_files.problems(store, files), None) if files else None:
        log.warning("%s", with_flags(problem))
        return shown
    with session(store) as sql:
        return replace(shown, distributions=distributions(store, sql, ref))


def why(store: Store, sql: Session, ref: Ref, document: str) -> list[Fate]:
    """What became of each record with this source_id, doc_id or doc_id prefix."""
    revisions.shards(store, ref)
    prefix = document.lower() if re.fullmatch("[0-9a-fA-F]{8,32}", document) else None
    revision: str | None = ref.revision
    while revision:
        found = sql.typed(StoredFate, "summary.why", revision=revision, id=document, prefix=prefix)
        if found:
            break
        revision = revisions.manifest(store, revision).parent
    else:
        raise LedgerError(f"{ref} has no record whose source_id or doc_id is {document!r}.")
    wanted = [row["kept_doc_id"] for row in found if row["kept_doc_id"]]
    homes = {row["detail"] if row["fate"] == "overlap" else revision for row in found if wanted}
    texts = [row for home in homes for row in sql.ask("summary.texts", revision=home, ids=wanted)]
    kept = {row["doc_id"]: row["text"] for row in texts}
    is_in_files = revisions.manifest(store, ref.revision).is_registered
    return [_fate(sql, row, kept.get(row["kept_doc_id"]), is_in_files) for row in found]


def _fate(sql: Session, stored: StoredFate, kept_text: str | None, is_in_files: bool) -> Fate:
    text = stored["text"]
    record = {"revision": stored["revision"], "source_id": stored["source_id"]}
    rewrites = sql.ask("summary.rewrites", **record)
    steps, before = next(((row["steps"], row["before"]) for row in rewrites), ([], None))
    return {
        **stored,
        "detail": "too little was left" if stored["fate"] == REPEATED_SPANS else stored["detail"],
        "is_in_files": is_in_files,
        "cuts": sql.typed(CutPassage, "summary.cuts", **record),
        "rewritten_by": steps,
        "rewrite": difference(before, text) if before and text else None,
        "kept_text": kept_text,
        "difference": difference(text, kept_text) if kept_text and text else None,
    }


def distributions(store: Store, sql: Session, ref: Ref) -> Distributions:
    """The lengths of all documents, and the quality rules on the first rows of some shards."""
    shards, verdicts = revisions.shards(store, ref), Counter[str]()
    for shard in shards[:: 1 + len(shards) // _SAMPLED_SHARDS]:
        for _, rows in stored.ShardFiles.of(store).read(
            shard, ["text", "language"], groups=slice(1)
        ):
            verdicts.update(rule or "pass" for rule in gopher.gopher(pl.DataFrame(rows)))
    [found] = sql.ask("summary.lengths", revision=ref.revision)
    names = ("least", "p10", "median", "p90", "p99", "most")
    lengths = dict(zip(names, [found["least"], *found["quantiles"], found["most"]], strict=True))
    return {"words": lengths, "quality_sample": dict(verdicts.most_common())}


def changed_settings(before: JsonObject, after: JsonObject) -> dict[str, list[Json]]:
    """The old and the new value of each setting that differs."""
    pairs = {name: [before.get(name), after.get(name)] for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def inputs_only_in(own: Manifest, other: Manifest) -> list[str]:
    """The URIs of the files that one revision read, and whose bytes the other did not."""
    uris = {each.sha256: each.uri for each in own.inputs}
    shared = {each.sha256 for each in other.inputs}
    return [uri for sha256, uri in uris.items() if sha256 not in shared]


def diff(store: Store, sql: Session, old: Ref, new: Ref, execution: Execution) -> Diff:
    """What changed from one revision to another, both under the first's tokenizer."""
    for ref in (old, new):
        revisions.shards(store, ref)
    manifests = [revisions.manifest(store, ref.revision) for ref in (old, new)]
    pin = manifests[0].tokenizer
    stages = [counting.stages_under(store, ref, pin, execution) for ref in (old, new)]
    documents = dict.fromkeys(("added", "removed", "moved", "same"), 0)
    for row in sql.ask("summary.changes", old=old.revision, new=new.revision):
        stayed = "same" if row["old"] == row["new"] else "moved"
        change = "removed" if not row["new"] else stayed if row["old"] else "added"
        documents[change] += row["documents"]
    before, after = (sources.of(store, ref).settings() for ref in (old, new))
    planned = {
        key.replace("tokens", "planned"): [before.get(key), after.get(key)]
        for key in before | after
        if key == "tokens" or key.endswith(": tokens")
    }
    shards = [{shard.sha256 for shard in manifest.shards} for manifest in manifests]
    return Diff(
        old=old.revision,
        new=new.revision,
        tokenizer=pin.name,
        documents=documents,
        tokens={stage: [each[stage]["tokens"] for each in stages] for stage in _STAGES} | planned,
        recipe=changed_settings(before, after),
        inputs_added=inputs_only_in(manifests[1], manifests[0]),
        inputs_removed=inputs_only_in(manifests[0], manifests[1]),
        shared_shards=len(shards[0] & shards[1]),
    )
