"""The previews of `ingest` and of `derive`. Their files go in a temporary folder."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from dataledger.engine.executor import Executor
from dataledger.engine.start import started
from dataledger.errors import flag_of
from dataledger.execution import Execution
from dataledger.model.results import Preview
from dataledger.revisions.derive import selection
from dataledger.revisions.ingest.spec import IngestSpec, ingest_spec
from dataledger.revisions.preview import estimating
from dataledger.revisions.preview.units import MOST_BYTES, ShardUnit, Unit, file_units, spread
from dataledger.settings.datasets import DeriveSettings, IngestSettings
from dataledger.settings.recipe import Recipe
from dataledger.staging.blocklist import ledger_blocklist
from dataledger.staging.chains import share_chain
from dataledger.staging.parts import Job
from dataledger.staging.score_tables import SharedScores
from dataledger.steps.chain import Chain, chain_of
from dataledger.storage.folder import Folder
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles


@contextmanager
def _trial(
    store: Store, recipe: Recipe, tokenizer: str, chain: Chain, execution: Execution, size: float
) -> Iterator[tuple[Executor, Job]]:
    """It runs on this machine, whatever the engine."""
    with (
        started(replace(execution, engine="local"), size, estimating.__name__) as executor,
        tempfile.TemporaryDirectory(prefix="dataledger-") as path,
    ):
        folder = Folder(path)
        if pin := tokenizers.known(store, tokenizer):
            tokenizers.share(store, pin, folder)
        else:
            pin = tokenizers.pin(aside := Store(Path(path) / "ledger"), tokenizer)
            tokenizers.share(aside, pin, folder)
        yield (
            executor,
            Job(
                recipe,
                pin,
                ShardFiles.of(store),
                folder,
                share_chain(chain, folder),
                ledger_blocklist(store, folder),
            ),
        )


def preview_ingest(
    store: Store, settings: IngestSettings, sample: int, execution: Execution
) -> Preview:
    with ExitStack() as copies:
        return _preview_ingest(store, ingest_spec(store, settings, copies), sample, execution)


def _preview_ingest(store: Store, spec: IngestSpec, sample: int, execution: Execution) -> Preview:
    recipe, size = spec.recipe, sum(each.weight for each in spec.inputs)
    with _trial(store, recipe, spec.tokenizer, spec.chain, execution, size) as (executor, job):
        decoding = spec.decoding(job.tokenizer, job.scratch)
        units = file_units(spec.inputs, decoding)
        found = estimating.estimate(executor, job, units, sample, recipe.shares[0])
    unseen = {
        "--paragraphs": recipe.paragraphs,
        "--spans": recipe.spans,
        "the leaks of --holdout": recipe.holdout,
        "--held-out-tokens": recipe.held_out_tokens,
        "sites' robots.txt and tdmrep.json": any(
            e.holds_rules or e.file.reader == "warc" for e in spec.inputs
        ),
        "the parent's documents": spec.parent,
    }
    found.not_estimated.extend(name for name, applies in unseen.items() if applies)
    return found


def preview_derive(
    store: Store, settings: DeriveSettings, sample: int, execution: Execution
) -> Preview:
    """Its steps and its condition, on a sample of train."""
    parent, chain = (
        revisions.resolve(store, settings.ref),
        chain_of(settings.steps, settings.preset),
    )
    revisions.refuse_mixture(store, parent, "derive")
    manifest = revisions.manifest(store, parent.revision)
    shards, where = revisions.shards(store, parent.of("train")), settings.where
    failing = (
        selection.failing(store, parent, where, manifest.tokenizer, execution) if where else {}
    )
    sizes, recipe = [shard.text_bytes for shard in shards], Recipe.of(manifest.recipe)
    taken, chances = spread(sizes, max(2, len(sizes) * MOST_BYTES / max(sum(sizes), 1)))
    recipe = recipe if chain.has("rewrite") else replace(recipe, dedup="off", paragraphs=False)
    with _trial(store, recipe, manifest.tokenizer.revision, chain, execution, sum(sizes)) as (
        executor,
        job,
    ):
        scores, none = SharedScores.of(store, parent.revision, job.scratch), np.empty(0, np.int64)
        units: list[tuple[Unit, float]] = [
            (ShardUnit(shards[i], scores, failing.get(shards[i].sha256, none)), chance)
            for i, chance in zip(taken, chances, strict=True)
        ]
        found = estimating.estimate(executor, job, units, sample, 1)
    others = settings.given().keys() - {"ref", "name", "where", "steps", "preset"}
    found.not_estimated.extend(sorted(map(flag_of, others)))
    return found
