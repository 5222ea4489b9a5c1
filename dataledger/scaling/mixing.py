"""The repeats of a mixture's parts, as those of one dataset."""

from collections.abc import Sequence

import msgspec

from dataledger import lazy
from dataledger.model.scaling import DataLimit, Law, PartRepeats
from dataledger.scaling import planning
from dataledger.scaling.forms import repeated
from dataledger.scaling.planning import Budget

with lazy.imports():
    from scipy import optimize


_ROUNDS = 4


def equivalent_unique_tokens(
    parts: Sequence[PartRepeats], tokens: float, half_life: float
) -> float:
    """The D of one dataset on which so many tokens would be worth what they are on the mixture."""

    def worth(unique: float, processed: float) -> float:
        return float(repeated.worth(min(unique, processed), processed, half_life))

    wanted = sum(worth(part.unique_tokens or 0, part.weight * tokens) for part in parts)
    if wanted >= tokens * (1 - 1e-9):
        return sum(part.unique_tokens or 0 for part in parts)
    return float(optimize.brentq(lambda unique: worth(unique, tokens) - wanted, 1e-9, tokens))


def limit_of_parts(
    law: Law, budget: Budget, parts: Sequence[PartRepeats]
) -> tuple[DataLimit, float]:
    """The best run and the equivalent D depend on each other, so they are found in turn."""
    plain, unique = (
        msgspec.structs.replace(law, samples={}),
        sum(part.unique_tokens or 0 for part in parts) * 1.0,
    )
    for _ in range(_ROUNDS):
        tokens = planning.choose(plain, budget, unique).tokens
        unique = equivalent_unique_tokens(parts, tokens, law.constants["R_D"])
    return planning.data_limit(law, budget, unique), unique
