"""Chinchilla's form: a floor, a term for the model and a term for the data."""

from dataledger import lazy
from dataledger.model.scaling import Law
from dataledger.scaling.forms.form import Centre, Constants, Form, Method, Numbers
from dataledger.scaling.papers import HOFFMANN, on_chinchilla_runs

with lazy.imports():
    import numpy as np


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    return c["E"] + c["A"] / n ** c["alpha"] + c["B"] / t ** c["beta"]


def _constants(p: Numbers, centre: Centre, _: Constants) -> Constants:
    """With four parameters, the last is both exponents."""
    e, a, b = centre.loss * np.exp(p[:3])
    alpha, beta = p[3], p[-1]
    return {
        "E": e,
        "A": a * centre.params**alpha,
        "B": b * centre.tokens**beta,
        "alpha": alpha,
        "beta": beta,
    }


def _method(name: str, exponents: int) -> Method:
    starts = [(-1.5, -0.4), (-2.5, -1), (-2.5, -1), *[(0.15, 0.5)] * exponents]
    return Method(name, _constants, starts, [*[(-9.0, 2.0)] * 3, *[(0.01, 2.0)] * exponents])


def _law(name: str, note: str, values: tuple[float, ...], source: str = HOFFMANN) -> Law:
    constants = dict(zip(("E", "A", "B", "alpha", "beta"), values, strict=True))
    return on_chinchilla_runs(name, "parametric", note, source, **constants)


FORM = Form(
    "parametric",
    "L = E + A/N^alpha + B/D^beta",
    loss,
    "parametric_form(c, n, t)",
    plans=True,
    takes_tokens_as_new=True,
    methods=(_method("parametric", 2), _method("tied", 1)),
    published=(
        _law(
            "chinchilla",
            "Approach 3, in full precision.",
            (1.6934, 406.4, 410.7, 0.33917084, 0.2849083),
        ),
        _law(
            "chinchilla-printed",
            "Approach 3, rounded as printed.",
            (1.69, 406.4, 410.7, 0.34, 0.28),
        ),
        _law(
            "besiroglu",
            "Approach 3, fitted again.",
            (1.8172, 482.01, 2085.43, 0.3478, 0.3658),
            "Besiroglu et al. 2024, arXiv 2404.10102",
        ),
        _law(
            "sardana",
            "Chinchilla's, as used to count inference.",
            (1.69, 406.4, 410.7, 0.336, 0.283),
            "Sardana et al. 2024",
        ),
    ),
)
