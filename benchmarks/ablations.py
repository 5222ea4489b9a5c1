"""`fit --by` on simulated two-arm studies: its error, its intervals, and its false winners."""

import itertools

import numpy as np
from harness import arguments, finish, target

from dataledger.scaling.arms import fit_arms
from dataledger.scaling.comparing import Arm, compared
from dataledger.scaling.loss_fits import Points

STUDIES, DRAWS, NOISE, MULTIPLIER = 200, 100, 0.005, 1.5
DESIGNS = {
    "4 sizes by 3 horizons": list(itertools.product((2e7, 5e7, 1.2e8, 3e8), (5, 20, 80))),
    "6 sizes at one horizon": [(n, 20) for n in (1e7, 2e7, 5e7, 1e8, 2e8, 5e8)],
}
GAINS = {"its tokens": (1, MULTIPLIER), "N and tokens": (MULTIPLIER**0.5,) * 2, "none": (1, 1)}


def simulated(design, gains, seed):
    params, horizons = np.array(design * 2).T
    tokens, arms = params * horizons, np.repeat([0, 1], len(design))
    n, t = params * gains[0] ** arms, tokens * gains[1] ** arms
    noise = np.random.default_rng(seed).normal(0, NOISE, len(arms))
    losses = (1.8172 + 482.01 / n**0.3478 + 2085.43 / t**0.3658) * np.exp(noise)
    joint = fit_arms(Points(params, tokens, tokens, losses), arms, DRAWS, seed)
    return compared(joint, 1, Arm("new", 0, None), Arm("base", 0, None))


def main():
    arguments(__doc__)
    for (name, design), (kind, gains) in itertools.product(DESIGNS.items(), GAINS.items()):
        found = [simulated(design, gains, seed) for seed in range(1000, 1000 + STUDIES)]
        print(f"{name}; gain in {kind}; a trend in {np.mean([bool(f.trend) for f in found]):.1%}")
        if kind == "none":
            target("a winner", np.mean([f.verdict != "undecided" for f in found]), most=0.12)
        else:
            target("error", np.mean([abs(f.multiplier / MULTIPLIER - 1) for f in found]), most=0.1)
            inside = [f.multiplier_low <= MULTIPLIER <= f.multiplier_high for f in found]
            target("inside", np.mean(inside), least=0.85)
    finish()


if __name__ == "__main__":
    main()
