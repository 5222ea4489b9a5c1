"""Thinning keeps each spike and shows each gap."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dataledger.views.thinning import thinned


@given(st.integers(0, 999), st.integers(1, 3000), st.integers(1, 40))
def test_each_stretch_keeps_its_extremes_its_mean_and_its_break(seed, size, stretches):
    draw = np.random.default_rng(seed)
    steps, values = np.arange(size) * 5, draw.normal(size=size)
    values[draw.integers(size, size=3)] = draw.choice([np.nan, np.inf, 99, -99], 3)
    few, width = thinned(steps, values, stretches), -(-size // stretches)
    assert len(few.steps) <= 3 * stretches + 2 and (few.steps[0], few.steps[-1]) == (0, steps[-1])
    for number, first in enumerate(range(0, size, width)):
        own = values[first : first + width]
        kept = few.values[(few.steps >= 5 * first) & (few.steps < 5 * (first + width))]
        assert np.isnan(kept).any() == (not np.isfinite(own).all())
        if len(finite := own[np.isfinite(own)]):
            assert (np.nanmin(kept), np.nanmax(kept)) == (finite.min(), finite.max())
            assert np.isclose(few.means[number], finite.mean())


def test_steps_that_were_not_logged_break_the_line_but_sparse_ones_do_not():
    few = thinned(np.r_[0:100, 5000:5100], np.ones(200), 10)
    [at] = np.flatnonzero(np.isnan(few.values))
    assert (few.steps[at - 1], few.steps[at + 1]) == (99, 5000)
    assert np.isfinite(thinned(2 ** np.arange(20), np.ones(20), 50).values).all()
