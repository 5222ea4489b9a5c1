"""Kaplan et al. 2020 (arXiv 2001.08361). N leaves out embeddings; compute is in PF-days."""

from dataclasses import dataclass

SOURCE = "Kaplan et al. 2020, arXiv 2001.08361"
B_STAR, ALPHA_B = 2e8, 0.21
CONTEXT_WIDTHS = 12
"""From a context of this many times d_model, attention makes 6NBS too low."""


def least_unique_tokens(params: float) -> float:
    """The D that keeps the loss from overfitting under 0.02."""
    return float(5e3 * params**0.74)


def critical_batch(loss: float) -> float:
    """B_crit, in tokens."""
    return float(B_STAR / loss ** (1 / ALPHA_B))


def least_steps(steps: float, batch: float, loss: float) -> float:
    """S_min: the steps that reach the same loss with a batch far above B_crit."""
    return steps / (1 + critical_batch(loss) / batch)


def least_compute(compute: float, batch: float, loss: float) -> float:
    """C_min: the compute that reaches the same loss with a batch far below B_crit."""
    return compute / (1 + batch / critical_batch(loss))


@dataclass(frozen=True)
class Optimum:
    params: float
    batch_tokens: float
    steps: float
    tokens: float


def optimum(pf_days: float) -> Optimum:
    """How the paper spends a budget of C_min."""
    laws = ((1.3e9, 0.73), (2.0e6, 0.24), (5.4e3, 0.03), (2e10, 0.27))
    return Optimum(*(scale * pf_days**power for scale, power in laws))
