"""The loss formulas. Constants and sizes may be arrays, which broadcast.

n is parameters, t is tokens processed, and u is the unique tokens among them.
sql/schema/5_scaling.sql has the same formulas as macros.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dataledger.scaling.accounting import FLOPS_A_PF_DAY

Constants = Mapping[str, Any]


def parametric(c: Constants, n: Any, t: Any, u: Any) -> Any:
    return c["E"] + c["A"] / n ** c["alpha"] + c["B"] / t ** c["beta"]


def _worth(fresh: Any, total: Any, half_life: Any) -> Any:
    """What `total` is worth if only `fresh` of it is new, and each repeat is worth less."""
    return fresh * (1 - half_life * np.expm1(-np.maximum(total / fresh - 1, 0) / half_life))


def repeated(c: Constants, n: Any, t: Any, u: Any) -> Any:
    u, alpha, beta = np.minimum(u, t), c["alpha"], c["beta"]
    g = (alpha * c["A"] / (beta * c["B"])) ** (1 / (alpha + beta))
    useful = np.minimum(n, g * (g * u) ** (beta / alpha))
    return parametric(c, _worth(useful, n, c["R_N"]), _worth(u, t, c["R_D"]), u)


def kaplan(c: Constants, n: Any, t: Any, u: Any) -> Any:
    inner = (c["N_c"] / n) ** (c["alpha_N"] / c["alpha_D"]) + c["D_c"] / np.minimum(u, t)
    return inner ** c["alpha_D"]


def of_params(c: Constants, n: Any, t: Any, u: Any) -> Any:
    return (c["N_c"] / n) ** c["alpha"]


def of_data(c: Constants, n: Any, t: Any, u: Any) -> Any:
    return (c["D_c"] / np.minimum(u, t)) ** c["alpha"]


def of_compute(c: Constants, n: Any, t: Any, u: Any) -> Any:
    return (c["C_c"] * FLOPS_A_PF_DAY / (6 * n * t)) ** c["alpha"]


def of_steps(c: Constants, n: Any, least_steps: Any) -> Any:
    return (c["N_c"] / n) ** c["alpha_N"] + (c["S_c"] / least_steps) ** c["alpha_S"]


LOSS: dict[str, Callable[[Constants, Any, Any, Any], Any]] = {
    "parametric": parametric,
    "repeated": repeated,
    "kaplan": kaplan,
    "params": of_params,
    "data": of_data,
    "compute": of_compute,
}
FORMULAS = {
    "parametric": "L = E + A/N^alpha + B/D^beta",
    "repeated": "L = E + A/N'^alpha + B/D'^beta, with N' and D' discounted for repeats",
    "kaplan": "L = ((N_c/N)^(alpha_N/alpha_D) + D_c/D)^alpha_D",
    "params": "L = (N_c/N)^alpha",
    "data": "L = (D_c/D)^alpha",
    "compute": "L = (C_c/C)^alpha, with C in PF-days",
    "steps": "L = (N_c/N)^alpha_N + (S_c/S_min)^alpha_S",
    "allocation": "best N = k·C^a",
    "critical_batch": "B_crit = B_star/L^(1/alpha_B)",
    "batch": "S = S_min·(1 + B_crit/B), at one loss",
}
