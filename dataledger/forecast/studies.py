"""A scaling study of one dataset, or the same one for each arm of an ablation."""

from collections import Counter

from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.forecast.own_laws import own_laws
from dataledger.forecast.plans import family_of, measured
from dataledger.model.manifest import Ref, several
from dataledger.model.scaling import Law, MeasuredData, Study
from dataledger.model.values import Row
from dataledger.scaling import accounting, mixture_law, study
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


def _notes(data: list[MeasuredData], share: float, tuned_by: str | None) -> list[str]:
    notes = [f"Leakage{f' of {each.name}' if data[1:] else ''}: {each.audit}." for each in data]
    notes.append(
        f"Learning rates and B are by {tuned_by}."
        if tuned_by
        else "Learning rates and B are rules of thumb: no law of them reaches all these runs."
    )
    if share < 1:
        notes.append(
            f"The data or the budget allows only {share:.1%} of the usual horizons, so the models"
            " will be undertrained."
        )
    return notes


def _cost(table: list[Row]) -> float:
    return sum(accounting.flops(row["params"], row["batch_tokens"] * row["steps"]) for row in table)


def _of_mixtures(
    parts: list[MeasuredData], count: int, design: study.Design, laws: list[Law]
) -> Study:
    sizes = {part.name: part.unrepeated_tokens for part in parts}
    if not 2 <= len(sizes) == len(parts):
        raise UsageError(f"{option('--mixtures')} takes two or more datasets of different names.")
    if count < (least := len(parts) + mixture_law.SPARE_RUNS):
        raise UsageError(
            f"{count} mixtures are too few: a fit of {len(parts)} parts takes at least {least}."
        )
    rows, share, tuned_by = study.mixtures(count, sizes, design, laws)
    common = {
        "params_kind": "total",
        "tokenizer": parts[0].tokenizer_revision[:16],
        "vocab_size": design.family.vocab_size,
        **{f"loss_{name}": None for name in sizes},
    }
    table = [row | common for row in rows]
    return Study(table, _cost(table), _notes(parts, share, tuned_by))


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
    if settings.mixtures:
        design = study.Design(unique_tokens, family, settings.flops, seeds=1)
        return _of_mixtures(arms, settings.mixtures, design, laws)
    rows, share, tuned_by = study.grid(
        study.Design(unique_tokens, family, each_flops, settings.seeds), laws
    )
    eval_sets, apart = _shared_set(store, refs)
    notes = _notes(arms, share, tuned_by)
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
    return Study(table, _cost(table), notes + apart)
