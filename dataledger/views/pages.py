"""The templates' environment, for the report and the viewer alike."""

import jinja2

from dataledger import quantities
from dataledger.scaling import predicting
from dataledger.scaling.forms import FORMS
from dataledger.version import __version__
from dataledger.views import charts, words


def _shown(value: object) -> object:
    return words.visible(value) if type(value) is str else "" if value is None else value


def _number(value: object, form: str = ",") -> str:
    return "–" if value is None else format(value, form)


def _plain(value: object) -> str:
    """Any value of a run's facts, whole."""
    if isinstance(value, float):
        return quantities.figures(value)
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _no_address(*_: object, **__: object) -> None:
    """The report is one file, so what is a link in the viewer is plain text there."""


def environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dataledger.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
    )
    pages.filters |= {
        "n": _number,
        "plain": _plain,
        "figures": quantities.figures,
        "short": quantities.short,
        "flops": quantities.flops,
        "beyond": predicting.beyond,
    }
    pages.tests["too_far"] = predicting.too_far
    pages.globals |= {"charts": charts, "words": words, "forms": FORMS, "version": __version__}
    pages.globals["url"] = _no_address
    return pages
