"""The page that lists a revision's kept or removed records."""

from flask import Blueprint, request

from dataledger.errors import UsageError
from dataledger.model.manifest import Ref
from dataledger.store import revisions
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    PAGE_ROWS,
    asked,
    asked_number,
    asked_whole,
    offset,
    page,
    resolved,
    store,
)
from dataledger.views.viewer.listing import CHANGES, FACETS, KINDS, Listing, Narrowing
from dataledger.views.viewer.scored import scored

pages = Blueprint("lists", __name__)
_TABS = ("kept", "removed", "changed")


def _bounds() -> tuple[float | None, float | None]:
    least, most = asked_number("least", "From"), asked_number("most", "To")
    if not asked("score") and (least, most) != (None, None):
        raise UsageError("Choose the score that these bounds are for.")
    if least is not None and most is not None and least > most:
        raise UsageError("From must not be above To.")
    return least, most


def _tabs(ref: Ref, shown: str) -> dict[str, int]:
    """The total of each whole list, with no filter."""
    names = dict.fromkeys((*_TABS, shown))
    totals = {name: Listing(ref, KINDS[name], {}, Narrowing()).total for name in names}
    return {name: total for name, total in totals.items() if total or name == shown}


@pages.get("/datasets/<ref>/records")
def listed(ref: str) -> str:
    found, shown = resolved(ref), asked("show") if asked("show") in KINDS else "kept"
    try:
        (least, most), mistake = _bounds(), None
    except UsageError as error:
        least, most, mistake = None, None, error.message
    versus = resolved(asked("versus")) if asked("versus") else None
    change = asked("change") if asked("change") in CHANGES else CHANGES[0]
    other = (versus.revision, change) if versus else ("", "")
    narrowing = Narrowing(asked("q"), asked("score"), least, most, asked("proof"), *other)
    equal = {name: request.args[name] for name in FACETS if name in request.args}
    listing = Listing(found, KINDS[shown], equal, narrowing)
    records = [] if mistake else listing.page(offset(), PAGE_ROWS, asked_whole("sample"))
    places = [record.place for record in records]
    return page(
        "records",
        f"{found.name}: {KINDS[shown].title.lower()}",
        ref=found,
        shown=shown,
        kinds=KINDS,
        tabs=_tabs(found, shown),
        listing=listing,
        equal=equal,
        facets={name: listing.facet(name) for name in FACETS},
        records=records,
        excerpts=[marks.excerpt(record.text or "", asked("q")) for record in records],
        values=scored(found, narrowing.score).values_at(places) if narrowing.score else {},
        scores=list(revisions.score_events(store(), found.revision)),
        versus=versus,
        change=change,
        sample=asked_whole("sample"),
        mistake=mistake,
    )
