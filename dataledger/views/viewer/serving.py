"""Serve the viewer on loopback."""

import logging
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Flask
from waitress.server import create_server

from dataledger.errors import LedgerError, option
from dataledger.model.events import ScoresEvent
from dataledger.store.root import Store
from dataledger.views.viewer import context, marks
from dataledger.views.viewer.app import application
from dataledger.views.viewer.scored import scored

_MOST_WARMED = 4


def _warm(app: Flask) -> None:
    """Do ahead what would slow a first page: the catalogue, the kernels and the newest scores."""
    with app.test_request_context(), suppress(LedgerError):
        context.store().require()
        context.sql()
        marks.matching("a", "a")
        events = context.store().journal.events(ScoresEvent)
        for revision, name in [(e.revision, name) for e in events for name in e.names][
            -_MOST_WARMED:
        ]:
            scored(context.resolved(revision), name)


def serve(store: Store, port: int, announce: Callable[[str], object]) -> None:
    """Until it is interrupted. `announce` gets the address once pages can be asked for."""
    token = secrets.token_urlsafe(24)
    with tempfile.TemporaryDirectory(prefix="dataledger-") as folder:
        app = application(store, Path(folder), token)
        try:
            server: Any = create_server(app, host="127.0.0.1", port=port, ident="dataledger")
        except OSError as error:
            raise LedgerError(
                f"Cannot listen on port {port} ({error.strerror}). Give another {option('--port')}."
            ) from None
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        _warm(app)
        announce(f"http://127.0.0.1:{server.effective_port}/?token={token}")
        server.run()
