"""The viewer's application: who may ask, and what every answer carries."""

import re
import secrets
from pathlib import Path
from urllib.parse import urlencode

import duckdb
from flask import Flask, Response, g, request, url_for
from werkzeug.exceptions import HTTPException

from dataledger.errors import LedgerError, UsageError
from dataledger.query.sandbox import Sandbox
from dataledger.storage import files
from dataledger.store.root import Store
from dataledger.version import __version__
from dataledger.views import plotting
from dataledger.views.pages import environment
from dataledger.views.viewer import (
    audits,
    comparisons,
    datasets,
    fits,
    lists,
    queries,
    record,
    runs,
    scores,
)
from dataledger.views.viewer.context import PAGE_ROWS, Viewer, asked, offset, page
from dataledger.views.viewer.marks import MOST_SHOWN

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; script-src 'self';"
        " connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _others(*names: str) -> list[tuple[str, str]]:
    """This page's arguments, but for some."""
    return [pair for pair in request.args.items(multi=True) if pair[0] not in ("token", *names)]


def _here(**changes: object) -> str:
    """This page's address, with some of its arguments changed, and without those that are None."""
    given = [pair for pair in changes.items() if pair[1] is not None]
    return "?" + urlencode([*_others(*changes), *given])


def _guard(app: Flask, token: str) -> None:
    """The token comes once in the address, and from then on in a cookie."""
    cookie = f"dataledger-{files.sha256(token.encode())[:8]}"

    def is_token(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), token.encode())

    @app.before_request
    def admit() -> Response | None:
        if not _HOST.fullmatch(request.headers.get("Host", "")):
            return Response(
                "This viewer answers only as 127.0.0.1 or localhost.\n", 403, mimetype="text/plain"
            )
        if not (is_token(request.args.get("token")) or is_token(request.cookies.get(cookie))):
            return Response(
                "Open the address that `dataledger ui` printed, with its token.\n",
                403,
                mimetype="text/plain",
            )
        return None

    @app.after_request
    def seal(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint == "chart_script" and response.status_code == 200:
            response.headers["Cache-Control"] = "private, max-age=3600"
        if response.status_code != 403 and is_token(request.args.get("token")):
            response.set_cookie(cookie, token, httponly=True, samesite="Strict")
        return response


def application(store: Store, folder: Path, token: str) -> Flask:
    """`folder` is for its private copy of the catalogue."""
    app, templates = Flask(__name__), environment()
    templates.globals |= {"url": url_for, "here": _here, "others": _others, "asked": asked}
    templates.globals |= {"offset": offset, "page_rows": PAGE_ROWS, "most_shown": MOST_SHOWN}
    app.extensions["viewer"] = Viewer(store, Sandbox(store, folder), templates, token)
    _guard(app, token)
    for module in (audits, comparisons, datasets, fits, lists, queries, record, runs, scores):
        app.register_blueprint(module.pages)

    @app.get(f"/charts-{__version__}.js")
    def chart_script() -> Response:
        return Response(plotting.script(), mimetype="text/javascript")

    @app.teardown_request
    def close(_: BaseException | None) -> None:
        if "sql" in g:
            g.pop("sql").db.close()

    @app.errorhandler(LedgerError)
    @app.errorhandler(duckdb.Error)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> tuple[str, int]:
        status = (
            error.code
            if isinstance(error, HTTPException)
            else 400
            if isinstance(error, UsageError)
            else 404
        )
        return page("failure", "That cannot be shown", message=str(error)), status or 500

    return app
