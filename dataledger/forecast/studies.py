"""A scaling study of one dataset, or the same one for each arm of an ablation."""

from collections import Counter

from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.forecast.own_laws import own_laws
from dataledger.forecast.plans import family_of, measured
from dataledger.model.manifest import Ref, several
from dataledger.model.scaling import Study
from dataledger.scaling import accounting, study
from dataledger.scaling.laws import PUBLISHED
from dataledger.settings.scaling import StudySettings
from dataledger.store import revisions, split_texts
from dataledger.store.root import Store


def _shared_set(store: Store, refs: list[Ref]) -> tuple[list[str | None], list[str]]:
    """Each arm's evaluation set, and a note if they had none in common."""
    held = [
        r for r in refs if revisions.manifest(store, r.revision).stages["validation"]["documents"]
    ]
    if not held:
        return [None] * len(refs), []
    hashes = (
        {ref: split_texts.measured(store, ref.of("validation")) for ref in held} if refs[1:] else {}
    )
    apart = [ref for ref in refs if hashes.get(ref) != hashes.get(held[0])]
    notes = [
        f"{ref.name} has another validation set, so its runs use {held[0].name}'s, which it may"
        f" leak: `dataledger derive {ref.name} --holdout {held[0].name}` prevents that."
        for ref in apart
    ]
    return [f"{held[0] if ref in apart else ref}:validation" for ref in refs], notes


def design_study(store: Store, settings: StudySettings, execution: Execution) -> Study:
    """The smallest D bounds the grid, so that no arm repeats its data."""
    if not (given := several(settings.dataset)):
        raise UsageError(f"Name a {option('--dataset')}.")
    arms = [measured(store, given[0], settings.tokenizer, execution)]
    arms += [measured(store, ref, arms[0].tokenizer_revision, execution) for ref in given[1:]]
    refs = [Ref(data.revision, data.name) for data in arms]
    if len({ref.revision for ref in refs}) < len(refs):
        raise UsageError("A study names one revision twice.")
    family = family_of(store, arms[0], settings.context_length)
    unique_tokens = int(min(data.unrepeated_tokens for data in arms))
    each_flops = settings.flops and settings.flops / len(arms)
    laws = [*PUBLISHED.values(), *own_laws(store).values()]
    rows, share, tuned_by = study.grid(
        study.Design(unique_tokens, family, each_flops, settings.seeds), laws
    )
    eval_sets, apart = _shared_set(store, refs)
    notes = [f"Leakage{f' of {data.name}' if arms[1:] else ''}: {data.audit}." for data in arms]
    notes.append(
        f"Learning rates and B are by {tuned_by.name}."
        if tuned_by
        else "Learning rates and B are rules of thumb: no law of them reaches all these runs."
    )
    if share < 1:
        notes.append(
            f"The data or the budget allows only {share:.1%} of the usual horizons, so the models"
            " will be undertrained."
        )
    names, table = Counter(ref.name for ref in refs), []
    for ref, eval_set in zip(refs, eval_sets, strict=True):
        common = {
            "params_kind": "total",
            "dataset": str(ref),
            "tokenizer": arms[0].tokenizer_revision[:16],
            "eval_set": eval_set,
            "vocab_size": family.vocab_size,
            "val_loss": None,
        }
        prefix = ref if names[ref.name] > 1 else ref.name
        table += [{**row, "run": f"{prefix}-{row['run']}", **common} for row in rows]
    cost = sum(accounting.flops(r["params"], r["batch_tokens"] * r["steps"]) for r in table)
    return Study(table, cost, notes + apart)
