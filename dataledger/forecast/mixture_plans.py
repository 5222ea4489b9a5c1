"""What a mixture's law says: the loss of some weights, and the best weights for a budget."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.forecast.mixture_fits import normalised
from dataledger.forecast.plans import measured
from dataledger.model.events import NameEvent
from dataledger.model.scaling import Law, MixtureLaw, PartRepeats, Plan, Prediction
from dataledger.quantities import short
from dataledger.query import session
from dataledger.scaling import mixture_law
from dataledger.scaling.solver import Array
from dataledger.store.root import Store

_BEYOND = 0.05


def _key(part: str) -> str:
    return re.sub(r"[-_ ]", "", part.lower())


def _size(law: Law) -> str:
    named = (("params", "N = {}"), ("tokens", "{} tokens"))
    known = [text.format(short(law.ranges[name][1])) for name, text in named if name in law.ranges]
    return f" ({', '.join(known)})" if known else ""


def _untried(mixture: MixtureLaw, weights: Array) -> list[str]:
    tried = zip(mixture.parts, weights, mixture.most_tried, strict=True)
    beyond = [f"{part} (at most {most:.0%})" for part, own, most in tried if own > most + _BEYOND]
    return [f"No fitted run had so much of: {', '.join(beyond)}."] * bool(beyond)


def predict(law: Law, mixture: MixtureLaw, given: Mapping[str, float] | None) -> Prediction:
    """A part that is not named has no weight."""
    if not given:
        raise UsageError(
            f"The law {law.name} needs {option('--weights')}, of: {', '.join(mixture.parts)}."
        )
    places = {_key(part): place for place, part in enumerate(mixture.parts)}
    places |= {part: place for place, part in enumerate(mixture.parts)}
    weights = np.zeros(len(mixture.parts))
    for part, weight in normalised(dict(given), "that mixture").items():
        place = places.get(part, places.get(_key(part.removeprefix("weight_"))))
        if place is not None:
            weights[place] += weight
        elif weight:
            raise UsageError(
                f"{law.name} has no part {part!r}. It has: {', '.join(mixture.parts)}."
            )
    losses = {
        each.name: mixture_law.set_losses(each, weights[None]).item() for each in mixture.sets
    }
    loss = float(np.mean([*losses.values()]))
    scope = (
        f"This loss is of runs like the fitted ones{_size(law)}. At another size, only the order"
        " of mixtures holds."
    )
    return Prediction(
        law=law.name,
        source=law.source,
        params_kind=law.params_kind,
        loss=loss,
        loss_low=loss * (1 - mixture.half_width),
        loss_high=loss * (1 + mixture.half_width),
        metric=law.metric,
        set_losses=losses,
        fitted_range=law.ranges,
        warnings=[scope, *_untried(mixture, weights)],
    )


class _Source(NamedTuple):
    """`spelling` is the part as `mix` takes it."""

    spelling: str
    unique_tokens: int | None


def _source(
    store: Store, law: Law, part: str, tokenizer: str | None, execution: Execution
) -> _Source:
    """The slice that the fitted runs had, or else the dataset of that name as it is now."""
    with session(store) as sql:
        slices = sql.ask("scaling.sliced_part", part=part, mixtures=list(law.datasets))
    if each := next(iter(slices), None):
        return _Source(
            f"{each['dataset']}@{each['revision'][:12]}[{each['condition']}]", each["unique_tokens"]
        )
    names = [event.name for event in store.journal.events(NameEvent)]
    name = part if part in names else next((own for own in names if _key(own) == _key(part)), None)
    if not name:
        return _Source(part, None)
    return _Source(name, measured(store, name, tokenizer, execution).unique_tokens)


def plan(
    store: Store,
    law: Law,
    mixture: MixtureLaw,
    tokens: float,
    tokenizer: str | None,
    execution: Execution,
) -> Plan:
    """Each part's repeats at `tokens` are discounted as Muennighoff et al. found."""
    own = law.basis.get("tokenizer") or ""
    tokenizer = tokenizer or (own if re.fullmatch("[0-9a-f]{64}", own) else None)
    sources = [_source(store, law, part, tokenizer, execution) for part in mixture.parts]
    sizes = [source.unique_tokens for source in sources]
    unique = np.array([size or np.inf for size in sizes], float)
    weights = mixture_law.rounded(mixture_law.best_weights(mixture, tokens, unique))
    parts = [
        PartRepeats(name, weight, size, weight * tokens / size if size else None)
        for name, weight, size in zip(mixture.parts, weights.tolist(), sizes, strict=True)
    ]
    notes = _untried(mixture, weights)
    if unknown := [part.name for part in parts if not part.unique_tokens]:
        notes.append(
            f"No dataset of the ledger is called {', '.join(unknown)}, so their repeats are not"
            " discounted. Ingest or register each under that name."
        )
    ample = mixture_law.best_weights(mixture, tokens, np.full(len(parts), np.inf))
    held_back = [
        f"{part.name} would have {wanted:.1%}"
        for part, wanted in zip(parts, ample, strict=True)
        if part.weight < 0.9 * wanted - 0.005
    ]
    if held_back:
        notes.append(f"With no repeats to discount, {', and '.join(held_back)}.")
    chosen = [f"{s.spelling}={w:g}" for s, w in zip(sources, weights, strict=True) if w]
    counted = (
        ["--tokenizer", tokenizer[:16] if tokenizer == own else tokenizer] if tokenizer else []
    )
    words = ["dataledger", "mix", *chosen, "--name", f"{law.name}-mix", "--tokens", f"{tokens:.0f}"]
    return Plan(
        flops=None,
        pf_days=None,
        cost=None,
        laws=[],
        spread=1,
        dataset=None,
        data_limit=None,
        notes=notes,
        limit="data" if held_back else "compute",
        verdict=(
            f"These weights are best for {law.metric} by {law.name}, whose runs{_size(law)} it"
            f" ranks with a correlation of {mixture.rank_correlation:.2f}. It promises no loss at"
            " another size."
        ),
        parts=parts,
        weights={part.name: part.weight for part in parts},
        command=shlex.join([*words, *counted]),
    )
