"""The templates' environment, for the report and the viewer alike."""

import jinja2

from dataledger import quantities
from dataledger.scaling import predicting
from dataledger.scaling.forms import FORMS
from dataledger.version import __version__
from dataledger.views import charts
from dataledger.views.drawing import visible


def environment() -> jinja2.Environment:
    def finalize(value: object) -> object:
        return visible(value) if type(value) is str else "" if value is None else value

    def number(value: object, form: str = ",") -> str:
        return "–" if value is None else format(value, form)

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dataledger.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
    )
    pages.filters |= {
        "n": number,
        "figures": quantities.figures,
        "short": quantities.short,
        "flops": quantities.flops,
        "beyond": predicting.beyond,
    }
    pages.tests["too_far"] = predicting.too_far
    pages.globals |= {"charts": charts, "forms": FORMS, "version": __version__}
    return pages
