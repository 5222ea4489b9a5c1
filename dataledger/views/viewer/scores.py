"""The page of a score: its histogram, what a threshold keeps, and the command that keeps that."""

import numpy as np
from flask import Blueprint

from dataledger.errors import LedgerError, UsageError
from dataledger.store import revisions, sql_files
from dataledger.views import charts
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    asked,
    asked_number,
    commands,
    gate,
    page,
    records_of,
    resolved,
    sql,
    store,
)
from dataledger.views.viewer.scored import scored

pages = Blueprint("scores", __name__)
_BINS, _EITHER_SIDE = 60, 5


@pages.get("/datasets/<ref>/scores")
def score(ref: str) -> str:
    found, name, keeps_high = resolved(ref), asked("name"), asked("keep") != "low"
    own = scored(found, name)
    if not len(finite := own.values[np.isfinite(own.values)]):
        raise LedgerError(f"No train document of {found} has a finite {name}.")
    child = asked("as") or commands().free_name(found, name)
    values = {"ref": found, "name": name, "keeps_high": keeps_high, "child": child}
    try:
        threshold = asked_number("threshold", "The threshold")
        revisions.check_name(child)
    except UsageError as error:
        return page("score", f"{name} in {found.name}", mistake=error.message, **values)
    threshold = float(f"{finite[len(finite) // 2]:.3g}") if threshold is None else threshold
    edge = int(own.values.searchsorted(threshold, "left" if keeps_high else "right"))
    kept = slice(edge, None) if keeps_high else slice(edge)
    low, high = finite[len(finite) // 1000], finite[-1 - len(finite) // 1000]
    tokens, edges = np.histogram(own.values.clip(low, high), _BINS, weights=own.tokens)

    def examples(rows: slice) -> list[tuple[object, ...]]:
        records = records_of(found).read(sql(), own.places[rows].tolist(), gate())
        excerpts = [marks.excerpt(record.text or "", "") for record in records]
        return list(zip(records, excerpts, own.values[rows].tolist(), strict=True))

    where = f"{sql_files.quoted(name)} {'>=' if keeps_high else '<='} {threshold!r}"
    derive = ("derive", commands().ref(found), f"--name={child}", "--where", where)
    is_mixture = revisions.manifest(store(), found.revision).mixture
    return page(
        "score",
        f"{name} in {found.name}",
        mistake=None,
        threshold=threshold,
        histogram=charts.histogram(edges, tokens, threshold, keeps_high, name),
        kept={"documents": len(own.values[kept]), "tokens": int(own.tokens[kept].sum())},
        whole={"documents": len(own.values), "tokens": int(own.tokens.sum())},
        below=examples(slice(max(edge - _EITHER_SIDE, 0), edge))[::-1],
        above=examples(slice(edge, edge + _EITHER_SIDE)),
        command=None if is_mixture else commands().line(*derive),
        **values,
    )
