"""The ledger's fits as laws, and the data that each is of."""

import json
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec

from dataledger.errors import UsageError
from dataledger.model.events import FitEvent, encoded
from dataledger.model.manifest import Ref
from dataledger.model.scaling import Fit, Law
from dataledger.model.values import JsonObject, storable
from dataledger.scaling.fitting import Fitted
from dataledger.scaling.forms.blend import HANDOVER, MEMBERS
from dataledger.scaling.laws import PUBLISHED
from dataledger.storage import files
from dataledger.store import revisions, runs
from dataledger.store.root import Store

_SAME_MIX = {
    "tokens",
    "tokenizer_revision",
    "seed",
    "drop",
    "rule",
    "clean_splits",
    "holdout",
    "takedown",
}
"""A derivation by these alone leaves the kind of text as it was."""


def datasets_of(store: Store, names: Iterable[str]) -> dict[str, str]:
    latest = runs.latest(store)
    known = (latest[name].facts for name in names if name in latest)
    used = ([facts.mixture] if facts.mixture else facts.datasets or [] for facts in known)
    return {each.revision: each.name for parts in used for each in parts}


def own_fits(store: Store) -> dict[str, FitEvent]:
    """The newest fit of each name, oldest first."""
    fits: dict[str, FitEvent] = {}
    for event in store.journal.events(FitEvent):
        fits.pop(event.name, None)
        fits[event.name] = event
    return fits


def own_laws(store: Store) -> dict[str, Law]:
    laws = {}
    for name, event in own_fits(store).items():
        fit, kept = event.fit, json.loads(store.get(event.files[0]))
        laws[name] = Law(
            name=name,
            form="blend" if fit.blend else fit.form,
            constants=fit.constants | fit.blend,
            source=f"your {'default' if fit.blend else fit.method} fit of {len(fit.runs)} runs",
            params_kind=fit.params_kind,
            ranges=fit.ranges,
            basis=fit.basis,
            note=f"Not identified: {'; '.join(fit.unidentified)}." if fit.unidentified else "",
            samples=msgspec.convert(kept["samples"], dict[str, list[float]], strict=False),
            residuals=kept.get("residuals", []),
            datasets=datasets_of(store, fit.runs) if fit.datasets is None else fit.datasets,
            metric=fit.loss_metric,
            accuracy=fit.accuracy,
            mixture=fit.mixture,
            referee=msgspec.convert(kept.get("referee"), Law | None, strict=False),
        )
    return laws


def readable(law: Law) -> dict[str, float]:
    """A law's constants without those of a blend's members."""
    return {
        name: value
        for name, value in law.constants.items()
        if not name.startswith((*MEMBERS, HANDOVER))
    }


def find_law(store: Store, name: str) -> Law:
    own, key = own_laws(store), name.lower().replace("_", "-")
    if law := own.get(name) or PUBLISHED.get(key):
        return law
    raise UsageError(f"There is no law {name!r}. The laws are: {', '.join([*PUBLISHED, *own])}.")


def _source(store: Store, revision: str) -> str:
    """The revision of which this one is a random subset, or a copy less its leaks."""
    manifest = revisions.manifest(store, revision)
    stated = {key for key, value in (manifest.derivation or {}).items() if value}
    return (
        _source(store, manifest.parent)
        if manifest.parent and stated and stated <= _SAME_MIX
        else revision
    )


class Affinity(IntEnum):
    """How well a fit's runs stand for a dataset."""

    OTHER = 0
    UNKNOWN = 1
    AMONG_OTHERS = 2
    RELATED = 3
    SAME = 4


def affinity(store: Store, law: Law, revision: str | None) -> Affinity:
    if not (law.datasets and revision):
        return Affinity.UNKNOWN
    if set(law.datasets) == {revision}:
        return Affinity.SAME
    sources = {_source(store, each) for each in law.datasets}
    if _source(store, revision) not in sources:
        return Affinity.OTHER
    return Affinity.RELATED if len(sources) == 1 else Affinity.AMONG_OTHERS


def data_warning(store: Store, law: Law, data: Ref | None) -> str | None:
    """Says so if a fit is used for other data than its runs had."""
    if not data or law.name in PUBLISHED:
        return None
    names = ", ".join(str(Ref(*each)) for each in list(law.datasets.items())[:5])
    fitted = f"{law.name} was fitted on"
    return {
        Affinity.OTHER: f"{fitted} {names}, not on {data}, so it may not hold there.",
        Affinity.UNKNOWN: f"The runs of {law.name} name no dataset, so it may not hold for {data}.",
        Affinity.AMONG_OTHERS: f"{fitted} several datasets ({names}), not on {data} alone.",
        Affinity.RELATED: (
            f"{fitted} {names}: the same text as {data}, but for a subset or its leaks."
        ),
    }.get(affinity(store, law, data.revision))


class Kept(NamedTuple):
    """A fit with its draws, and with its runs' values as they were before any correction."""

    fit: Fit
    fitted: Fitted
    points: list[JsonObject]


def _event(store: Store, kept: Kept) -> FitEvent:
    drawn = kept.fitted.samples | kept.fitted.accuracy_draws
    samples = {name: draws.tolist() for name, draws in drawn.items()}
    stored: JsonObject = {
        "samples": samples,
        "points": kept.points,
        "residuals": kept.fitted.residuals,
    }
    if referee := kept.fitted.referee:
        stored["referee"] = msgspec.to_builtins(referee, enc_hook=float)
    if blend := kept.fitted.blend:
        stored |= {"samples": samples | blend.samples, "residuals": blend.residuals}
    file = store.put("fits", files.canonical(storable(stored)), "json")
    return FitEvent(kept.fit.name, kept.fit, files=[file])


def keep(store: Store, fits: Sequence[Kept]) -> None:
    with store.writing():
        made = [_event(store, each) for each in fits]

        def events() -> list[FitEvent]:
            newest = {name: (encoded(e.fit), e.files) for name, e in own_fits(store).items()}
            return [e for e in made if newest.get(e.name) != (encoded(e.fit), e.files)]

        store.journal.commit(events)
