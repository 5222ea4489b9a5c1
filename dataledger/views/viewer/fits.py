"""The pages of fits."""

from flask import Blueprint

from dataledger.errors import LedgerError
from dataledger.forecast.own_laws import own_fits
from dataledger.views.training import training
from dataledger.views.viewer.context import asked, page, sql, store

pages = Blueprint("fits", __name__)


@pages.get("/fits")
def listed() -> str:
    return page("fits", "Fits", fits=[event.fit for event in reversed(own_fits(store()).values())])


@pages.get("/fits/one")
def fit() -> str:
    if not (event := own_fits(store()).get(asked("name"))):
        raise LedgerError(f"There is no fit {asked('name')!r}.")
    study = training(store(), sql(), event.name, None, most_curves=0)
    return page("fit", event.name, study=study, ablation=event.fit)
