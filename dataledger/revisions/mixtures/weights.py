"""From the weights that were asked for to each part's tokens."""

import numpy as np
from msgspec.structs import replace

from dataledger.errors import LedgerError, option
from dataledger.model.manifest import MixturePlan
from dataledger.text.kernel import Floats

_ROUNDING = 1e-9


def _shares(plan: MixturePlan) -> Floats:
    """With no weights the parts count by their sizes, or alike under a cap, as UniMax has it."""
    if plan.parts[0].given_weight:
        weights = np.array([part.given_weight for part in plan.parts], float)
    elif plan.max_epochs and plan.asked_tokens and not plan.temperature:
        weights = np.ones(len(plan.parts))
    else:
        weights = np.array([part.unique_tokens for part in plan.parts], float)
    weights = (weights / weights.max()) ** (1 / (plan.temperature or 1))
    return np.asarray(weights / weights.sum())


def _capped(plan: MixturePlan, shares: Floats, caps: Floats, total: int) -> Floats:
    """What a part cannot take is spread over the others, by their shares."""
    if caps.sum() < total * (1 - _ROUNDING):
        order = np.argsort(caps / shares)
        ends = ", then ".join(f"{plan.parts[i].name} at {int(caps[i]):,}" for i in order)
        raise LedgerError(
            f"At {option('--max-epochs')} {plan.max_epochs:g} there are only {int(caps.sum()):,}"
            f" tokens, not {total:,}. These run out: {ends}."
        )
    tokens, free = caps.copy(), np.ones(len(caps), bool)
    while free.any():
        tokens[free] = shares[free] / shares[free].sum() * (total - caps[~free].sum())
        if not (full := free & (tokens > caps)).any():
            break
        tokens[full], free = caps[full], free & ~full
    return tokens


def planned(plan: MixturePlan) -> MixturePlan:
    """With no total asked for, it is the largest that keeps the weights and repeats nothing."""
    for part in plan.parts:
        if not part.unique_tokens:
            why = (
                "other parts keep all its documents"
                if part.shared_tokens
                else "it has no train document"
            )
            raise LedgerError(f"The part {part.name} has no tokens to give: {why}.")
    shares, unique = _shares(plan), np.array([part.unique_tokens for part in plan.parts])
    caps = np.floor(unique * float(plan.max_epochs or 1))
    total = plan.asked_tokens or int((caps / shares).min() * (1 + _ROUNDING**1.5))
    exact = _capped(plan, shares, caps, total) if plan.max_epochs else shares * total
    tokens = np.floor(exact + 1e-6).astype(np.int64)
    tokens[np.argsort(tokens - exact, kind="stable")[: max(total - tokens.sum(), 0)]] += 1
    if not tokens.all():
        raise LedgerError(f"The part {plan.parts[tokens.argmin()].name} would get no token.")
    parts = [
        replace(part, tokens=own, weight=round(float(share), 12), epochs=own / part.unique_tokens)
        for part, own, share in zip(plan.parts, tokens.tolist(), exact / total, strict=True)
    ]
    return replace(plan, parts=parts, tokens=int(tokens.sum()))
