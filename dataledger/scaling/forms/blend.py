"""The default forecast: a weighted geometric mean of five fits. `scaling/blending.py` makes it."""

import re
from typing import NamedTuple

from dataledger import lazy
from dataledger.scaling.forms import additive
from dataledger.scaling.forms.form import Constants, Form, Numbers

with lazy.imports():
    import numpy as np


class Traits(NamedTuple):
    """Whether alpha = beta, whether k is free, and whether E = 0 and k = beta, as Kaplan has it."""

    tied: bool = False
    coupled: bool = False
    floorless: bool = False


MEMBERS = {
    "tied": Traits(tied=True),
    "free": Traits(),
    "tied_coupled": Traits(tied=True, coupled=True),
    "free_coupled": Traits(coupled=True),
    "floorless": Traits(floorless=True),
}
"""A member's constants are named `<member>_E`, and so on for A, B, alpha, beta, k and share."""
HANDOVER = "handover_flops"
"""The members favour large runs. Below this compute the fit of all runs alike takes over."""


def member_loss(c: Constants, n: Numbers, t: Numbers) -> Numbers:
    """E + ((A/N^alpha)^(1/k) + (B/D^beta)^(1/k))^k, arranged so that a small k cannot overflow."""
    model, data = c["A"] / n ** c["alpha"], c["B"] / t ** c["beta"]
    larger, smaller = np.maximum(model, data), np.minimum(model, data)
    return c["E"] + larger * (1 + (smaller / larger) ** (1 / c["k"])) ** c["k"]


def loss(c: Constants, n: Numbers, t: Numbers, u: Numbers) -> Numbers:
    logarithm = 0
    for member in MEMBERS:
        own = {name: c[f"{member}_{name}"] for name in ("E", "A", "B", "alpha", "beta", "k")}
        logarithm += c[f"{member}_share"] * np.log(member_loss(own, n, t))
    if HANDOVER in c:
        share = 1 / (1 + (6 * n * t / c[HANDOVER]) ** 2)
        logarithm += share * (np.log(additive.loss(c, n, t, u)) - logarithm)
    return np.exp(logarithm)


_TERM = """$share * ln($E
  + (($A / n ** $alpha) ** (1 / $k) + ($B / t ** $beta) ** (1 / $k)) ** $k)"""
_OF_MEMBER = re.sub(r"\$(\w+)", r"law_constant(c, member || '_\1')", _TERM)
_SMALL = f"coalesce(1 / (1 + (6 * n * t / ${HANDOVER}) ** 2), 0)"

FORM = Form(
    "blend",
    "L = a blend of five fits, near E + A/N^alpha + B/D^beta",
    loss,
    f"exp(list_sum([{_OF_MEMBER} FOR member IN {list(MEMBERS)}]) * (1 - {_SMALL})"
    f" + ln(parametric_form(c, n, t)) * {_SMALL})",
    plans=True,
    takes_tokens_as_new=True,
)
