"""What a page has while it answers a request."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import jinja2
from flask import current_app, g, request

from dataledger.errors import UsageError
from dataledger.model.constants import HELD_OUT
from dataledger.model.events import AccessEvent
from dataledger.model.manifest import Ref
from dataledger.query import Session
from dataledger.query.sandbox import Sandbox
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.views.viewer.scored import ScoredCache

PAGE_ROWS = 50


@dataclass
class Viewer:
    """`logged` has the reads of held-out sets that are on record, so that a reload adds none."""

    store: Store
    sandbox: Sandbox
    pages: jinja2.Environment
    scored: ScoredCache
    logged: set[tuple[str, str]] = field(default_factory=set)


def viewer() -> Viewer:
    found: Viewer = current_app.extensions["viewer"]
    return found


def store() -> Store:
    return viewer().store


def sql() -> Session:
    if "sql" not in g:
        g.sql = viewer().sandbox.session()
    opened: Session = g.sql
    return opened


def page(name: str, /, title: str, **values: object) -> str:
    return viewer().pages.get_template(f"viewer/{name}.html").render(title=title, **values)


def asked(name: str) -> str:
    return request.args.get(name, "").strip()


def asked_number(name: str) -> float | None:
    try:
        return float(asked(name).replace(",", ".")) if asked(name) else None
    except ValueError:
        raise UsageError(f"{name} must be a number, not {asked(name)!r}.") from None


def offset() -> int:
    return min(max(request.args.get("offset", 0, int), 0), 2**40)


def log_read(eval_set: str, ref: Ref | None = None, sha256: str | None = None) -> None:
    """Put on record that this page shows held-out text."""
    what = request.args.get("id") or request.args.get("q")
    purpose = "read in the viewer" + (f": {what[:200]}" if what else "")
    key = (f"{eval_set} {ref}", purpose)
    if key not in viewer().logged:
        revisions.log_access(store(), [AccessEvent.of(eval_set, purpose, ref, sha256)])
        viewer().logged.add(key)


def log_splits(ref: Ref, splits: Iterable[str | None]) -> None:
    for split in sorted(set(HELD_OUT).intersection(splits)):
        log_read(f"{ref.name}:{split}", ref)
