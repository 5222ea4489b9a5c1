"""Predictions, plans and studies for a dataset whose D the ledger has measured."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from dataledger import lazy, quantities
from dataledger.errors import LedgerError, UsageError, with_flags
from dataledger.execution import Execution
from dataledger.forecast.own_laws import (
    Affinity,
    affinity,
    data_warning,
    find_law,
    own_fits,
    own_laws,
)
from dataledger.inspection.coverage import audit_gaps, leaked_items
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.events import Event, PredictionEvent, encoded
from dataledger.model.manifest import Ref, RefLike
from dataledger.model.rows import KnownAudit
from dataledger.model.scaling import (
    Choice,
    DataLimit,
    Law,
    MeasuredData,
    PartRepeats,
    Plan,
    Prediction,
    Recommendation,
)
from dataledger.query import session
from dataledger.runs import pinning, recording
from dataledger.scaling import accounting, planning, predicting
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.mixing import limit_of_parts
from dataledger.scaling.planning import Budget
from dataledger.scaling.predicting import too_far
from dataledger.scaling.recommending import Cluster, recommend
from dataledger.scaling.shapes import Family
from dataledger.settings import defaults
from dataledger.store import revisions, runs, sources, tokenizers
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.text import tokens


_TINY = 2e6
"""Below this N, the usual vocabulary's embeddings would leave no room for layers."""


def audit_state(store: Store, revision: str) -> str:
    with session(store) as sql:
        audits = sql.typed(KnownAudit, "report.audits", revision=revision)
    if not audits:
        return "not checked"
    if leaks := leaked_items(audits):
        return f"leaking: {leaks}"
    names = ", ".join(dict.fromkeys(audit["eval_set"] for audit in audits))
    partial = sum(audit["partial"] for audit in audits)
    state = f"{partial:,} partial leaks of {names}" if partial else f"no leak found of {names}"
    if suspects := sum(audit["paraphrase"] or 0 for audit in audits):
        state += f", and {suspects:,} suspected paraphrases"
    return "; ".join([state, *(gap.removesuffix(".") for gap in audit_gaps(audits))])


def measured(
    store: Store, dataset: RefLike, tokenizer: str | None, execution: Execution
) -> MeasuredData:
    ref = revisions.resolve(store, dataset)
    manifest = revisions.manifest(store, ref.revision)
    with store.writing():
        pin = tokenizers.chosen(store, ref.revision, tokenizer)
        count = pinning.counted(store, ref, pin, execution)
    if not (tokens := count.unique_tokens):
        raise LedgerError(f"The train split of {ref} has no tokens.")
    return MeasuredData(
        name=ref.name,
        revision=ref.revision,
        tokenizer=pin.name,
        tokenizer_revision=pin.revision,
        unique_tokens=tokens,
        unique_tokens_kind=manifest.unique_tokens_kind,
        audit=audit_state(store, ref.revision),
        parts=[
            PartRepeats(part.name, part.weight, part.train["tokens"] or 0)
            for part in sources.of(store, ref).holdings(count)
            if part.train and part.revision != ref.revision
        ],
        novel_tokens=revisions.novel_tokens(store, ref.revision, pin.revision),
    )


def record(
    store: Store, run: str, prediction: Prediction | Recommendation, metric: str | None
) -> None:
    """Put a prediction on record for a run, noting whether the run had begun."""
    recording.check_name(run)
    if prediction.loss is None:
        raise UsageError(f"The law {prediction.law} gives no loss to record.")
    names = ("law", "loss", "loss_low", "loss_high", "params", "tokens")
    kept = {name: getattr(prediction, name) for name in names}
    curve = prediction.curve if isinstance(prediction, Prediction) else []

    def events() -> list[Event]:
        if earlier := store.journal.events(PredictionEvent, run=run, law=prediction.law):
            if kept.items() <= encoded(earlier[0]).items():
                return []
            raise LedgerError(
                f"A prediction of {run!r} by {prediction.law} is already on record, and stands."
            )
        known = runs.latest(store).get(run)
        ahead = not known or known.facts.status == "planned"
        return [PredictionEvent(run=run, **kept, before_run=ahead, metric=metric, curve=curve)]

    with store.writing():
        store.journal.commit(events)


def family_of(store: Store, data: MeasuredData, context_length: int) -> Family:
    file = tokenizers.pin(store, data.tokenizer_revision).file
    return Family(tokens.Tokenizer(store.get(file)).vocab_size, context_length)


def _fits_of(
    store: Store, fits: Collection[Law], data: MeasuredData | None
) -> tuple[list[Law], list[str]]:
    """The fits that may serve a dataset, the most apt last; and a note of those left out."""
    wholes = {name for name, event in own_fits(store).items() if event.fit.comparisons}
    wholes |= {law.name for law in fits if law.accuracy or law.mixture}
    ranks = {
        law.name: (affinity(store, law, data.revision if data else None), law)
        for law in fits
        if law.name not in wholes
    }
    others = [name for name, (rank, _) in ranks.items() if rank == Affinity.OTHER]
    apt = sorted(
        (each for name, each in ranks.items() if name not in others),
        key=lambda each: (each[0], not predicting.metric_warning(each[1])),
    )
    note = f"Fitted on other data, and left out unless named with --law: {', '.join(others)}."
    return [law for _, law in apt], [note] * bool(others)


def _leading(
    choices: Sequence[Choice], limit: DataLimit | None, named: bool, budget: Budget
) -> Choice:
    """The first law named; else the most apt fit that reaches the budget, or else a published one.

    If the run would repeat the data too often for a law that takes tokens as new, the limit's law.
    """
    if named:
        return choices[0]
    own = [c for c in choices if c.law not in PUBLISHED and c.loss and not too_far(c.outside)]
    usual = [c for c in choices if c.law == defaults.LEADING_LAW]
    lead = (own[::-1] or usual or choices)[0]
    tokens = budget.chosen[1] if budget.chosen else lead.tokens
    return limit.choice if limit and tokens > USEFUL_EPOCHS * (budget.unique_tokens or 0) else lead


def _data_limit(
    law: Law, budget: Budget, unique: float, data: MeasuredData | None
) -> tuple[DataLimit, float]:
    """The best run on only the data, and the D of one dataset that would repeat as much."""
    if data and data.parts and unique == data.unique_tokens:
        return limit_of_parts(law, budget, data.parts)
    return planning.data_limit(law, budget, unique), unique


def plan(
    store: Store,
    budget: Budget,
    names: Sequence[str],
    data: MeasuredData | None,
    cluster: Cluster,
    context_length: int = defaults.CONTEXT_LENGTH,
    vocab_size: int | None = None,
    leader: str | None = None,
) -> Plan:
    """`names` are the only laws to use. With none, a `leader` is taken as the most apt fit."""
    every = own_laws(store)
    own, notes = _fits_of(store, every.values(), data)
    if leader:
        own = [*(law for law in own if law.name != leader), every[leader]]
    laws = [find_law(store, name) for name in names]
    if unfit := [law.name for law in laws if not planning.can_plan(law, budget)]:
        raise UsageError(f"The law {unfit[0]} cannot choose N and tokens for this kind of plan.")
    choices, ref = [], Ref(data.revision, data.name) if data else None
    notes = [] if laws else notes
    for law in laws or (
        law for law in (*own, *PUBLISHED.values()) if planning.can_plan(law, budget)
    ):
        try:
            choices.append(planning.choose(law, budget))
        except LedgerError as error:
            notes.append(with_flags(error.message))
        if law.samples and (
            doubt := law.note
            or predicting.scale_warning(law, data.tokenizer_revision if data else None)
        ):
            notes.append(f"{law.name}: {doubt}")
        notes += filter(None, [data_warning(store, law, ref), predicting.metric_warning(law)])
    if not choices:
        raise LedgerError(" ".join(notes))
    if any(choice.law in PUBLISHED for choice in choices):
        notes.append(
            "A published law's loss is on its own tokenizer and corpus, and has no interval."
        )
    repeated = next(
        (law for law in (*laws, *own[::-1]) if law.form == "repeated"), PUBLISHED["muennighoff"]
    )
    limit, like = None, math.inf
    if budget.unique_tokens:
        spent = replace(budget, flops=budget.flops or choices[0].flops)
        limit, like = _data_limit(repeated, spent, budget.unique_tokens, data)
        if like < 0.99 * budget.unique_tokens:
            notes.append(
                "Its parts repeat unevenly, so the run on only this data, and its epochs, are"
                f" as on one dataset of {quantities.short(like)} tokens."
            )
    if data and budget.unique_tokens != data.unique_tokens:
        notes.append(f"Epochs are over the {data.novel_tokens:,} novel tokens, in place of D.")
    if data and data.unique_tokens_kind != "measured":
        notes.append(f"{data.name} was not deduplicated, so its D may be too high.")
    sizes = [choice.params for choice in choices]
    pf_days = budget.flops and budget.flops / accounting.FLOPS_A_PF_DAY
    known = PUBLISHED | every
    lead, tradeoff = _leading(choices, limit, bool(laws), budget), None
    if budget.chosen:
        if limit and lead.law == limit.choice.law:
            lead = limit.choice
        lead, tradeoff = planning.as_chosen(known[lead.law], budget, lead)
    loss_cost = planning.repeats_cost(repeated, lead, like)
    if limit and not budget.chosen:
        loss_cost = limit.loss_cost if lead is limit.choice else min(loss_cost, limit.loss_cost)
    limited_by, verdict = planning.verdict(choices, lead, limit, loss_cost, budget)
    if data and not vocab_size:
        family = family_of(store, data, context_length)
    else:
        usual = defaults.VOCAB_SIZE if lead.params > _TINY else defaults.BYTES_VOCAB_SIZE
        family = Family(vocab_size or usual, context_length)
    best = recommend(known[lead.law], lead, list(known.values()), budget, family, cluster)
    if not best:
        notes.append(
            f"No run is recommended: no model with a vocabulary of {family.vocab_size:,} and whole"
            f" steps comes near the choice of {lead.law}."
        )
    if accuracy := known[lead.law].accuracy:
        notes += predicting.accuracy_warnings(accuracy)
    tokens = best.tokens if best else lead.tokens
    return Plan(
        parts=[
            replace(part, epochs=part.weight * tokens / (part.unique_tokens or 1))
            for part in (data.parts if data else ())
        ],
        recommendation=best,
        tradeoff=tradeoff,
        flops=budget.flops,
        pf_days=pf_days,
        cost=cluster.cost(budget.flops or 0),
        laws=choices,
        spread=max(sizes) / min(sizes),
        dataset=data,
        data_limit=limit,
        notes=notes,
        limit=limited_by,
        verdict=verdict,
    )
