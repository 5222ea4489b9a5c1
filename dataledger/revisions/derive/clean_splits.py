"""`derive --clean-splits`: a child that shares all of its parent's train shards."""

from dataledger.execution import Execution
from dataledger.model.constants import CONTAMINATED, LEAKS_TO_TRAIN
from dataledger.model.manifest import Derivation, Ref
from dataledger.revisions.derive.subset import Drop, Selection, write_child
from dataledger.settings.recipe import Recipe
from dataledger.splits import cleaning
from dataledger.staging.counting import counting_pass
from dataledger.staging.parts import Job
from dataledger.store import revisions
from dataledger.store.root import Store


def leaking_held_out(store: Store, ref: Ref, execution: Execution) -> Drop:
    """The rows of validation and test that train leaks."""
    manifest, shards = revisions.manifest(store, ref.revision), revisions.shards(store, ref)
    pin = manifest.tokenizer
    with counting_pass(store, shards, pin, execution, cleaning.__name__) as (executor, counter):
        job = Job(Recipe.of(manifest.recipe), pin, counter.shard_files, counter.scratch)
        return Drop(cleaning.leaking_rows(executor, job, shards), CONTAMINATED, LEAKS_TO_TRAIN)


def derive_clean_splits(store: Store, parent: Ref, name: str, execution: Execution) -> Ref:
    dropped = Selection([leaking_held_out(store, parent, execution)], Derivation(clean_splits=True))
    return write_child(store, parent, name, dropped, execution)
