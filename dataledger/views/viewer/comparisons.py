"""Two revisions side by side."""

from collections import Counter
from typing import Literal, NamedTuple

from flask import Blueprint

from dataledger.inspection.summary import changed_settings, inputs_only_in, summarise
from dataledger.model.events import CountEvent
from dataledger.model.manifest import Ref
from dataledger.model.results import Summary
from dataledger.model.values import JsonObject
from dataledger.store import revisions, sources
from dataledger.views.viewer.context import asked, page, resolved, sql, store
from dataledger.views.viewer.listing import changes

pages = Blueprint("comparisons", __name__)
_MOST_SLICES = 12


class Slice(NamedTuple):
    """A facet's value, with its documents and its tokens in the old and in the new revision."""

    value: str | None
    documents: list[int]
    tokens: list[int]


def _summaries(refs: list[Ref]) -> list[Summary]:
    """Under a tokenizer that counted both, if there is one."""
    counts = [store().journal.events(CountEvent, revision=ref.revision) for ref in refs]
    pairs = [(a, b) for a in counts[0] for b in counts[1]]
    pair = max(pairs, key=lambda pair: pair[0].tokenizer.revision == pair[1].tokenizer.revision)
    return [summarise(store(), sql(), ref, count) for ref, count in zip(refs, pair, strict=True)]


def _slices(summaries: list[Summary], facet: str) -> list[Slice]:
    """Those that changed most come first."""
    sides = [{row["value"]: row for row in each.composition.get(facet, [])} for each in summaries]

    def both(value: str | None, name: Literal["documents", "tokens"]) -> list[int]:
        return [side[value][name] if value in side else 0 for side in sides]

    found = [Slice(v, both(v, "documents"), both(v, "tokens")) for v in sides[0] | sides[1]]
    return sorted(found, key=lambda each: -abs(each.tokens[1] - each.tokens[0]))[:_MOST_SLICES]


def _recipe(ref: Ref) -> JsonObject:
    """All that made a revision, with a row for each of its derivation's settings and its steps."""
    settings = sources.of(store(), ref).settings()
    settings |= {
        f"derived by {key}": own for key, own in (settings.pop("derivation") or {}).items()
    }
    for step in (*settings.pop("steps", ()), *settings.pop("derived by steps", ())):
        stated = [f"{key} = {own}" for key, own in (step["settings"] | step["files"]).items()]
        settings[f"step {step['name']}"] = ", ".join([f"code {str(step['code'])[:12]}", *stated])
    return settings


@pages.get("/compare")
def compare() -> str:
    refs = [resolved(asked("old")), resolved(asked("new"))]
    summaries = _summaries(refs)
    before, after = map(_recipe, refs)
    old, new = (revisions.manifest(store(), ref.revision) for ref in refs)
    is_held = [revisions.holds(store(), ref.revision) for ref in refs]
    moves = changes(refs[0].revision, refs[1].revision)["change"] if all(is_held) else None
    return page(
        "compare",
        f"From {refs[0].name} to {refs[1].name}",
        summaries=summaries,
        is_held=is_held,
        recipe=changed_settings(before, after),
        files=[inputs_only_in(old, new), inputs_only_in(new, old)],
        slices={facet: _slices(summaries, facet) for facet in ("source", "language", "license")},
        moves=None
        if moves is None
        else Counter({c["values"]: c["counts"] for c in moves.value_counts().to_pylist()}),
    )
