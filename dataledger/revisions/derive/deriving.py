"""`derive`: a chain of children, one for each kind of change. The name goes to the last."""

from dataclasses import replace
from typing import NamedTuple

from dataledger import lazy
from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.model.manifest import Pin, Ref, StepRecord, several
from dataledger.revisions.derive.selection import select
from dataledger.settings.datasets import DeriveSettings
from dataledger.staging.counting import ensure_count
from dataledger.steps.chain import Chain, chain_of
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.audit import auditing
    from dataledger.revisions.derive import clean_splits, restaging, stored_copy


class Derived(NamedTuple):
    """`steps` have the counts of the link that ran them."""

    ref: Ref
    tokenizer: Pin
    steps: list[StepRecord]


def _check(store: Store, parent: Ref, settings: DeriveSettings, chain: Chain) -> None:
    revisions.refuse_mixture(store, parent, "derive")
    changes = settings.selects or chain or settings.spans or settings.clean_splits
    if parent.split or not (changes or revisions.manifest(store, parent.revision).is_registered):
        flags = ("--where", "--tokens", "--step", "--minus", "--holdout", "--spans")
        raise UsageError(
            f"Give a whole revision, and {', '.join(map(option, flags))} or"
            f" {option('--clean-splits')}."
        )
    has_holdout = settings.holdout or revisions.manifest(store, parent.revision).holdout
    if settings.clean_splits and has_holdout:
        raise UsageError(
            f"{option('--clean-splits')} would change the {option('--holdout')} set, which train"
            " avoids."
        )


def derive(store: Store, settings: DeriveSettings, execution: Execution) -> Derived:
    if not (name := settings.name):
        raise UsageError(f"Give the child a {option('--name')}.")
    revisions.check_name(name)
    made = revisions.resolve(store, settings.ref)
    chain = chain_of(settings.steps, settings.preset)
    _check(store, made, settings, chain)
    settings = replace(  # The child may take the name of one of these, so they are fixed first.
        settings,
        minus=[revisions.resolve(store, other) for other in several(settings.minus)],
        holdout=settings.holdout and revisions.holdout(store, settings.holdout),
    )
    steps: list[StepRecord] = []
    if revisions.manifest(store, made.revision).is_registered:
        made = stored_copy.stored_copy(store, made, name, execution)
    if chain:
        if settings.holdout:  # It comes first, so that the steps spare the held-out splits.
            made = select(
                store, made, name, DeriveSettings(made, holdout=settings.holdout), execution
            )
        made = restaging.rederive(store, made, name, chain, execution)
        steps = revisions.manifest(store, made.revision).steps
    if settings.where or settings.tokens or settings.minus or (settings.holdout and not chain):
        made = select(store, made, name, settings, execution)
    if settings.spans:
        made = restaging.rederive(store, made, name, Chain(), execution)
    if settings.clean_splits:
        made = clean_splits.derive_clean_splits(store, made, name, execution)
    if settings.clean_splits or settings.holdout:
        auditing.audit_own_splits(store, made, execution)
    pin = tokenizers.chosen(store, made.revision, settings.tokenizer)
    ensure_count(store, made, pin, execution)
    return Derived(made, pin, steps)
